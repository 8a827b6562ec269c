//! Starts and finishes the counting.

use std::collections::BTreeMap;
use std::mem;

use cupti_sys::CUPTI_PROFILER_SASS_METRICS;
use serde::{Deserialize, Serialize};

use super::object::Object;
use super::{SassMetric, catalogue};
use crate::attached::{Attached, Close};
use crate::counter_support::blame_gpu;
use crate::cubin::{Address, as_pairs};
use crate::launch_monitor::LaunchMonitor;
use crate::{Context, Error, Result, spelling};

/// The settings of a [`SassProfiler`].
#[derive(Clone, Debug)]
#[must_use = "nothing is counted until `start` is called"]
pub struct SassProfilerBuilder {
    context: Context,
    names: Vec<String>,
}

impl SassProfilerBuilder {
    /// Adds some of the [`metrics`](super::metrics), or lists of them with commas or
    /// spaces between. Letter case does not matter, and `smsp__sass_` can be left out.
    pub fn metrics(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.names.extend(spelling::words(names));
        self
    }

    /// Starts counting in each kernel that is launched in the context, by any thread.
    /// Launching a graph is then an error.
    #[doc(alias = "cuptiSassMetricsSetConfig", alias = "cuptiSassMetricsEnable")]
    pub fn start(self) -> Result<SassProfiler> {
        if self.names.is_empty() {
            return Err(Error::NothingToObserve);
        }
        let device = self.context.device()?;
        let start = || {
            let metrics = catalogue::find(&device, &self.names)?;
            let monitor = LaunchMonitor::on(self.context.id()?)?;
            let ids = metrics.iter().map(|metric| metric.id).collect();
            // SAFETY: an attached object is closed before its context goes.
            let open = |handle| unsafe { Object::new(handle, device.id(), ids) };
            let object = Attached::new(self.context, open)?;
            Ok(SassProfiler {
                object,
                metrics,
                monitor,
            })
        };
        start().map_err(|error| blame_gpu(error, &device, CUPTI_PROFILER_SASS_METRICS))
    }
}

/// Counts for each instruction of one context's kernels.
#[derive(Debug)]
#[must_use = "dropping it stops the counting"]
pub struct SassProfiler {
    object: Attached<Object>,
    metrics: Vec<SassMetric>,
    monitor: LaunchMonitor,
}

impl SassProfiler {
    /// Begins to choose what to count in `context`.
    pub fn builder(context: impl Into<Context>) -> SassProfilerBuilder {
        SassProfilerBuilder {
            context: context.into(),
            names: Vec::new(),
        }
    }

    /// Waits for the GPU, and returns the counts of all launches together. If there are none, the
    /// error says so. Call this method while the modules are still loaded.
    #[doc(alias = "cuptiSassMetricsFlushData", alias = "cuptiSassMetricsDisable")]
    #[doc(alias = "cuptiSassMetricsGetDataProperties")]
    #[doc(alias = "cuptiSassMetricsUnsetConfig")]
    pub fn finish(self) -> Result<SassCounts> {
        let instructions = self.object.with(|object| {
            object.close()?;
            Ok(mem::take(&mut object.counts))
        })?;
        let unloaded_modules = self.monitor.take().without_graphs()?.unloaded_modules;
        if instructions.is_empty() {
            return Err(Error::NoSassCounts);
        }
        Ok(SassCounts {
            metrics: self.metrics,
            instructions,
            unloaded_modules,
        })
    }
}

/// What a [`SassProfiler`] counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "SavedCounts")]
pub struct SassCounts {
    metrics: Vec<SassMetric>,
    #[serde(serialize_with = "as_pairs::serialize")]
    instructions: BTreeMap<Address, Vec<u64>>,
    unloaded_modules: usize,
}

impl SassCounts {
    /// Returns the metrics, in the order in which they were asked for.
    pub fn metrics(&self) -> &[SassMetric] {
        &self.metrics
    }

    /// Returns each instruction that was watched, in order of address, with a count for each
    /// metric.
    pub fn instructions(&self) -> impl ExactSizeIterator<Item = (&Address, &[u64])> {
        self.instructions
            .iter()
            .map(|(address, counts)| (address, &counts[..]))
    }

    /// Returns how many modules were unloaded meanwhile. Their counts went with them.
    pub fn unloaded_modules(&self) -> usize {
        self.unloaded_modules
    }
}

/// The counts of a capture, before their lengths have been checked.
#[derive(Deserialize)]
struct SavedCounts {
    metrics: Vec<SassMetric>,
    #[serde(deserialize_with = "as_pairs::deserialize")]
    instructions: BTreeMap<Address, Vec<u64>>,
    unloaded_modules: usize,
}

impl TryFrom<SavedCounts> for SassCounts {
    type Error = &'static str;

    fn try_from(saved: SavedCounts) -> Result<Self, Self::Error> {
        let mut rows = saved.instructions.values();
        if rows.any(|counts| counts.len() != saved.metrics.len()) {
            return Err("an instruction does not have one count for each metric");
        }
        Ok(Self {
            metrics: saved.metrics,
            instructions: saved.instructions,
            unloaded_modules: saved.unloaded_modules,
        })
    }
}
