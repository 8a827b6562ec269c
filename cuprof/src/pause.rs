//! `cuprof pause` and `cuprof resume`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::record::pausing;
use crate::terminal::say;
use cuprof_agent::protocol::AgentCommand;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings, which a cuprof of yours has to be writing on this machine
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// One file's failure does not keep the order from the others.
pub fn main(args: &Args, order: AgentCommand) -> ExitCode {
    let verb = if order == AgentCommand::Trace {
        "resume"
    } else {
        "pause"
    };
    let mut status = ExitCode::SUCCESS;
    for path in &args.files {
        if let Err(error) = pausing::send(path, order) {
            say(format_args!("cannot {verb} {path:?}: {error:#}"));
            status = ExitCode::FAILURE;
        }
    }
    status
}
