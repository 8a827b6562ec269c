//! One workload under one tool, once.
//!
//! The driver says nothing if a tool fails to load, and such a run would look very fast. So each
//! has to show what it traced.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kit::Kit;
use crate::process::{self, Ending, stdout_of};
use crate::tool::{OUTPUT, RECORDING, STOP_SECONDS, Tool};
use crate::workload::Program;

/// How many of a failed run's last lines are shown.
const LOG_LINES: usize = 15;

/// `None` is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// For each kernel or step, as a mean: a median would hide a profiler's flushes.
    pub seconds_each: f64,
    /// From the end of the work until the program and its profiler have ended.
    pub seconds_after: f64,
    /// The program's and its profiler's, added up.
    pub peak_kib: Option<u64>,
    pub trace_bytes: Option<u64>,
    pub kernels: Option<u64>,
    pub calls: Option<u64>,
    /// Kernels that the trace lacks, or records that were dropped, whichever is more.
    pub lost: Option<u64>,
}

/// What a workload says about itself.
#[derive(Deserialize)]
struct Timing {
    seconds_each: f64,
    /// In seconds since 1970.
    ended: f64,
    peak_kib: u64,
    launched: Option<u64>,
    launched_before_pause: Option<u64>,
}

#[derive(Deserialize)]
struct Counts {
    kernels: u64,
    calls: u64,
    dropped: Option<u64>,
}

impl Run {
    pub fn of(program: &Program, tool: Tool, kit: &Kit, limit: Duration) -> Result<Self> {
        let scratch = tempfile::tempdir_in(kit.folder())?;
        let (folder, log) = (scratch.path(), scratch.path().join("log"));
        fs::create_dir(folder.join(OUTPUT))?;
        let (mut command, messages) = (tool.command(kit, program)?, File::create(&log)?);
        command.current_dir(folder).stdin(Stdio::null());
        let child = command
            .stdout(messages.try_clone()?)
            .stderr(messages)
            .spawn()?;
        process::watch(child, limit)
            .and_then(|ending| Self::read(folder, &ending, tool, kit))
            .map_err(|error| anyhow!("{error:#}{}", last_lines(&log)))
    }

    /// Call it as soon as the run has ended.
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
            // nsys has processes that are not its children.
            peak_kib: (tool != Tool::Nsys).then_some(timing.peak_kib),
            ..Self::default()
        };

        if !matches!(tool, Tool::Untraced | Tool::CountOnly) {
            let bytes = bytes_in(&folder.join(OUTPUT))?;
            ensure!(bytes > 0, "it wrote no trace");
            run.trace_bytes = Some(bytes);
        }
        if tool == Tool::CountOnly {
            let counts = read_json(&folder.join("counts.json")).context("it counted nothing")?;
            run.take_counts(counts, timing.launched)?;
        } else if let Some(cuprof) = tool.cuprof(kit) {
            run.peak_kib = Some(timing.peak_kib + ending.peak_kib);
            let counts = counts_in(&folder.join(RECORDING), cuprof)?;
            if tool == Tool::CuprofStopped {
                let has_stopped = Some(counts.kernels) == timing.launched_before_pause;
                ensure!(
                    has_stopped,
                    "its {STOP_SECONDS} s of tracing did not end in the workload's pause"
                );
                run.take_counts(counts, timing.launched_before_pause)?;
            } else {
                run.take_counts(counts, timing.launched)?;
            }
        }
        Ok(run)
    }

    fn take_counts(&mut self, counts: Counts, launched: Option<u64>) -> Result<()> {
        ensure!(counts.kernels > 0, "it saw no kernel");
        let missing = launched.map(|it| it.saturating_sub(counts.kernels));
        self.lost = missing.max(counts.dropped);
        (self.kernels, self.calls) = (Some(counts.kernels), Some(counts.calls));
        Ok(())
    }
}

fn counts_in(recording: &Path, cuprof: &Path) -> Result<Counts> {
    let json = stdout_of(
        Command::new(cuprof)
            .args(["report", "--json"])
            .arg(recording),
    )?;
    let report: Value = serde_json::from_slice(&json)?;
    let sum = |table: &str, field: &str| -> Result<u64> {
        let rows = report[table].as_array().into_iter().flatten();
        let counts = rows.map(|row| row[field].as_u64());
        (counts.sum::<Option<u64>>()).with_context(|| format!("the report's {table} lack {field}"))
    };
    let dropped = report["loss"]["dropped_records"].as_u64();
    // Records that were dropped are a result. Anything else that is missing spoils the run.
    ensure!(
        report["complete"] == true || dropped.is_some_and(|it| it > 0),
        "the recording is incomplete: {}",
        report["warnings"]
    );
    Ok(Counts {
        kernels: sum("gpus", "kernels")?,
        calls: sum("calls", "count")?,
        dropped,
    })
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

fn bytes_in(folder: &Path) -> Result<u64> {
    let sizes = fs::read_dir(folder)?.map(|file| Ok(file?.metadata()?.len()));
    sizes.sum()
}

/// Each on a line of its own.
fn last_lines(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let skipped = text.lines().count().saturating_sub(LOG_LINES);
    let lines = text.lines().skip(skipped);
    lines.flat_map(|line| ["\n    ", line]).collect()
}
