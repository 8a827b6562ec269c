//! The signals of the command itself, and of the program that it starts.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use cuprof_agent::signals::handler_of;
pub use cuprof_agent::signals::{blocked_during, die_of, is_ignored, send};
use nix::libc;
use nix::sys::signal::{SigSet, Signal};

/// Rust's runtime ignores SIGPIPE before `main`, so this constructor checks the signal earlier.
/// It runs in a profiled program too, where it does no harm.
// SAFETY: the section holds functions of this type.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn check_sigpipe() {
        let is_ignored = handler_of(libc::SIGPIPE) == libc::SIG_IGN;
        WAS_SIGPIPE_IGNORED.store(is_ignored, Ordering::Relaxed);
    }
    check_sigpipe
};
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Makes the program start with `mask`, and ignore the signals that were ignored when cuprof
/// started.
pub fn restore_inherited_state(command: &mut Command, mask: SigSet) {
    let ignored = [
        WAS_SIGPIPE_IGNORED
            .load(Ordering::Relaxed)
            .then_some(libc::SIGPIPE),
        (handler_of(libc::SIGCHLD) == libc::SIG_IGN).then_some(libc::SIGCHLD),
    ];
    // SAFETY: no handler is installed, and both calls are allowed between `fork` and `exec`.
    unsafe {
        // While SIGCHLD is ignored, the kernel would throw the program's status away.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            for signal in ignored.into_iter().flatten() {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(mask.thread_set_mask()?)
        });
    }
}

/// Stops this process as `signal` does, and returns once the process is continued.
pub fn stop_with(signal: c_int) {
    let mask = SigSet::thread_get_mask();
    // The default action of a stop signal is to stop, so this returns.
    die_of(signal);
    let _ = mask.map(|mask| mask.thread_set_mask());
}

/// Returns the new status of a child that has ended, stopped or continued since the last call.
/// nix's `waitpid` would lose the status of a child that a real-time signal has killed.
pub fn changed_status(child: u32) -> Option<ExitStatus> {
    let (mut status, flags) = (0, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED);
    // SAFETY: `status` is a place for the answer.
    let has_changed = unsafe { libc::waitpid(child as i32, &mut status, flags) } > 0;
    has_changed.then(|| ExitStatus::from_raw(status))
}

/// Runs `clean_up` if a signal asks this process to end, and then dies of that signal. Call this
/// before any thread starts.
pub fn before_dying(clean_up: impl FnOnce() + Send + 'static) -> nix::Result<()> {
    let ending = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM].into_iter();
    let fatal: SigSet = ending
        .filter(|&signal| handler_of(signal as c_int) == libc::SIG_DFL)
        .collect();
    fatal.thread_block()?;
    std::thread::spawn(move || {
        if let Ok(signal) = fatal.wait() {
            clean_up();
            die_of(signal as c_int);
        }
    });
    Ok(())
}
