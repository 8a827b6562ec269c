//! What both kinds of replay build on.

use std::sync::Arc;

use cupti_sys::{CUPTI_AutoRange, CUPTI_KernelReplay};

use super::barrier::{LaunchBarrier, Replay, Replaying};
use super::object::{Object, Settings};
use super::unloads::UnloadGuard;
use super::{Profile, Range};
use crate::attached::{Attached, Close};
use crate::counter_access::Claim;
use crate::launch_monitor::LaunchMonitor;
use crate::metrics::Plan;
use crate::{Context, ContextId, Result};

#[derive(Debug)]
pub(super) struct Session {
    pub plan: Plan,
    pub context_id: ContextId,
    pub max_ranges: usize,
    pub object: Arc<Attached<Object>>,
    monitor: LaunchMonitor,
    unloads: UnloadGuard,
    /// This is `None` unless CUPTI repeats kernels.
    barrier: Option<LaunchBarrier>,
    replay: Arc<Replay>,
}

impl Session {
    pub fn new(context: Context, plan: Plan, settings: Settings) -> Result<Self> {
        let (context_id, device) = (context.id()?, context.device_id()?);
        let claim = Claim::new(device)?;
        // The barrier starts first, so that a call passes it before it reaches the other guards.
        let may_repeat = plan.pass_count() > 1 || plan.counted_in_code().is_some();
        let repeats_kernels = settings.replay == CUPTI_KernelReplay && may_repeat;
        let barrier = repeats_kernels.then(LaunchBarrier::start).transpose()?;
        let monitor = if settings.range == CUPTI_AutoRange {
            LaunchMonitor::on(context_id)?
        } else {
            LaunchMonitor::default()
        };
        // SAFETY: an attached object is closed before its context goes.
        let open =
            |handle| unsafe { Object::new(handle, context_id, claim, plan.clone(), settings) };
        let object = Arc::new(Attached::new(context, open)?);
        let unloads = UnloadGuard::on(context_id, &plan, &object, settings.timeout)?;
        let replay = Arc::new(Replay {
            context: context_id,
            device,
            timeout: settings.timeout,
            object: Arc::downgrade(&object),
        });
        Ok(Self {
            object,
            plan,
            context_id,
            max_ranges: settings.max_ranges,
            monitor,
            unloads,
            barrier,
            replay,
        })
    }

    /// Runs `start`, which begins a pass. If CUPTI repeats the kernels of that pass, other threads'
    /// calls keep clear of them until the result is dropped.
    pub fn guard_replay(&self, start: impl FnOnce() -> Result<()>) -> Result<Option<Replaying>> {
        match &self.barrier {
            Some(barrier) => barrier.start_replay(&self.replay, start).map(Some),
            None => start().map(|()| None),
        }
    }

    /// Forgets the ranges so far, and the modules that have been unloaded.
    pub fn reset(&self) -> Result<()> {
        if self.unloads.take() {
            self.object.with(Object::renew)
        } else {
            self.object.with(Object::clear)
        }
    }

    /// Begins a pass in which each kernel is a range. `Fault::KernelsNeedRange`: CUPTI 12 records
    /// kernels only after `cuptiRangeProfilerPushRange`, and reports no error otherwise.
    pub fn start_for_kernels(&self) -> Result<()> {
        self.monitor.take(); // What happened between passes does no harm.
        self.object.with(|object| {
            object.start()?;
            object.push(c"kernels")
        })
    }

    /// Ends a pass. Where each kernel is a range, this method returns how many kernels were
    /// launched.
    pub fn stop(&self) -> Result<usize> {
        let stopped = self.object.with(Object::stop);
        let launches = self.monitor.take().without_graphs()?.kernels;
        stopped.map(|()| launches)
    }

    pub fn profile_of_kernels(&self, launches: usize) -> Result<Profile> {
        let ranges = self.object.with(|object| object.ranges())?;
        let dropped = if ranges.len() > self.max_ranges {
            launches.max(ranges.len()) - self.max_ranges
        } else {
            0
        };
        let ranges = ranges.into_iter().take(self.max_ranges).enumerate();
        let ranges = ranges.map(|(at, (_, readings))| Range::new(at.to_string(), 0, readings));
        Ok(Profile::new(self.plan.clone(), ranges.collect(), dropped))
    }
}

/// Dropping closes the object. A guard may still hold the object on another thread, and the
/// counters must be free at once.
impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.object.with(Object::close);
    }
}
