//! `cuprof report`: where the time went.

pub mod tables;
#[cfg(test)]
mod tests;
pub mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use cuprof_analysis::Filter;
use cuprof_analysis::model::Report;

use crate::options::FilterArgs;
use crate::{progress, terminal};

pub const DEFAULT_ROWS: usize = 10;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings. Several, such as one for each rank, make one report
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    filter: FilterArgs,
    /// How many rows each table has at most. JSON has them all, but only the ten longest gaps
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let report = read(&args.files, &args.filter.filter()?)?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&text::render(&report, args.top))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes the report of `files`, with a progress bar.
pub fn read(files: &[PathBuf], filter: &Filter) -> Result<Report> {
    cuprof_analysis::report(files, filter, &progress::bar("reading", files))
}
