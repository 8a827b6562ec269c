//! Running this program again, since a process can load only one CUPTI.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

/// As its first argument, this makes the program the bundle's `run.sh`.
pub const FLAG: &str = "--bundle";

/// Returns this program as `run.sh`, under the CUPTI in that folder if one is given.
pub fn run_sh(cupti: Option<&Path>) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(FLAG);
    command.envs(cupti.map(|folder| ("CUPTI_PATH", folder)));
    Ok(command)
}
