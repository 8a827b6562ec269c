//! One workload under one tool, once.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::counts::{Counts, read_json};
use crate::kit::Kit;
use crate::process::{self, Ending};
use crate::tool::{OUTPUT, STOP_SECONDS, Tool};
use crate::workload::Program;

/// How many of a failed run's last lines are shown.
const LOG_LINES: usize = 15;

/// The figures of one run. `None` means that a figure is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// The mean time of a kernel or a step. A median would hide a profiler's flushes.
    pub seconds_each: f64,
    /// The time from the end of the work until the program and its profiler have ended.
    pub seconds_after: f64,
    /// The peak memory of the program and that of its profiler, added up.
    pub peak_kib: Option<u64>,
    pub trace_bytes: Option<u64>,
    pub kernels: Option<u64>,
    /// The total time of the kernels.
    pub kernel_ns: Option<u64>,
    pub calls: Option<u64>,
    /// Kernels that the trace lacks, or records that were dropped, whichever is more.
    pub lost: Option<u64>,
}

/// What a workload says about itself.
#[derive(Deserialize)]
struct Timing {
    seconds_each: f64,
    /// When the work ended, in seconds since 1970.
    ended: f64,
    /// The peak memory, or 0 if the system does not say.
    peak_kib: u64,
    launched: Option<u64>,
    launched_before_pause: Option<u64>,
}

impl Run {
    pub fn of(program: &Program, tool: Tool, kit: &Kit, limit: Duration) -> Result<Self> {
        let scratch = tempfile::tempdir_in(kit.folder())?;
        let (folder, log) = (scratch.path(), scratch.path().join("log"));
        fs::create_dir(folder.join(OUTPUT))?;
        let (mut command, messages) = (tool.command(kit, &program.words)?, File::create(&log)?);
        command.current_dir(folder).stdin(Stdio::null());
        let child = command
            .stdout(messages.try_clone()?)
            .stderr(messages)
            .spawn()?;
        process::watch(child, limit)
            .and_then(|ending| Self::read(folder, &ending, tool, kit))
            .map_err(|error| anyhow!("{error:#}{}", last_lines(&log)))
    }

    /// Reads a run's figures. This reads the clock, so call it as soon as the run has ended.
    fn read(folder: &Path, ending: &Ending, tool: Tool, kit: &Kit) -> Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
        // Nsight Compute's nsys fails to make a report, after a recording that is whole.
        let is_success = ending.status.success() || tool == Tool::Nsys;
        ensure!(is_success, "it ended with {}", ending.status);
        let timing: Timing =
            read_json(&folder.join("result.json")).context("the workload did not finish")?;
        let mut run = Self {
            seconds_each: timing.seconds_each,
            seconds_after: now - timing.ended,
            peak_kib: Some(timing.peak_kib).filter(|&kib| kib > 0),
            ..Self::default()
        };
        if tool.cuprof(kit).is_some() {
            run.peak_kib = run.peak_kib.zip(ending.peak_kib).map(|(a, b)| a + b);
        } else if tool == Tool::Nsys {
            // nsys has processes that are not its children.
            run.peak_kib = None;
        }

        if tool.writes_a_trace() {
            let bytes = bytes_in(&folder.join(OUTPUT))?;
            ensure!(bytes > 0, "it wrote no trace");
            run.trace_bytes = Some(bytes);
        }
        if let Some(counts) = Counts::of(tool, folder, kit)? {
            let mut launched = timing.launched.filter(|_| tool.traces_throughout());
            if tool == Tool::CuprofStopped {
                launched = timing.launched_before_pause;
                ensure!(
                    Some(counts.kernels) == launched,
                    "its {STOP_SECONDS} s of tracing did not end in the workload's pause"
                );
            }
            let missing = launched.map(|launched| launched.saturating_sub(counts.kernels));
            run.lost = missing.max(counts.dropped);
            (run.kernels, run.calls) = (Some(counts.kernels), counts.calls);
            run.kernel_ns = counts.kernel_ns;
        }
        Ok(run)
    }
}

fn bytes_in(folder: &Path) -> Result<u64> {
    let sizes = fs::read_dir(folder)?.map(|file| Ok(file?.metadata()?.len()));
    sizes.sum()
}

/// Returns the last lines of the log, each indented on a line of its own.
fn last_lines(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let skipped = text.lines().count().saturating_sub(LOG_LINES);
    let lines = text.lines().skip(skipped);
    lines.flat_map(|line| ["\n    ", line]).collect()
}
