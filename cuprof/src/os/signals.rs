//! Keeping signals for those that they are meant for.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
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

pub fn is_ignored(signal: c_int) -> bool {
    handler_of(signal) == libc::SIG_IGN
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

/// Stops this process as `signal` does, and returns once the process is continued.
pub fn stop_with(signal: c_int) {
    let mask = SigSet::thread_get_mask();
    // The default action of a stop signal is to stop, so this returns.
    die_of(signal);
    let _ = mask.map(|mask| mask.thread_set_mask());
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

/// Returns the new status of a child that has ended, stopped or continued since the last call.
/// nix's `waitpid` would lose the status of a child that a real-time signal has killed.
pub fn changed_status(child: u32) -> Option<ExitStatus> {
    let (mut status, flags) = (0, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED);
    // SAFETY: `status` is a place for the answer.
    let has_changed = unsafe { libc::waitpid(child as i32, &mut status, flags) } > 0;
    has_changed.then(|| ExitStatus::from_raw(status))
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
