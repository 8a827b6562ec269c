//! Which threads CUPTI has called back, and have not returned to it yet.
//!
//! `Fault::SubscriberFreedInCallback`: `cuptiUnsubscribe` frees the subscriber without waiting for
//! those threads. One that returns after the next `cuptiSubscribe` crashes.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

/// A thread that is woken as a callback ends could take that callback's core. So waiting is polling.
const POLL_PERIOD: Duration = Duration::from_micros(100);
/// A wait takes at most a second or so. It counts polls, since the whole process may be suspended.
const MAX_POLLS: u32 = 10_000;

static THREADS_IN_CALLBACKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
    /// What this thread does as its outermost callback ends.
    static LAST_STEP: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Runs `work`, which is the whole of a callback and must not panic.
#[inline]
pub(super) fn in_callback(work: impl FnOnce()) {
    let is_outermost = !IS_IN_CALLBACK.replace(true);
    if is_outermost {
        THREADS_IN_CALLBACKS.fetch_add(1, Ordering::SeqCst);
    }
    work();
    if is_outermost {
        if let Some(step) = LAST_STEP.take() {
            step();
        }
        THREADS_IN_CALLBACKS.fetch_sub(1, Ordering::SeqCst);
        IS_IN_CALLBACK.set(false);
    }
}

/// Has `step` run as this thread's callback ends. Returns `false` if the thread is in no callback.
pub(super) fn defer(step: fn()) -> bool {
    let is_in_callback = IS_IN_CALLBACK.get();
    if is_in_callback {
        LAST_STEP.set(Some(step));
    }
    is_in_callback
}

pub(super) fn has_other_threads() -> bool {
    THREADS_IN_CALLBACKS.load(Ordering::SeqCst) > usize::from(IS_IN_CALLBACK.get())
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
