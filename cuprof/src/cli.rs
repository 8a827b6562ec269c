//! The command line.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use cuprof_agent::protocol::AgentCommand;

use crate::{
    diff, doctor, export, manual, missing_program, misuse, os, pause, record, recordings, report,
    terminal, top, view,
};

/// Profiles any CUDA program, unchanged and without root: cuprof python train.py
#[derive(Parser)]
#[command(
    name = "cuprof",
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
    /// Say where the time went in recordings, with no GPU and no CUDA. `cuprof FILE` does the same
    Report(report::Args),
    /// Open recordings in the browser, as a page with the findings, a timeline and flame graphs
    View(view::Args),
    /// Write recordings as a timeline, a page, a table or stacks for a flame graph
    Export(export::Args),
    /// Compare two recordings, by step, line, kernel and NVTX range
    Diff(diff::Args),
    /// Show what every GPU is doing now, for any job. With a FILE, follow that recording as it is written
    Top(top::Args),
    /// Say what works on this machine
    Doctor(doctor::Args),
    /// Print a script that has a shell complete cuprof's flags
    Completions(manual::CompletionsArgs),
    /// Write cuprof's man pages into a folder
    Man(manual::ManArgs),
}

/// Runs the command. If this were inlined into `main.rs`, its thread-locals would not link.
#[inline(never)]
pub fn main() -> ExitCode {
    if record::witness::is_this_process() {
        return record::witness::main();
    }
    os::allocator::fit_address_space();
    let result = match parse(env::args_os().collect()) {
        Ok(cli) => run(cli),
        Err(error) if error.use_stderr() => error.exit(),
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
        Action::Record(args) => record::main(&args, |program| {
            missing_program::tip(program, &subcommands())
        }),
        Action::Pause(args) => pause::main(&args, AgentCommand::Wait),
        Action::Resume(args) => pause::main(&args, AgentCommand::Trace),
        Action::Report(args) => report::main(&args),
        Action::View(args) => view::main(args),
        Action::Export(args) => export::main(&args),
        Action::Diff(args) => diff::main(&args),
        Action::Top(args) => top::main(&args),
        Action::Doctor(args) => doctor::main(&args),
        Action::Completions(args) => manual::print_completions(&args, Cli::command()),
        Action::Man(args) => manual::write_pages(&args, Cli::command()),
    }
}

/// Parses the command line, whose subcommand may be left out. If the first word that is no flag
/// names recordings, the subcommand is `report`, and otherwise `record`.
fn parse(words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let first = words.get(1).map_or(OsStr::new("--"), |word| word);
    let is_subcommand = subcommands().iter().any(|name| **name == *first);
    if is_subcommand || first == "--" {
        return Cli::try_parse_from(words);
    }
    let mut of_report = words.clone();
    of_report.insert(1, "report".into());
    let report = Cli::try_parse_from(of_report);
    let is_report = match report.as_ref().map(|cli| &cli.subcommand) {
        Ok(Some(Action::Report(args))) => args.files.first().is_none_or(recordings::are_named_by),
        // A flag of the report has a wrong value.
        Err(error) if first.as_encoded_bytes().starts_with(b"-") => matches!(
            error.kind(),
            ErrorKind::ValueValidation | ErrorKind::InvalidValue | ErrorKind::ArgumentConflict
        ),
        _ => recordings::are_named_by(first),
    };
    if is_report {
        report
    } else {
        Cli::try_parse_from(words)
    }
}

fn subcommands() -> Vec<String> {
    let command = Cli::command();
    let names = command.get_subcommands().map(|action| action.get_name());
    names.chain(["help"]).map(String::from).collect()
}
