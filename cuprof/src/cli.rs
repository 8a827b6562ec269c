//! The command line.

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};
use cuprof_agent::protocol::AgentCommand;

use crate::{diff, doctor, export, misuse, os, pause, record, report, terminal};

/// Profiles any CUDA program, unchanged and without root: cuprof -- python train.py
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
#[command(arg_required_else_help = true, subcommand_value_name = "SUBCOMMAND")]
#[command(subcommand_help_heading = "Subcommands")]
struct Cli {
    #[command(subcommand)]
    subcommand: Option<Action>,
    #[command(flatten)]
    record: record::Args,
}

#[derive(Subcommand)]
enum Action {
    /// Run a command, record its use of GPUs, and print a summary. This is the default
    Record(record::Args),
    /// Record nothing for now in files that are being written. Their commands run on
    Pause(pause::Args),
    /// Go on recording, after `cuprof pause` or --paused
    Resume(pause::Args),
    /// Say where the time went in recordings. It needs no GPU and no CUDA
    Report(report::Args),
    /// Write recordings as a timeline, a page, a table or stacks for a flame graph
    Export(export::Args),
    /// Compare two recordings, by step, line, kernel and NVTX range
    Diff(diff::Args),
    /// Say what works on this machine
    Doctor(doctor::Args),
}

/// Runs the command. If this were inlined into `main.rs`, its thread-locals would not link.
#[inline(never)]
pub fn main() -> ExitCode {
    if record::witness::is_this_process() {
        return record::witness::main();
    }
    os::allocator::fit_address_space();
    let result = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) if error.use_stderr() => with_tips(error).exit(),
        // clap's own `exit` would report success after failing to print the help.
        Err(help) => terminal::check_printed(help.print()).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        terminal::say(format_args!("{error:#}"));
        misuse::status_of(&error)
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    match cli.subcommand.unwrap_or(Action::Record(cli.record)) {
        Action::Record(args) => record::main(&args),
        Action::Pause(args) => Ok(pause::main(&args, AgentCommand::Wait)),
        Action::Resume(args) => Ok(pause::main(&args, AgentCommand::Trace)),
        Action::Report(args) => report::main(&args),
        Action::Export(args) => export::main(&args),
        Action::Diff(args) => diff::main(&args),
        Action::Doctor(args) => doctor::main(&args),
    }
}

/// Adds tips to an error about a stray word, which was most likely meant as a command or a
/// recording.
fn with_tips(mut error: clap::Error) -> clap::Error {
    let is_word = |argument: &ContextValue| !argument.to_string().starts_with('-');
    let is_unplaced = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(is_word)
        && error.get(ContextKind::Suggested).is_none();
    if is_unplaced && env::args_os().nth(1).is_some_and(|first| first != "doctor") {
        let tips = vec![
            "to profile a command, put -- before it: cuprof -- python train.py".into(),
            "to read a recording: cuprof report FILE".into(),
        ];
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}
