//! `cuprof pause` and `cuprof resume`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use cuprof_agent::protocol::AgentCommand;

use crate::record::pausing;
use crate::recordings;
use crate::terminal::say;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings, or folders of them, which a cuprof of yours has to be writing on this machine
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// Sends `command` to the recorder of each file, even if that fails for an earlier file.
pub fn main(args: &Args, command: AgentCommand) -> Result<ExitCode> {
    let verb = if command == AgentCommand::Trace {
        "resume"
    } else {
        "pause"
    };
    let mut status = ExitCode::SUCCESS;
    for path in &recordings::expand(&args.files)? {
        if let Err(error) = pausing::send(path, command) {
            say(format_args!("cannot {verb} {path:?}: {error:#}"));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
