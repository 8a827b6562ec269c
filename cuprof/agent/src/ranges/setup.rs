//! Sets up the recording of NVTX's calls.

use std::sync::atomic::Ordering;

use cupti_safe::os::fork;
use cupti_safe::os::pthread;

use super::current_thread;
use super::registry::{self, CLOCK, HAS_CUDA_STARTED};
use crate::clock::Clock;

/// Starts recording NVTX's calls, unless that has happened already.
pub fn set_up(clock: Clock) {
    if CLOCK.get().is_some() {
        return;
    }
    // `pthread_atfork` waits for another thread's fork, whose child would inherit any lock that is
    // held here. So this function holds no lock, and two threads may both register the handlers.
    fork::watch();
    pthread::at_fork(None, None, Some(current_thread::after_fork_in_child));
    current_thread::watch_exits();
    CLOCK.get_or_init(|| clock);
}

/// Tells the registry that a child which is forked from now on cannot use CUDA, and so needs no events.
pub fn on_cuda_start() {
    // This process's own registry has to be made first.
    registry::with(|_| HAS_CUDA_STARTED.store(true, Ordering::Relaxed));
}
