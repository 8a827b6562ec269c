//! Keeps other threads out of a kernel's replay.
//!
//! CUPTI restores the GPU's memory between a kernel's passes, which would undo what another thread
//! has copied meanwhile. So a measured launch waits for the copies that are under way, and later
//! ones wait for it. Between measured launches nothing waits, since one thread's launch may depend
//! on another's.

mod calls;
mod queue;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use calls::Calls;
pub use calls::ExclusiveAccess;
pub(super) use calls::{Replay, Replaying};
use queue::Access;

use crate::callback::Callbacks;
use crate::{Context, Result, ffi};

/// How long a measured launch may hold back other calls, or wait for them, by default.
pub(super) const REPLAY_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a launch waits for exclusive access. A call that is under way for longer may be waiting
/// for the very kernel that is to be measured.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// The process has one barrier at a time, which its users share.
static CURRENT: Mutex<Weak<Shared>> = Mutex::new(Weak::new());

/// Follows the launches, copies, unloads and graph captures of all threads, and holds them back
/// while a kernel is measured.
///
/// A [`RangeProfiler`](super::RangeProfiler) that replays kernels does this by itself. A
/// [`LaunchProfiler`](super::LaunchProfiler) starts one earlier, and asks for
/// exclusive access at each chosen launch.
#[derive(Clone, Debug)]
#[must_use = "dropping it stops the barrier"]
pub struct LaunchBarrier(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    calls: Arc<Calls>,
    /// Each failure to get exclusive access halves the next wait, so that all of them together take
    /// only seconds.
    failed_drains: AtomicU32,
    _callbacks: Callbacks,
}

impl LaunchBarrier {
    /// Starts following calls, which takes [callbacks](crate::callback).
    pub fn start() -> Result<Self> {
        let mut current = ffi::lock(&CURRENT);
        if let Some(shared) = current.upgrade() {
            return Ok(Self(shared));
        }
        let (calls, callbacks) = Calls::follow()?;
        let shared = Arc::new(Shared {
            calls,
            failed_drains: AtomicU32::new(0),
            _callbacks: callbacks,
        });
        *current = Arc::downgrade(&shared);
        Ok(Self(shared))
    }

    /// Gives this thread `context` to itself, so that no other thread's kernel is counted with its
    /// own. Call this method as a launch is entered, and drop the result as the launch returns.
    ///
    /// This method returns `None` if the launch should not be measured: a graph is being captured,
    /// which waiting for the GPU would spoil, or another thread's call has not returned within 2 s.
    /// It also returns `None` in a forked child.
    #[doc(hidden)]
    pub fn try_exclusive(&self, context: &Context) -> Result<Option<ExclusiveAccess>> {
        let calls = &self.0.calls;
        if calls.is_in_forked_child() || self.is_capturing() {
            return Ok(None);
        }
        let access = Access::Exclusive(context.id()?, context.device_id()?);
        let halvings = self.0.failed_drains.load(Ordering::Relaxed).min(31);
        let drain_timeout = DRAIN_TIMEOUT / (1 << halvings);
        let exclusive = calls.enter_exclusive(access, drain_timeout, REPLAY_TIMEOUT);
        if exclusive.is_none() {
            self.0.failed_drains.store(halvings + 1, Ordering::Relaxed);
        }
        Ok(exclusive.filter(|_| !self.is_capturing()))
    }

    /// Returns whether any thread is capturing a graph.
    pub(super) fn is_capturing(&self) -> bool {
        self.0.calls.is_capturing()
    }

    /// Waits until no thread has or awaits exclusive access. Returns `false` after `timeout`.
    #[doc(hidden)]
    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        self.0.calls.queue.wait_for_exclusive_entries(timeout)
    }

    /// Runs `start` while no other thread's call is under way. Each launch in the replay's context
    /// is then exclusive, until the result is dropped.
    pub(super) fn start_replay(
        &self,
        replay: &Arc<Replay>,
        start: impl FnOnce() -> Result<()>,
    ) -> Result<Replaying> {
        self.0.calls.start_replay(replay, start)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.calls.queue.close();
    }
}
