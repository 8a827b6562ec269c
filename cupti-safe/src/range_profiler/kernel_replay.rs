//! Each kernel is a range, and CUPTI repeats it.

use std::mem;

use super::Profile;
use super::barrier::Replaying;
use super::object::Object;
use super::session::Session;
use crate::attached::Close;
use crate::metrics::Plan;
use crate::{ContextId, Error, Result};

/// Measures each kernel of one context. Within the launch call, CUPTI runs the
/// kernel once for each pass, and restores the GPU's memory in between, so the
/// program gets the result of one run.
#[derive(Debug)]
#[must_use = "dropping it stops the profiler"]
#[doc(alias = "CUPTI_AutoRange", alias = "CUPTI_KernelReplay")]
pub struct RangeProfiler {
    session: Session,
    replaying: Option<Replaying>,
    is_paused: bool,
    has_recorded: bool,
}

impl RangeProfiler {
    pub(super) fn start(session: Session) -> Result<Self> {
        Ok(Self {
            replaying: session.guard_replay(|| session.start_for_kernels())?,
            session,
            is_paused: false,
            has_recorded: false,
        })
    }

    /// Returns what the profiler measures, and in how many passes.
    pub fn plan(&self) -> &Plan {
        &self.session.plan
    }

    /// Returns the context that the profiler measures.
    pub fn context_id(&self) -> ContextId {
        self.session.context_id
    }

    /// Stops measuring, and returns the kernels since the start or the last
    /// [`resume`](Self::resume), when they have ended. If there are none, the
    /// error says so, and the profiler is paused all the same.
    ///
    /// A paused profiler keeps the GPU's counters, which makes resuming far quicker than starting.
    #[doc(
        alias = "cuptiRangeProfilerStop",
        alias = "cuptiRangeProfilerDecodeData"
    )]
    #[doc(alias = "cuptiRangeProfilerGetCounterDataInfo")]
    pub fn pause(&mut self) -> Result<Profile> {
        self.collect()?.unless_empty()
    }

    /// Measures again, with room for as many kernels as at the start. Unless the profiler is
    /// paused, this method does nothing. Once a call to CUPTI has failed, this method returns that
    /// error: start a new profiler.
    ///
    /// With a `sass` metric, the profiler starts afresh if the context has [unloaded a
    /// module](super) since it last began. That is slow, and fails if another tool takes the
    /// counters meanwhile.
    #[doc(alias = "cuptiRangeProfilerStart")]
    pub fn resume(&mut self) -> Result<()> {
        if self.is_paused {
            self.replaying = self.session.guard_replay(|| {
                self.session.reset()?;
                self.session.start_for_kernels()
            })?;
            self.is_paused = false;
        }
        Ok(())
    }

    /// Gives the counters back, and returns the kernels that `pause` has not. If the profiler never
    /// measured a kernel, the error says so.
    #[doc(alias = "cuptiRangeProfilerDisable")]
    pub fn finish(mut self) -> Result<Profile> {
        let profile = self.collect()?;
        self.session.object.with(Object::close)?;
        if self.has_recorded {
            Ok(profile)
        } else {
            profile.unless_empty()
        }
    }

    fn collect(&mut self) -> Result<Profile> {
        if mem::replace(&mut self.is_paused, true) {
            self.session.object.check()?;
            return Ok(Profile::new(self.plan().clone(), Vec::new(), 0));
        }
        let launches = self.session.stop();
        if (self.replaying.take()).is_some_and(|replaying| replaying.was_overrun()) {
            return Err(Error::ReplayTimedOut);
        }
        let profile = self.session.profile_of_kernels(launches?)?;
        self.has_recorded |= !profile.ranges().is_empty();
        Ok(profile)
    }
}
