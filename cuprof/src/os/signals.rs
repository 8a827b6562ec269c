//! Keeping signals for those that they are meant for.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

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

/// Rust's runtime ignores SIGPIPE before `main`, so this looks earlier. It runs in a profiled
/// program too, where it does no harm.
// SAFETY: the section holds functions of this type.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        let is_ignored = handler_of(libc::SIGPIPE) == libc::SIG_IGN;
        WAS_SIGPIPE_IGNORED.store(is_ignored, Ordering::Relaxed);
    }
    look
};
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

pub(super) fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: it changes nothing, and fills in a struct for which zeroes are valid.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Has the program start with `mask`, and with the signals ignored that were when cuprof started.
pub fn start_as_we_did(command: &mut Command, mask: SigSet) {
    let ignored = [
        WAS_SIGPIPE_IGNORED
            .load(Ordering::Relaxed)
            .then_some(libc::SIGPIPE),
        (handler_of(libc::SIGCHLD) == libc::SIG_IGN).then_some(libc::SIGCHLD),
    ];
    // SAFETY: no handler is installed, and both calls are allowed between `fork` and `exec`.
    unsafe {
        // While it is ignored, the program's status would be thrown away.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            for signal in ignored.into_iter().flatten() {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(mask.thread_set_mask()?)
        });
    }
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

/// Runs `clean_up` if a signal asks us to end, and then ends. Call it before any thread starts.
pub fn before_dying(clean_up: impl FnOnce() + Send + 'static) -> nix::Result<()> {
    let asking = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM].into_iter();
    let fatal = SigSet::from_iter(asking.filter(|&it| handler_of(it as c_int) == libc::SIG_DFL));
    fatal.thread_block()?;
    std::thread::spawn(move || {
        if let Ok(signal) = fatal.wait() {
            clean_up();
            die_of(signal as c_int);
        }
    });
    Ok(())
}
