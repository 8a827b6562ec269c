//! The command line, and the start of the process in which the tool runs.

use std::ffi::{CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Parser;

/// The names by which programs and tools look for NVIDIA's libraries.
const LIBRARIES: [&str; 3] = ["libcuda.so", "libcuda.so.1", "libcupti.so"];

/// Runs a CUPTI tool with no GPU, by standing in for the CUDA driver and for CUPTI.
#[derive(Parser)]
#[command(name = "cupti-host", version)]
enum Action {
    /// Run a program whose CUDA calls succeed and trigger callbacks, though no kernel runs
    Run {
        /// A library to inject into the program
        #[arg(long, value_name = "LIBRARY")]
        inject: Option<PathBuf>,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Give an injected library the records, launches and counters of a capture
    Replay {
        /// The library to inject
        #[arg(long, value_name = "LIBRARY")]
        inject: PathBuf,
        /// A capture of a trace, or of a trace and a profile
        capture: PathBuf,
    },
    /// This is the program that `replay` runs
    #[command(hide = true)]
    Play { capture: OsString },
}

/// Runs the command.
pub fn main() -> ExitCode {
    let result = match Action::parse() {
        Action::Run { inject, command } => run(
            Command::new(&command[0]).args(&command[1..]),
            inject.as_deref(),
        ),
        Action::Replay { inject, capture } => replay(&inject, &capture),
        Action::Play { capture } => play(capture),
    };
    result.unwrap_or_else(|error| {
        crate::say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn replay(library: &Path, capture: &Path) -> Result<ExitCode> {
    let mut player = Command::new(env::current_exe()?);
    run(player.args(["play", "--"]).arg(capture), Some(library))
}

/// Runs `program` with this file in place of NVIDIA's libraries, and returns the program's status.
fn run(program: &mut Command, library: Option<&Path>) -> Result<ExitCode> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    for name in LIBRARIES {
        symlink(env::current_exe()?, folder.path().join(name))?;
    }
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
    let search_path = env::join_paths([folder.path().to_owned()].into_iter().chain(inherited))?;
    program.env("LD_LIBRARY_PATH", search_path);
    program.env("CUPTI_PATH", folder.path().join("libcupti.so"));
    if let Some(library) = library {
        let path =
            fs::canonicalize(library).with_context(|| format!("cannot inject {library:?}"))?;
        program
            .env("CUDA_INJECTION64_PATH", &path)
            .env("NVTX_INJECTION64_PATH", &path);
    }
    let child = program.spawn();
    let child = child.with_context(|| format!("cannot run {:?}", program.get_program()))?;
    Ok(crate::child::wait(child)?)
}

/// Has the library play the capture. The command and the library are one file, but two copies of it
/// in memory, and the tool sees only the library.
fn play(capture: OsString) -> Result<ExitCode> {
    type Replay = unsafe extern "C" fn(*const c_char) -> c_int;
    let own_file = env::var_os("CUPTI_PATH").context("use `cupti-host replay`")?;
    let capture = CString::new(capture.as_bytes())?;
    // SAFETY: the library is this file, which is never unloaded. Its function has this type.
    let status = unsafe {
        let library = libloading::Library::new(own_file)?;
        library.get::<Replay>("cuptiHostReplay")?(capture.as_ptr())
    };
    Ok(ExitCode::from(status as u8))
}
