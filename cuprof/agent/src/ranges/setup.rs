//! Sets up the recording of NVTX's calls.

use std::sync::atomic::Ordering;

use super::current_thread;
use super::registry::{self, CLOCK, HAS_CUDA_STARTED};
use crate::clock::Clock;
use crate::fork;
use crate::os::pthread;

/// Starts recording NVTX's calls. Only the first call of this function does anything.
pub fn set_up(clock: Clock) {
    CLOCK.get_or_init(|| {
        fork::watch();
        pthread::at_fork(None, None, Some(current_thread::after_fork_in_child));
        current_thread::watch_exits();
        clock
    });
}

/// Tells the registry that a child which is forked from now on cannot use CUDA, and so needs no events.
pub fn on_cuda_start() {
    // This process's own registry has to be made first.
    registry::with(|_| HAS_CUDA_STARTED.store(true, Ordering::Relaxed));
}
