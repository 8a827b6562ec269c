//! Blocks, inspects and raises signals.

use std::ffi::c_int;
use std::{mem, ptr};

/// Runs `work` with all signals blocked. Threads that `work` starts inherit the mask, and so never
/// take the program's signals.
pub fn blocked_during<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the thread's earlier mask.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }
    // SAFETY: zeroes are a valid set, and both pointers are to locals.
    let _restore = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        Restore(before)
    };
    work()
}

/// Discards `signal` if it is blocked and pending.
pub(crate) fn discard_pending(signal: c_int) {
    // SAFETY: zeroes are a valid time, with which the call does not wait.
    unsafe { libc::sigtimedwait(&set_of(signal), ptr::null_mut(), &mem::zeroed()) };
}

pub fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: the call changes nothing, and fills in a struct for which zeroes are valid.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Ends this process as `signal` does when nobody handles it. A signal handler may call this function.
pub fn die_of(signal: c_int) {
    // SAFETY: no handler is installed, and the set is initialized.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of(signal), ptr::null_mut());
        libc::raise(signal);
    }
}

/// Runs `work`, and leaves `errno` as it was before. The interrupted code may be about to read it.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is to the calling thread's own `errno`.
    unsafe {
        let before = libc::__errno_location().read();
        let result = work();
        libc::__errno_location().write(before);
        result
    }
}

fn set_of(signal: c_int) -> libc::sigset_t {
    // SAFETY: zeroes are an empty set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        set
    }
}
