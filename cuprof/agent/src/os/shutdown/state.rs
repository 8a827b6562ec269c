//! What the ending thread and the agent's thread tell each other.
//!
//! Nothing here takes a lock or allocates, so a signal handler may use all of it.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use nix::libc;

use crate::fork;

/// What the end of the process needs from the agent.
pub trait Agent: Sync {
    /// Stops measuring kernels, and releases the GPUs' counters.
    fn stop_measuring(&self);

    /// Wakes the agent's thread, which sends its last records and then calls
    /// [`on_agent_left`](super::on_agent_left). This method must be safe in a signal handler.
    fn request_leave(&self);
}

pub(super) static AGENT: OnceLock<&dyn Agent> = OnceLock::new();
pub(super) static IS_EXITING: AtomicBool = AtomicBool::new(false);
pub(super) static HAS_AGENT_LEFT: AtomicBool = AtomicBool::new(false);
/// The signal that would have ended the process by now, or 0.
pub(super) static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Returns this process's agent, even if that has left. A forked child has none.
pub(super) fn agent() -> Option<&'static dyn Agent> {
    AGENT.get().copied().filter(|_| !fork::is_child())
}

/// Returns whether this process has an agent, or had one that has left.
pub fn has_had_agent() -> bool {
    agent().is_some()
}

/// Returns whether this process has an agent that has not left.
pub fn is_recording() -> bool {
    has_had_agent() && !HAS_AGENT_LEFT.load(Ordering::Acquire)
}

/// Returns whether the process has begun to end.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Ordering::Acquire)
}

/// Returns whether `is_done` held within `timeout`.
pub(super) fn poll_until(timeout: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() && start.elapsed() < timeout {
        let pause = libc::timespec {
            tv_sec: 0,
            tv_nsec: 200_000,
        };
        // SAFETY: the call only reads `pause`. In libc's own `nanosleep`, the thread could be cancelled.
        unsafe {
            libc::syscall(
                libc::SYS_nanosleep,
                &pause,
                ptr::null_mut::<libc::timespec>(),
            )
        };
    }
    is_done()
}
