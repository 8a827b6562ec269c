//! Keeps graphs from being launched while the tracing of kernels is switched off.
//!
//! `Fault::GraphLaunchDeadlock`: `cuGraphLaunch` takes a lock of the driver's and then one of
//! CUPTI's. Before 13.0 Update 1, `cuptiActivityDisable` takes the two in the other order, and the
//! program can hang for good.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use crate::callback::{Call, Callbacks};
use crate::faults::Fault;
use crate::{Error, Functions, Result, ffi};

/// How long a stop waits for the launches that are under way.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a launch waits for a stop. CUPTI 12 waits for the queued kernels as it stops, and one
/// of those may depend on the launch.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a barrier that starts late allows for launches that began before it.
const UNSEEN_LAUNCH_TIME: Duration = Duration::from_millis(200);

/// The process has one barrier at a time, which its users share.
static CURRENT: Mutex<Weak<GraphBarrier>> = Mutex::new(Weak::new());

/// Counts the graph launches that are under way, and can hold back new ones.
#[derive(Debug)]
pub struct GraphBarrier {
    launches: Arc<Launches>,
    _callbacks: Callbacks,
}

#[derive(Debug, Default)]
struct Launches {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Counts {
    under_way: usize,
    holds: usize,
}

impl GraphBarrier {
    /// Starts a barrier, or shares the current one. Returns `None` if no barrier is needed, or if
    /// there can be none now.
    pub fn start() -> Option<Arc<Self>> {
        if !Fault::GraphLaunchDeadlock.is_present() {
            return None;
        }
        Self::current_or_new(Duration::ZERO).ok()
    }

    /// Does what `start` does, for a trace that may have run without a barrier so far.
    pub fn start_late() -> Option<Arc<Self>> {
        if !Fault::GraphLaunchDeadlock.is_present() {
            return None;
        }
        Self::current_or_new(UNSEEN_LAUNCH_TIME).ok()
    }

    /// Waits until no graph is being launched. New launches wait until the result is dropped.
    pub fn hold() -> Result<Hold> {
        if !Fault::GraphLaunchDeadlock.is_present() {
            return Ok(Hold(None));
        }
        let barrier = Self::current_or_new(UNSEEN_LAUNCH_TIME)?;
        let hold = Hold::on(&barrier);
        let is_busy = |counts: &mut Counts| counts.under_way > 0;
        let under_way = barrier
            .launches
            .wait_while(DRAIN_TIMEOUT, is_busy)
            .under_way;
        if under_way > 0 {
            return Err(Error::GraphLaunchUnderWay);
        }
        Ok(hold)
    }

    /// Returns the current barrier, or a new one. A new barrier holds back launches for
    /// `unseen_launch_time` before it is returned.
    fn current_or_new(unseen_launch_time: Duration) -> Result<Arc<Self>> {
        let mut current = ffi::lock(&CURRENT);
        if let Some(barrier) = current.upgrade() {
            return Ok(barrier);
        }
        let launches = Arc::<Launches>::default();
        let for_handler = launches.clone();
        let on_entry = move |_: &Call| Launch::begin(for_handler.clone());
        let callbacks = Callbacks::builder()
            .on_call(Functions::named(["cuGraphLaunch"]), on_entry, |_, _| {})
            .start_trace_guard()?;
        let barrier = Arc::new(Self {
            launches,
            _callbacks: callbacks,
        });
        let _hold = Hold::on(&barrier);
        thread::sleep(unseen_launch_time);
        *current = Arc::downgrade(&barrier);
        Ok(barrier)
    }
}

impl Launches {
    fn wait_while(
        &self,
        timeout: Duration,
        condition: impl FnMut(&mut Counts) -> bool,
    ) -> MutexGuard<'_, Counts> {
        let counts = ffi::lock(&self.counts);
        let waited = self.changed.wait_timeout_while(counts, timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Holds back new graph launches while it lives.
#[derive(Debug)]
#[must_use]
pub struct Hold(Option<Arc<GraphBarrier>>);

impl Hold {
    fn on(barrier: &Arc<GraphBarrier>) -> Self {
        ffi::lock(&barrier.launches.counts).holds += 1;
        Self(Some(barrier.clone()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(barrier) = &self.0 {
            ffi::lock(&barrier.launches.counts).holds -= 1;
            barrier.launches.changed.notify_all();
        }
    }
}

/// A launch, from its call's entry to its exit.
struct Launch(Arc<Launches>);

impl Launch {
    fn begin(launches: Arc<Launches>) -> Self {
        let is_held = |counts: &mut Counts| counts.holds > 0;
        launches.wait_while(LAUNCH_TIMEOUT, is_held).under_way += 1;
        Self(launches)
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        let mut counts = ffi::lock(&self.0.counts);
        counts.under_way -= 1;
        if counts.holds > 0 {
            self.0.changed.notify_all();
        }
    }
}
