//! Links one file that is both the command and the library that stands in for NVIDIA's, since
//! `cargo install` installs only executables. `cuprof/build.rs` explains the linker's flags.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let script = folder.join("exports.map");
    fs::write(&script, "{ global: cu*; local: *; };\n")?;
    let script = format!("--version-script={}", script.display());
    // With `-Bsymbolic`, the library's own calls stay inside it, though the command has the same names.
    for argument in [
        "-shared",
        "-l:Scrt1.o",
        "-lc",
        "-Wl,-e,_start,-z,nodelete,-Bsymbolic",
        "-Xlinker",
        &script,
    ] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    if !env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("mold")) {
        let script = folder.join("init_array.ld");
        fs::write(&script, include_str!("../cuprof/init_array.ld"))?;
        println!("cargo::rustc-link-arg-bins={}", script.display());
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
