//! Has each way in which the process can end run the [`steps`].

use std::ffi::c_int;

use super::steps::{self, Trigger};
use super::{exec, fatal_signals};
use crate::os::redirect::{Redirection, Redirections};

unsafe extern "C" {
    fn at_quick_exit(handler: extern "C" fn()) -> c_int;
}

/// Registers the exit handlers, and redirects the functions that end a process or set a signal's action.
pub(in crate::injection) fn install_triggers() {
    let mut redirections = Redirections::default();
    // `_Exit` is another name of `_exit`.
    let exit = Redirection {
        original: libc::_exit as _,
        replacement: instead_of_exit as _,
    };
    // SAFETY: the handler can run at any time. Each replacement has the type of its original, and
    // calls only what a signal handler may.
    unsafe {
        libc::atexit(on_exit);
        at_quick_exit(on_exit);
        redirections.add([exit]);
        redirections.add(exec::redirections());
    }
    let can_handle_signals = fatal_signals::hide_handler(&mut redirections);
    redirections.apply();
    if can_handle_signals {
        fatal_signals::install_handler();
    }
    // SAFETY: the call takes no pointers.
    if unsafe { libc::syscall(libc::SYS_gettid) } == i64::from(std::process::id()) {
        // The first use of a thread-local registers its destructor.
        MAIN_THREAD_EXIT.with(|_| {});
    }
}

struct MainThreadExit;

thread_local!(static MAIN_THREAD_EXIT: MainThreadExit = const { MainThreadExit });

impl Drop for MainThreadExit {
    fn drop(&mut self) {
        steps::run(Trigger::MainThreadExit);
    }
}

extern "C" fn on_exit() {
    steps::run(Trigger::ExitHandler);
}

extern "C" fn instead_of_exit(status: c_int) -> ! {
    steps::run(Trigger::AbruptExit);
    // SAFETY: this is the program's own call. This library's calls are not redirected.
    unsafe { libc::_exit(status) }
}
