//! `cuprof report`: where the time went.
//!
//! It reads each process's events in order, and keeps totals and never the events. So a
//! recording of any length takes about the same memory.

mod analysis;
mod calls;
mod duty;
mod findings;
mod gaps;
pub mod gpu_names;
mod graphs;
mod kernels;
mod launches;
pub mod limits;
mod measurements;
pub mod model;
pub mod occupancy;
mod pass;
mod ranges;
mod ranks;
mod samples;
mod slowest;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod text;
mod totals;
mod transfers;
mod warnings;

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::format::Recording;
use crate::misuse::Misuse;
use crate::scan::top_rows::MAX_TABLE_BYTES;
use crate::scan::{Filter, Progress};
use crate::terminal;
use analysis::Analysis;
use model::Report;
use totals::Totals;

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
    report_within(files, filter, MAX_TABLE_BYTES)
}

/// Makes a report in which no table takes more than `table_bytes` of memory.
fn report_within(files: &[PathBuf], filter: &Filter, table_bytes: usize) -> Result<Report> {
    ensure!(
        filter.from.unwrap_or(0) < filter.to.unwrap_or(u64::MAX),
        Misuse("--to has to be later than --from".into())
    );
    let mut analysis = read(files, Analysis::new(filter, Totals::new(table_bytes)))?;
    if analysis.needs_second_reading() {
        analysis = read(files, analysis.for_second_reading())?;
    }
    analysis.finish()
}

fn read<'a>(files: &[PathBuf], mut analysis: Analysis<'a>) -> Result<Analysis<'a>> {
    let (progress, mut seen) = (Progress::new(), HashMap::new());
    for path in files {
        let recording = Recording::open(path, &progress.pass("checking", path))?;
        if let Some(earlier) = seen.insert(Fingerprint::of(&recording)?, path) {
            bail!(
                "the recording {earlier:?} is given twice, the second time as {path:?}, and would count twice"
            );
        }
        analysis.add(&recording, &progress)?;
    }
    Ok(analysis)
}

/// What a recording has in common with its copies and links, and with no other recording.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Fingerprint {
    Run {
        host: String,
        started: u64,
        first_pid: Option<u32>,
    },
    /// For a recording that does not say when it started.
    File { device: u64, inode: u64 },
}

impl Fingerprint {
    fn of(recording: &Recording) -> Result<Self> {
        if let Some(run) = recording.run.as_ref().filter(|run| run.started != 0) {
            let first = recording.processes.values().next();
            return Ok(Self::Run {
                host: run.host.clone(),
                started: run.started,
                first_pid: first.map(|process| process.identity.pid),
            });
        }
        let file = recording.path.metadata()?;
        let (device, inode) = (file.dev(), file.ino());
        Ok(Self::File { device, inode })
    }
}
