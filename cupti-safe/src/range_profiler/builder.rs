//! Chooses what a range profiler measures.

use std::time::Duration;

use cupti_sys::*;

use super::barrier::REPLAY_TIMEOUT;
use super::object::Settings;
use super::session::Session;
use super::{RangeMode, RangeProfiler, UserReplay};
use crate::counter_support::blame_gpu;
use crate::metrics::{Catalogue, Plan, Request};
use crate::{Context, Error, Result};

const DEFAULT_MAX_RANGES: usize = 64;
const MOST_RANGES: usize = 1024;
const MOST_LEVELS: usize = 16;

/// The settings of a [`RangeProfiler`] or a [`UserReplay`].
#[derive(Clone, Debug)]
#[must_use = "nothing is measured until it is started"]
pub struct RangeProfilerBuilder {
    context: Context,
    request: Request,
    /// This stands in for the request.
    plan: Option<Plan>,
    max_ranges: usize,
    depth: usize,
    replay_timeout: Duration,
}

impl RangeProfiler {
    /// Begins to choose what to measure in `context`.
    pub fn builder(context: impl Into<Context>) -> RangeProfilerBuilder {
        RangeProfilerBuilder {
            context: context.into(),
            request: Request::default(),
            plan: None,
            max_ranges: DEFAULT_MAX_RANGES,
            depth: 1,
            replay_timeout: REPLAY_TIMEOUT,
        }
    }
}

impl RangeProfilerBuilder {
    /// Adds metrics, [named](crate::metrics#naming-what-to-measure) in any of several ways.
    pub fn metrics(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.request.add(names);
        self
    }

    /// Measures what an earlier profiler of the same GPU did, which saves planning again.
    pub(super) fn reusing(mut self, plan: Option<Plan>) -> Self {
        self.plan = plan;
        self
    }

    /// Sets whether to go on without the metrics that cannot be measured, which the
    /// [plan](crate::metrics::Plan::skipped) then lists. By default they are an error.
    pub fn skip_refused(mut self, skip: bool) -> Self {
        self.request.skips_refused = skip;
        self
    }

    /// Sets how many ranges there is room for at a time: 64 by default, and 1024 at most. Each
    /// takes memory, from a few kilobytes up to a megabyte for many metrics.
    #[doc(alias = "cuptiRangeProfilerGetCounterDataSize")]
    #[doc(alias = "cuptiRangeProfilerCounterDataImageInitialize")]
    pub fn max_ranges(mut self, count: usize) -> Self {
        self.max_ranges = count;
        self
    }

    /// Sets how many levels of named ranges are measured: 1 by default, and 16 at most. Each takes
    /// passes of its own. A range below them counts only toward those that it is inside.
    pub fn depth(mut self, levels: usize) -> Self {
        self.depth = levels;
        self
    }

    /// Sets how long a measured launch waits for another thread's copy or unload, and how long
    /// those wait for it: five minutes by default. Then the call goes on, and the profiler gives an
    /// error.
    pub fn replay_timeout(mut self, timeout: Duration) -> Self {
        self.replay_timeout = timeout;
        self
    }

    /// Starts measuring each kernel that is launched in the context, by any thread.
    #[doc(
        alias = "cuptiRangeProfilerEnable",
        alias = "cuptiRangeProfilerSetConfig"
    )]
    pub fn start(self) -> Result<RangeProfiler> {
        self.open(CUPTI_AutoRange, CUPTI_KernelReplay, 1, RangeProfiler::start)
    }

    /// Gets ready to measure work that you repeat, once for each pass.
    pub fn start_user_replay(self, mode: RangeMode) -> Result<UserReplay> {
        let (range, depth) = match mode {
            RangeMode::Kernels => (CUPTI_AutoRange, 1),
            RangeMode::Named => (CUPTI_UserRange, self.depth),
        };
        let start = |session| Ok(UserReplay::new(session, mode, depth));
        self.open(range, CUPTI_UserReplay, depth, start)
    }

    fn open<T>(
        self,
        range: CUpti_ProfilerRange,
        replay: CUpti_ProfilerReplayMode,
        levels: usize,
        start: impl FnOnce(Session) -> Result<T>,
    ) -> Result<T> {
        let settings = Settings {
            range,
            replay,
            max_ranges: at_most(MOST_RANGES, self.max_ranges, "the number of ranges")?,
            levels: at_most(MOST_LEVELS, levels, "the depth of ranges")? as u16,
            timeout: self.replay_timeout,
        };
        let device = self.context.device()?;
        let open = || {
            let chip = device.chip()?;
            let plan = match self.plan {
                Some(plan) => plan,
                None => self.request.plan(&Catalogue::for_chip(&chip)?)?,
            };
            start(Session::new(self.context, plan, settings)?)
        };
        open().map_err(|error| blame_gpu(error, &device, CUPTI_PROFILER_RANGE_PROFILING))
    }
}

fn at_most(limit: usize, count: usize, setting: &'static str) -> Result<usize> {
    if !(1..=limit).contains(&count) {
        let allowed = format!("from 1 to {limit}, not {count}");
        return Err(Error::OutOfBounds { setting, allowed });
    }
    Ok(count)
}
