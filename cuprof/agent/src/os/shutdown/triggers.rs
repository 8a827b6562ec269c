//! Has each way in which the process can end run the [`steps`].

use std::ffi::c_int;

use nix::libc;
use nix::unistd::{getpid, gettid};

use super::state::{AGENT, Agent};
use super::steps::{self, Trigger};
use super::{exec, fatal_signals};
use crate::os::redirect::{Redirection, Redirections};

unsafe extern "C" {
    fn at_quick_exit(handler: extern "C" fn()) -> c_int;
}

/// The triggers, while they wait for their redirections to be applied.
#[derive(Debug)]
#[must_use = "no signal is handled until `finish` is called"]
pub struct Triggers {
    can_handle_signals: bool,
}

impl Triggers {
    /// Registers the exit handler, and adds the functions that end a process or set a signal's action.
    pub fn register(agent: &'static dyn Agent, redirections: &mut Redirections) -> Self {
        AGENT.get_or_init(|| agent);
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
        let can_handle_signals = fatal_signals::hide_handler(redirections);
        Self { can_handle_signals }
    }

    /// Installs the remaining triggers. Call this method once the redirections have been applied.
    pub fn finish(self) {
        if self.can_handle_signals {
            fatal_signals::install_handler();
        }
        if gettid() == getpid() {
            // The first use of a thread-local registers its destructor.
            MAIN_THREAD_EXIT.with(|_| {});
        }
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
    // SAFETY: this is the program's own call. cuprof's calls are not redirected.
    unsafe { libc::_exit(status) }
}
