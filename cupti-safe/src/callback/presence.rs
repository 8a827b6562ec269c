//! Which threads CUPTI has called back, and have not returned to it yet.
//!
//! `Fault::SubscriberFreedInCallback`: `cuptiUnsubscribe` frees the subscriber without waiting for
//! those threads. One that returns after the next `cuptiSubscribe` crashes.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

/// A thread that is woken as a callback ends could take that callback's core. So waiting is polling.
const POLL_PERIOD: Duration = Duration::from_micros(100);
/// A wait takes at most a second or so. It counts polls, since the whole process may be suspended.
const MAX_POLLS: u32 = 10_000;

static THREADS_IN_CALLBACKS: AtomicUsize = AtomicUsize::new(0);
static IS_LAST_STEP_DUE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which is the whole of a callback and must not panic. The last thread to leave its
/// callback also runs `last_step`, if that has been [requested](request_last_step).
#[inline]
pub(super) fn in_callback(work: impl FnOnce(), last_step: impl Fn()) {
    let is_outermost = !IS_IN_CALLBACK.replace(true);
    if is_outermost {
        THREADS_IN_CALLBACKS.fetch_add(1, Ordering::SeqCst);
    }
    work();
    if is_outermost {
        while THREADS_IN_CALLBACKS.fetch_sub(1, Ordering::SeqCst) == 1
            && IS_LAST_STEP_DUE.load(Ordering::SeqCst)
        {
            THREADS_IN_CALLBACKS.fetch_add(1, Ordering::SeqCst);
            IS_LAST_STEP_DUE.store(false, Ordering::SeqCst);
            last_step();
        }
        IS_IN_CALLBACK.set(false);
    }
}

pub(super) fn request_last_step() {
    IS_LAST_STEP_DUE.store(true, Ordering::SeqCst);
}

pub(super) fn has_this_thread() -> bool {
    IS_IN_CALLBACK.get()
}

pub(super) fn has_other_threads() -> bool {
    THREADS_IN_CALLBACKS.load(Ordering::SeqCst) > usize::from(has_this_thread())
}

/// Calls `attempt` until it has a result, or until the time is up.
pub(super) fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    for _ in 0..MAX_POLLS {
        if let Some(result) = attempt() {
            return Some(result);
        }
        thread::sleep(POLL_PERIOD);
    }
    None
}
