//! The command line of the GPU bundle's `run.sh`.

mod capture;
mod filter;
mod junit;
mod matrix;
mod place;
mod report;
mod results;
mod run_sh;
mod schedule;
mod table;
pub mod tests;
mod writable;

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use fixtures::Case;

use crate::device::gpu;
use crate::ncu;
use filter::Filter;
use place::Place;
use results::Results;
pub use run_sh::FLAG;

const MATRIX_JUNIT: &str = "gpu-matrix.xml";

/// Runs the GPU tests. It fails if one fails, or if none could run.
///
/// CUPTI is found as the examples find it: CUPTI_PATH chooses another.
#[derive(Parser)]
#[command(bin_name = "run.sh")]
struct Args {
    #[command(flatten)]
    filter: Filter,
    /// How many of the tests that share the GPU run at once; the default is half the cores
    #[arg(long, value_name = "COUNT", default_value_t = schedule::default_jobs())]
    jobs: NonZeroUsize,
    /// Run under the CUPTI of each folder in turn, and print a table of the verdicts
    #[arg(long, value_name = "FOLDER", num_args = 1..)]
    matrix: Vec<PathBuf>,
    /// Write every test's result as JUnit XML [default with --matrix: gpu-matrix.xml]
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run nothing, and print one table from the JUnit files of earlier runs
    #[arg(long, value_name = "FILE", num_args = 1.., exclusive = true)]
    table: Vec<PathBuf>,
    /// Run no tests, and write the book's output and the captures for `make replay` to an archive.
    /// A NAME is then a program, or "replay"
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "captures.tar")]
    #[arg(conflicts_with = "junit")]
    capture: Option<PathBuf>,
    /// Run no tests, and show some metrics beside Nsight Compute's values
    #[arg(long, exclusive = true)]
    compare_ncu: bool,
    /// Print the GPU, the CUPTI and the driver, or fail if one is missing
    #[arg(long, exclusive = true, hide = true)]
    place: bool,
    /// Write the output that the book shows to a folder
    #[arg(long, hide = true)]
    capture_into: Option<PathBuf>,
}

pub fn main(cases: &[Case]) -> Result<ExitCode> {
    let args = Args::parse_from(env::args_os().skip(1));
    if args.place {
        let place = Place::here()?;
        gpu()?;
        println!("{}", serde_json::to_string(&place)?);
    } else if args.compare_ncu {
        print!("{}", ncu::compare()?);
    } else if let Some(folder) = &args.capture_into {
        capture::write_files(folder, &args.filter)?;
    } else if let Some(archive) = &args.capture {
        capture::write_archive(archive, &args.matrix, &args.filter)?;
    } else if !results::is_success(&run_or_read(&args, cases)?) {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs the tests or reads their results, and prints the verdicts.
fn run_or_read(args: &Args, cases: &[Case]) -> Result<Vec<Results>> {
    let cases = report::select(cases, &args.filter)?;
    let runs = if !args.table.is_empty() {
        results::joined(junit::read(&args.table)?)
    } else if !args.matrix.is_empty() {
        let file = args.junit.as_deref().unwrap_or(MATRIX_JUNIT.as_ref());
        matrix::run(&args.matrix, &args.filter, args.jobs, file)?
    } else {
        return Ok(vec![report::run(&cases, args.jobs, args.junit.as_deref())?]);
    };
    print!("{}", table::of(&runs));
    Ok(runs)
}
