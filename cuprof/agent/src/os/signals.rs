//! Blocks, inspects and sends signals, for both the agent and `cuprof record`.

use std::ffi::c_int;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};

/// Runs `work` with all signals blocked. Threads that `work` starts inherit the mask, and so never
/// take the program's signals.
pub fn blocked_during<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(SigSet);
    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = self.0.thread_set_mask();
        }
    }
    let _restore = SigSet::all()
        .thread_swap_mask(SigmaskHow::SIG_BLOCK)
        .map(Restore);
    work()
}

pub fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: the call changes nothing, and fills in a struct for which zeroes are valid.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    handler_of(signal) == libc::SIG_IGN
}

/// Ends this process as `signal` does when nobody handles it. A signal handler may call this function.
pub fn die_of(signal: c_int) {
    // SAFETY: no handler is installed, and the set is initialized before it is read.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        libc::raise(signal);
    }
}

/// Sends any signal, including the real-time ones that nix has no name for. A negative `pid`
/// names a process group. With a `value`, the signal is sent as `sigqueue` sends it.
pub fn send(pid: i32, signal: c_int, value: Option<u64>) {
    // SAFETY: neither call follows a pointer.
    unsafe {
        match value {
            Some(value) => {
                let sival_ptr = std::ptr::without_provenance_mut(value as usize);
                libc::sigqueue(pid, signal, libc::sigval { sival_ptr })
            }
            None => libc::kill(pid, signal),
        }
    };
}
