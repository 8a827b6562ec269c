//! Prints which driver and which CUPTI a program would load here, as `key=value`
//! lines, or why there is none. `install.sh` and `setup_env.sh` ask it, so that
//! there is only one search.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use cupti_sys::{Cupti, Driver};

fn main() -> io::Result<ExitCode> {
    let mut out = io::stdout();
    match Driver::load() {
        Some(driver) => writeln!(out, "driver={}", driver.version())?,
        None => writeln!(out, "driver=none")?,
    }
    match Cupti::load() {
        Ok(cupti) => {
            writeln!(out, "version={}", cupti.version())?;
            writeln!(out, "origin={}", cupti.origin())?;
            out.write_all(&[b"path=", cupti.path().as_os_str().as_bytes(), b"\n"].concat())?;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            eprintln!("{error}");
            Ok(ExitCode::FAILURE)
        }
    }
}
