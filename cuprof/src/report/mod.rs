//! `cuprof report`: where the time went.
//!
//! It reads each process's events in order, and keeps totals and never the events. So a
//! recording of any length takes about the same memory.

mod analysis;
mod calls;
mod duty;
mod findings;
mod gaps;
mod kernels;
mod launches;
mod measurements;
pub mod model;
pub mod occupancy;
mod pass;
mod samples;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod text;
mod transfers;
pub mod warnings;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::format::Recording;
use crate::misuse::Misuse;
use crate::scan::{Filter, Progress};
use crate::terminal;
use analysis::Analysis;
use model::Report;

pub const DEFAULT_ROWS: usize = 10;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings. Several, such as one for each rank, make one report
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    filter: Filter,
    /// How many rows each table has at most. JSON has them all, but only the ten longest gaps
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let report = report(&args.files, &args.filter)?;
    match args.json {
        true => terminal::print_json(&report)?,
        false => terminal::print(&text::render(&report, args.top))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What `cuprof record` prints at its end.
pub fn summarize(file: &Path) -> Result<()> {
    let report = report(&[file.to_owned()], &Filter::default())?;
    terminal::print_to_stderr(&format!("\n{}", text::render(&report, DEFAULT_ROWS)));
    Ok(())
}

pub fn report(files: &[PathBuf], filter: &Filter) -> Result<Report> {
    ensure!(
        filter.from.unwrap_or(0) < filter.to.unwrap_or(u64::MAX),
        Misuse("--to has to be later than --from".into())
    );
    let progress = Progress::new();
    let (mut analysis, mut seen) = (Analysis::new(filter), HashSet::new());
    for path in files {
        let recording = Recording::open(path, &progress.pass("checking", path))?;
        ensure!(
            seen.insert(path.canonicalize()?),
            "{path:?} is given twice, and would count twice"
        );
        analysis.add(&recording, &progress)?;
    }
    analysis.finish()
}
