//! Keeping signals for those that they are meant for.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};

/// Threads that `work` starts inherit the mask, and so never take the program's signals.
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

/// Gives the program `mask`, where it would inherit ours.
pub fn start_with_mask(command: &mut Command, mask: SigSet) {
    // SAFETY: setting the mask is allowed between `fork` and `exec`.
    unsafe { command.pre_exec(move || Ok(mask.thread_set_mask()?)) };
}

/// Ends this process as `signal` does when nobody handles it. A handler may call this.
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
