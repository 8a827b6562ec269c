//! `cuprof report`: where the time went.

mod collective_tables;
pub mod explanations;
pub mod hangs;
pub mod line_tables;
mod next_step;
pub mod step_tables;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use cuprof_analysis::model::Report;
use cuprof_analysis::{Filter, Input, Options};

use crate::options::FilterArgs;
use crate::screen::Screen;
use crate::{progress, recordings, terminal};

pub const DEFAULT_ROWS: usize = 10;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings, or folders of them. Several, such as one for each rank, make one report
    /// [default: the newest in this folder]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Show totals and findings for the whole run, and not for each of a loop's steady steps
    #[arg(long)]
    whole_run: bool,
    /// How many rows each table has at most. JSON has them all, but only the ten longest gaps
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let options = Options {
        has_steady_state: !args.whole_run,
        ..Options::default()
    };
    let filter = args.filter.filter()?;
    let report = read(&recordings::open_or_newest(&args.files)?, &filter, options)?;
    ensure_one_kind(&report)?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&text::render(&report, Screen::stdout(args.top)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes the report of `files`, with a progress bar.
pub fn read(files: &[Input], filter: &Filter, options: Options) -> Result<Report> {
    cuprof_analysis::report(files, filter, options, &progress::bar("reading", files))
}

/// Refuses totals that add a plain recording to one of `--explain`. Call this before showing them.
pub fn ensure_one_kind(report: &Report) -> Result<()> {
    let mut recordings = report.recordings.iter();
    match recordings.find(|recording| recording.explained.is_none()) {
        Some(plain) if report.explains() => bail!(
            "{:?} was recorded without --explain, so its times cannot be added to those of a run that --explain held up\n\
             Give the two kinds of recording separately.",
            plain.file
        ),
        _ => Ok(()),
    }
}
