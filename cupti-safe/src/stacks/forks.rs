//! Keeps a forked child away from this module's locks, which a thread that it lacks may hold.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::os::pthread;

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Returns whether the process was forked after the first call. Call this before taking a lock.
pub fn is_child() -> bool {
    extern "C" fn in_child() {
        IS_CHILD.store(true, Ordering::Relaxed);
    }
    // Threads that race here only add the handler twice.
    if !IS_WATCHING.load(Ordering::Acquire) {
        pthread::at_fork(None, None, Some(in_child));
        IS_WATCHING.store(true, Ordering::Release);
    }
    IS_CHILD.load(Ordering::Relaxed)
}
