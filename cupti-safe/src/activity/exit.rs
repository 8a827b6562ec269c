//! Finishes a trace as the process exits.

use std::process;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::ffi;

/// The closure owns the process's one trace, so there is never a second closure.
static WORK: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Runs `work` at exit. Exit handlers run in the reverse of their order, so `work` runs before
/// those that CUPTI registered as it was loaded.
pub(super) fn defer(work: impl FnOnce() + Send + 'static) {
    *ffi::lock(&WORK) = Some(Box::new(work));
    PROCESS.store(process::id(), Ordering::Release);
    // SAFETY: the function can run at any time.
    unsafe { libc::atexit(run) };
}

extern "C" fn run() {
    // A forked child has neither the trace's thread nor the use of CUDA.
    if PROCESS.load(Ordering::Acquire) != process::id() {
        return;
    }
    let work = ffi::lock(&WORK).take();
    if let Some(work) = work {
        // The panic has been printed, and must not change how the program ends.
        ffi::catch_panic(work);
    }
}
