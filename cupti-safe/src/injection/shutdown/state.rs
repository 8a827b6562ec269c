//! What the ending thread and the tool's thread tell each other.
//!
//! Nothing here takes a lock or allocates, so a signal handler may use all of it.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::os::fork;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static IS_FINISH_REQUESTED: AtomicBool = AtomicBool::new(false);
pub(super) static HAS_TOOL_FINISHED: AtomicBool = AtomicBool::new(false);
/// The signal that would have ended the process by now, or 0.
pub(super) static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The tool's thread has been woken this many times. It sleeps on this number as a futex.
static WAKINGS: AtomicU32 = AtomicU32::new(0);

/// Returns whether this process has a tool that has not finished. A forked child has none.
pub(in crate::injection) fn is_tool_running() -> bool {
    fork::is_tool_process() && !HAS_TOOL_FINISHED.load(Ordering::Acquire)
}

/// Returns whether the process has begun to end. Only an injected tool is told of that.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Ordering::Acquire)
}

pub(in crate::injection) fn set_exiting() {
    IS_EXITING.store(true, Ordering::Release);
}

pub(super) fn is_finish_requested() -> bool {
    IS_FINISH_REQUESTED.load(Ordering::SeqCst)
}

pub(super) fn request_finish() {
    IS_FINISH_REQUESTED.store(true, Ordering::SeqCst);
    wake_tool_thread();
}

pub(super) fn wakings() -> u32 {
    WAKINGS.load(Ordering::SeqCst)
}

pub(super) fn wake_tool_thread() {
    WAKINGS.fetch_add(1, Ordering::SeqCst);
    futex(libc::FUTEX_WAKE, 1);
}

/// Sleeps while [`wakings`] is still `seen`. The sleep may end early.
pub(super) fn sleep_until_woken(seen: u32) {
    futex(libc::FUTEX_WAIT, seen);
}

fn futex(operation: libc::c_int, value: u32) {
    let (operation, no_timeout) = (
        operation | libc::FUTEX_PRIVATE_FLAG,
        ptr::null::<libc::timespec>(),
    );
    // SAFETY: the futex is a static, which neither operation writes to.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            WAKINGS.as_ptr(),
            operation,
            value,
            no_timeout,
        )
    };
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
