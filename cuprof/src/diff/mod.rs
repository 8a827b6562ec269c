//! `cuprof diff`: what changed from one recording to another.

mod page;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use anyhow::{Context, Result, ensure};
use cuprof_analysis::diff::{Check, Comparison};
use cuprof_analysis::model::{Recording, Report};
use cuprof_analysis::{Options, units};

use crate::options::FilterArgs;
use crate::screen::Screen;
use crate::{recordings, report, terminal};

/// The exit status of a failed check. 1 is for an error, and 2 for a wrong command line.
const CHECK_FAILED_STATUS: u8 = 3;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recording to compare with, or a folder with the recordings of one run
    before: PathBuf,
    /// The recording or the folder of the changed program
    after: PathBuf,
    #[command(flatten)]
    filter: FilterArgs,
    /// End with status 3 if the GPU time of a kernel, of a range or of all kernels grew by more,
    /// or if a step did, beyond its noise
    #[arg(long, value_name = "PERCENT", value_parser = units::parse_percent)]
    fail_above: Option<f64>,
    /// Let growth pass that is less than this share of all kernels' time, as noise
    #[arg(long, value_name = "PERCENT", value_parser = units::parse_percent)]
    #[arg(default_value = "1", requires = "fail_above")]
    ignore_below: f64,
    /// How many rows each table has at most. JSON has them all
    #[arg(long, value_name = "ROWS", default_value_t = report::DEFAULT_ROWS)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write the comparison to this file, as a page for the browser
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(short, long, requires = "html")]
    force: bool,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let filter = args.filter.filter()?;
    let read = |path: &PathBuf| -> Result<Report> {
        let files = recordings::open(slice::from_ref(path))?;
        let report = report::read(&files, &filter, Options::default());
        let mut report = report.with_context(|| format!("cannot compare {path:?}"))?;
        ensure!(
            report.estimated || report.duty.is_none(),
            "{path:?} has --duty, and what it traced is too short to estimate the rest. Record for longer, or move --from and --to further apart"
        );
        report::ensure_one_kind(&report)?;
        // A run that was cut short would pass for a faster one.
        let failed = |recording: &Recording| recording.exit_status.filter(|&status| status != 0);
        if let Some(status) = report.recordings.iter().find_map(failed) {
            report.complete = false;
            report
                .warnings
                .push(format!("its command failed, with exit status {status}"));
        }
        let has_times = report.kernels.iter().any(|kernel| kernel.total_ns > 0)
            || report.graphs.iter().any(|graph| graph.gpu_ns > 0);
        ensure!(
            args.fail_above.is_none() || report.complete && report.duty.is_none() && has_times,
            "--fail-above needs recordings of whole runs that have kernels and no --duty, and {path:?} is not one{}",
            report
                .warnings
                .iter()
                .map(|warning| format!("\n{warning}"))
                .collect::<String>()
        );
        Ok(report)
    };
    let check = args.fail_above.map(|fail_above_percent| Check {
        fail_above_percent,
        ignore_below_percent: args.ignore_below,
    });
    let (before, after) = (read(&args.before)?, read(&args.after)?);
    let (old_count, new_count) = (count_with_work(&before), count_with_work(&after));
    ensure!(
        check.is_none() || old_count == new_count,
        "--fail-above needs as many recordings with GPU work on each side, and there are {old_count} in {:?} and {new_count} in {:?}",
        args.before,
        args.after
    );
    let steps = [&before, &after].map(page::steps_of);
    let comparison = Comparison::of(before, after, check);
    if let Some(path) = &args.html {
        page::save(&comparison, &steps, path, args.force)
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    if args.json {
        terminal::print_json(&comparison)?;
    } else {
        terminal::print(&text::render(&comparison, Screen::stdout(args.top)))?;
    }
    Ok(if comparison.fails {
        CHECK_FAILED_STATUS.into()
    } else {
        ExitCode::SUCCESS
    })
}

/// Returns how many of the report's recordings have GPU work. A run in which a rank did none would
/// pass for a faster one.
fn count_with_work(report: &Report) -> usize {
    let processes = report.gpus.iter().map(|gpu| &report.processes[gpu.process]);
    let recordings: BTreeSet<_> = processes.map(|process| process.recording).collect();
    recordings.len()
}
