//! Keeps a forked child away from this module's locks, which a thread that it lacks may hold.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::os::fork;

/// The id of the process that took the first stack, or 0 before that.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Returns whether the process was forked after the first call. Call this before taking a lock.
pub fn is_child() -> bool {
    if OWNER.load(Ordering::Acquire) == 0 {
        fork::watch();
        OWNER.store(fork::process_id(), Ordering::Release);
    }
    OWNER.load(Ordering::Acquire) != fork::process_id()
}
