//! Copes with a signal handler of the program's that interrupts a call of NVTX.
//!
//! The interrupted thread may hold the lock of its log or of the registry. If the handler ends the
//! process or calls `exec`, that lock is never released.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use cupti_safe::injection;
use cupti_safe::os::fork;

/// How long an ending process waits for one lock. Several such waits have to fit into the second
/// that the agent gets at `_exit`.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);
const LOCK_POLL_PERIOD: Duration = Duration::from_micros(50);

/// This is the id of the process that has skipped a lock or a call, so that a child starts clean.
static SKIPPED_IN: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The process in which this thread is inside a call of NVTX.
    static CALLING_IN: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Returns whether an interruption has cost this process any events.
pub fn has_skipped_events() -> bool {
    SKIPPED_IN.load(Ordering::Relaxed) == fork::process_id()
}

fn skip<T>() -> Option<T> {
    SKIPPED_IN.store(fork::process_id(), Ordering::Relaxed);
    None
}

/// Locks `mutex`, or gives up after a short wait if the process is exiting or calling `exec`. This
/// function polls, since the process may begin to end during the wait.
pub fn lock_unless_stuck<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    let mut deadline = None;
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(error)) => return Some(error.into_inner()),
            Err(TryLockError::WouldBlock) => thread::sleep(LOCK_POLL_PERIOD),
        }
        if injection::is_exiting() || injection::is_exec_pending() {
            let now = Instant::now();
            if now > *deadline.get_or_insert(now + LOCK_TIMEOUT) {
                return skip();
            }
        }
    }
}

/// Runs `call`, unless the thread is inside another call already and would wait for its own lock.
/// That happens when a signal handler calls `exit`, and a destructor then pops a range.
#[inline]
pub fn unless_reentered<T>(call: impl FnOnce() -> T) -> Option<T> {
    let process = Some(fork::process_id());
    if CALLING_IN.replace(process) == process {
        return skip();
    }
    let result = call();
    CALLING_IN.set(None);
    Some(result)
}
