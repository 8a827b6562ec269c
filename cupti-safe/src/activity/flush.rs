//! Has CUPTI return its buffers before they are full.

use std::process;
use std::sync::{Mutex, MutexGuard, OnceLock};

use cupti_sys::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;

use super::forced_buffers;
use crate::{Error, Result, callback, ffi};

/// Each flush holds this lock. The value says whether the process is exiting.
static FLUSHING: Mutex<bool> = Mutex::new(false);

/// The process that registered `stop_at_exit`.
static PROCESS: OnceLock<u32> = OnceLock::new();

/// Which buffers CUPTI is to return.
#[derive(Clone, Copy)]
pub(crate) enum Flush {
    /// CUPTI returns the buffers whose records are all finished.
    Finished,
    /// CUPTI returns the buffers with unfinished records too.
    Everything,
}

pub(crate) fn now(flush: Flush) -> Result<()> {
    if callback::forbids_flushing() {
        return Err(Error::FlushInHandler);
    }
    call(flush, &ffi::lock(&FLUSHING))
}

fn call(flush: Flush, _flushing: &MutexGuard<bool>) -> Result<()> {
    // SAFETY: the buffer callbacks are registered, and do not take this lock.
    let flush_all = |flags| unsafe { cupti!(cuptiActivityFlushAll(flags)) };
    match flush {
        Flush::Finished => flush_all(0),
        Flush::Everything => {
            forced_buffers::while_forcing(|| flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0))
        }
    }
}

/// Stops the periodic flush at exit. A trace that is never finished leaves its thread flushing
/// while `exit` destroys CUPTI. Exit handlers run in the reverse of their order, so ours stops that
/// first.
pub(super) fn guard_exit() {
    PROCESS.get_or_init(register_exit_handler);
}

fn register_exit_handler() -> u32 {
    // SAFETY: the function can run at any time.
    unsafe { libc::atexit(stop_at_exit) };
    process::id()
}

/// Flushes for a streaming trace, from that trace's own thread.
pub(super) fn periodically() {
    // CUDA may have started since the trace did, and registered handlers after ours.
    static AGAIN: OnceLock<u32> = OnceLock::new();
    AGAIN.get_or_init(register_exit_handler);

    let is_exiting = ffi::lock(&FLUSHING);
    if !*is_exiting {
        // A failure only delays the records until the last flush, which reports it.
        let _ = call(Flush::Finished, &is_exiting);
    }
}

extern "C" fn stop_at_exit() {
    // A forked child has no flushing thread, and may have inherited the lock held.
    if PROCESS.get() == Some(&process::id()) {
        *ffi::lock(&FLUSHING) = true;
    }
}
