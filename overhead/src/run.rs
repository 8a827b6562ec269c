//! The figures of one process of a workload, under one tool.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use crate::counts::Counts;
use crate::kit::Kit;
use crate::tool::{OUTPUT, Tool};

/// `None` means that a figure is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// The mean time of a kernel, a step or a token. A median would hide a profiler's flushes.
    pub seconds_each: f64,
    /// That mean in each turn. No table reads the turns, which are kept to show where noise is from.
    #[serde(default)]
    pub turns: Vec<f32>,
    /// The CPU time of the program and `cuprof record` for each, both in turns and between them.
    pub cpu_seconds_each: Option<f64>,
    /// The time from the end of the work until the program and its profiler have ended.
    pub seconds_after: Option<f64>,
    pub memory: Option<Memory>,
    /// The memory after each turn of a sustained workload.
    #[serde(default)]
    pub memory_by_turn: Vec<Memory>,
    /// The share of a core that `cuprof top` took, after its start.
    pub top_cpu_share: Option<f64>,
    pub trace_bytes: Option<u64>,
    pub kernels: Option<u64>,
    /// The total time of the kernels.
    pub kernel_ns: Option<u64>,
    pub calls: Option<u64>,
    /// Kernels that the trace lacks, or records that were dropped, whichever is more.
    pub lost: Option<u64>,
}

/// The peak memory of the program, and that of `cuprof record`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub program_kib: u64,
    pub recorder_kib: Option<u64>,
}

impl Memory {
    pub fn program_mib(self) -> Option<f64> {
        Some(self.program_kib as f64 / 1024.0)
    }

    pub fn recorder_mib(self) -> Option<f64> {
        Some(self.recorder_kib? as f64 / 1024.0)
    }

    pub fn total_mib(self) -> f64 {
        (self.program_kib + self.recorder_kib.unwrap_or(0)) as f64 / 1024.0
    }
}

impl Run {
    pub fn add_turn(&mut self, seconds_each: f64) {
        self.turns.push(seconds_each as f32);
        self.seconds_each = self.turns.iter().map(|&turn| f64::from(turn)).mean();
    }

    /// Adds what the tool has left in `folder`. `launched` is how many kernels the workload has
    /// launched, up to the pause if the tool was paused.
    pub fn with_counts(
        mut self,
        tool: Tool,
        folder: &Path,
        launched: Option<u64>,
        kit: &Kit,
    ) -> Result<Self> {
        if tool.writes_a_trace() {
            let bytes = bytes_in(&folder.join(OUTPUT))?;
            ensure!(bytes > 0, "it wrote no trace");
            self.trace_bytes = Some(bytes);
        }
        if let Some(counts) = Counts::of(tool, folder, kit)? {
            let has_traced_more = launched.is_some_and(|launched| counts.kernels > launched);
            ensure!(
                !(tool.is_paused() && has_traced_more),
                "it traced the timed turns, although it was paused"
            );
            let expected = launched.filter(|_| tool.traces_throughout());
            let missing = expected.map(|expected| expected.saturating_sub(counts.kernels));
            self.lost = missing.max(counts.dropped);
            (self.kernels, self.calls) = (Some(counts.kernels), counts.calls);
            self.kernel_ns = counts.kernel_ns;
        }
        Ok(self)
    }
}

fn bytes_in(folder: &Path) -> Result<u64> {
    let sizes = fs::read_dir(folder)?.map(|file| Ok(file?.metadata()?.len()));
    sizes.sum()
}
