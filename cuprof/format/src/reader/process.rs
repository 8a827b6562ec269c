//! What a recording's metadata says of one process.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::stacks::Stacks;
use crate::counters::{Counts, Metric};
use crate::explanation::{Diagnosis, PcSamples};
use crate::hang::{GpuFault, Hang};
use crate::metadata::{Device, Identity, LaunchCounts, RangeThread, UntracedWork, WindowEnd};
use crate::stack::TensorPeak;

const LOST_NAME: &str = "(name lost)";

/// One process of a recording.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Process {
    /// The identity has its default values if that metadata was lost.
    pub identity: Identity,
    /// The GPUs that the process could see, by CUDA's numbers for them.
    pub devices: BTreeMap<u8, Device>,
    /// What each GPU's counts are.
    pub metrics: BTreeMap<u8, Vec<Metric>>,
    /// The start and the end of each stretch of tracing. One that is still open ends at `u64::MAX`.
    pub windows: Vec<(u64, u64)>,
    /// Under `--duty`, the launches of each window that was closed.
    pub launches: Vec<LaunchCounts>,
    /// Why the process was not traced, or not to its end.
    pub problems: Vec<String>,
    /// The files of the copies of CUPTI that the process loaded after cuprof's.
    pub second_cuptis: BTreeSet<String>,
    /// The kinds of work that the process did, and that have no events.
    pub untraced_work: BTreeSet<UntracedWork>,
    /// The names that the program gave its streams.
    pub stream_names: BTreeMap<u32, String>,
    /// For the id of a range that one thread started and another ended, the second thread.
    pub range_handovers: HashMap<u32, u32>,
    /// The threads that open NVTX ranges.
    pub range_threads: Vec<RangeThread>,
    /// The host's call stacks.
    pub stacks: Stacks,
    /// Why the process's events lack stacks, or some of them do.
    pub stack_problems: BTreeSet<String>,
    /// The peak of PyTorch's tensors on each GPU.
    pub tensor_peaks: BTreeMap<u8, TensorPeak>,
    /// What `--explain` read from kernels' counters, by the correlation ids of their launches.
    pub diagnoses: BTreeMap<u32, Diagnosis>,
    /// Why `--explain` has no results for launches that it had chosen.
    pub explain_problems: BTreeSet<String>,
    /// The start and the end of each step that the program marked, on the host.
    pub marked_steps: Vec<(u64, u64)>,
    /// The hang of each GPU that had not ended when the process's last window did.
    pub hangs: BTreeMap<u8, Hang>,
    /// The hangs that had not ended when an earlier window did, in order. No metadata ends them: only
    /// later work on the same stream shows that one is over.
    pub hangs_before_pauses: Vec<Hang>,
    /// The fault after which the process's GPU work failed.
    pub gpu_fault: Option<GpuFault>,
    /// Whether the process sent all that it had.
    pub is_finished: bool,
    /// The keys are a launch's correlation id, and then a kernel's symbol.
    pub(super) pc_samples: BTreeMap<u32, BTreeMap<String, PcSamples>>,
    pub(super) names: FxHashMap<u32, Arc<str>>,
    /// The blocks of events, in the order of the file.
    pub(super) event_blocks: Vec<EventBlock>,
    dropped: Dropped,
    /// How the process was before a call of `exec` ended its window.
    before_exec: Option<Dropped>,
}

/// Blocks are ordered by their earliest events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EventBlock {
    pub earliest: u64,
    pub offset: u64,
}

/// How many records the closed windows dropped.
#[derive(Clone, Copy, Debug, Default)]
struct Dropped {
    count: u64,
    is_unknown: bool,
}

impl Process {
    /// Returns the mangled symbol of a kernel, or the name of a function.
    pub fn name(&self, id: u32) -> &str {
        self.names.get(&id).map_or(LOST_NAME, |name| name)
    }

    /// Returns the same as [`Self::name`], in a form that can be kept.
    pub fn shared_name(&self, id: u32) -> Arc<str> {
        let name = self.names.get(&id).cloned();
        name.unwrap_or_else(|| LOST_NAME.into())
    }

    /// Returns the names of all the process's kernels and functions, in no particular order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.values().map(|name| &**name)
    }

    /// Returns each of the values with its metric. A value that is not available is `None`.
    pub fn readings<'a>(
        &'a self,
        counts: &'a Counts,
    ) -> impl Iterator<Item = (&'a Metric, Option<f64>)> {
        let metrics = self.metrics.get(&counts.device).into_iter().flatten();
        let values = counts.values.iter();
        metrics.zip(values.map(|&value| value.is_finite().then_some(value)))
    }

    /// Returns the samples that `--explain` took of a kernel, at the launch with this correlation id.
    pub fn pc_samples(&self, launch: u32, symbol: &str) -> Option<&PcSamples> {
        self.pc_samples.get(&launch)?.get(symbol)
    }

    /// Returns whether `--explain` sampled any kernel.
    pub fn has_pc_samples(&self) -> bool {
        !self.pc_samples.is_empty()
    }

    /// Returns how many records were dropped. That is unknown while a window is open.
    pub fn dropped(&self) -> Option<u64> {
        let is_open = self.windows.last().is_some_and(|&(_, end)| end == u64::MAX);
        (!is_open && !self.dropped.is_unknown).then_some(self.dropped.count)
    }

    pub(super) fn end_window(&mut self, end: WindowEnd, has_duty: bool) {
        self.dropped.count = (self.dropped.count).saturating_add(end.dropped.unwrap_or(0));
        self.dropped.is_unknown |= end.dropped.is_none();
        let Some(window) = self.windows.last_mut() else {
            return;
        };
        window.1 = end.time;
        if has_duty {
            (self.launches).resize(self.windows.len() - 1, LaunchCounts::default());
            self.launches.push(end.launches);
        }
    }

    pub(super) fn begin_exec(&mut self, window_end: Option<WindowEnd>, has_duty: bool) {
        self.is_finished = true;
        if let Some(end) = window_end {
            self.before_exec = Some(self.dropped);
            self.end_window(end, has_duty);
        }
    }

    pub(super) fn undo_exec(&mut self) {
        self.is_finished = false;
        if let (Some(dropped), Some(window)) = (self.before_exec.take(), self.windows.last_mut()) {
            (self.dropped, window.1) = (dropped, u64::MAX);
            self.launches.truncate(self.windows.len() - 1);
        }
    }
}
