//! Finishes the tool when a signal would end the process at once.
//!
//! Our handler stands in for the default action of such signals. The program must not find
//! it there, since many programs act on what they find: they call the older handler, or install
//! none of their own. So `sigaction` and `signal` are redirected, and report the default.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;
use std::{mem, ptr};

use libc::{SIG_DFL, sighandler_t};

use super::state::FATAL_SIGNAL;
use super::steps::{self, Trigger};
use crate::os::fork;
use crate::os::redirect::{self, Redirection, Redirections};
use crate::os::signals::{self, handler_of, keeping_errno};

/// The signals that users, schedulers and pipelines send, and whose default action is to end the
/// process with no core dump. A program sends itself SIGABRT as it gives up, which many do once the
/// GPU has faulted.
const SIGNALS: [c_int; 8] = [
    libc::SIGABRT,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGPIPE,
];

/// A signal often finds its thread inside CUPTI, holding a lock that the tool needs. So after
/// each wait of this length, the handler lets the thread run for `POSTPONEMENT`, and waits again.
/// To the program, that is the same signal arriving a little later.
const WAIT_SLICE: Duration = Duration::from_millis(20);
const POSTPONEMENT: Duration = Duration::from_micros(100);
const MAX_POSTPONEMENTS: u32 = 50;

static POSTPONEMENTS: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    /// In strict ISO C, `signal` stands for this function.
    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
}

/// Adds the functions through which the program would find our handler. Returns false if the
/// handler cannot be hidden, and so must not be installed.
pub(super) fn hide_handler(redirections: &mut Redirections) -> bool {
    let functions = [
        (
            c"sigaction",
            libc::sigaction as *const (),
            instead_of_sigaction as *const (),
        ),
        (c"signal", libc::signal as _, instead_of_signal as _),
        (
            c"sysv_signal",
            sysv_signal as _,
            instead_of_sysv_signal as _,
        ),
    ];
    // Calls of a function that is not libc's own, as under a sanitizer, would find the handler.
    if !functions
        .iter()
        .all(|&(name, original, _)| redirect::is_libcs(name, original))
    {
        return false;
    }
    let functions = functions.map(|(_, original, replacement)| Redirection {
        original,
        replacement,
    });
    // SAFETY: the types agree, and the replacements call only what a signal handler may.
    unsafe { redirections.add(functions) };
    true
}

/// Handles the signals that have their default action now. The redirected functions handle those
/// that get it back later.
pub(super) fn install_handler() {
    SIGNALS.into_iter().for_each(stand_in_for_default);
}

fn stand_in_for_default(signal: c_int) {
    if SIGNALS.contains(&signal) && fork::is_tool_process() && handler_of(signal) == SIG_DFL {
        // SAFETY: zeroes are a valid action, and the handler calls only what a handler may.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = own_handler();
            // Go's threads have stacks that are too small for any handler.
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_SIGINFO;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

unsafe extern "C" fn on_signal(
    signal: c_int,
    info: *const libc::siginfo_t,
    context: *const libc::ucontext_t,
) {
    // A program that asks the kernel itself can find this handler, and call it from its own.
    if handler_of(signal) != own_handler() {
        return;
    }
    // A child of `vfork` would be writing to its parent's memory.
    if fork::is_tool_process() {
        // Without the tool, the first signal would have ended the process.
        let _ = FATAL_SIGNAL.compare_exchange(0, signal, Ordering::Relaxed, Ordering::Relaxed);
        // SAFETY: the kernel has called this handler, which was installed with `SA_SIGINFO`.
        let can_run_on = unsafe { can_run_on(&*info, &*context) };
        let is_postponed = || {
            !steps::try_run(WAIT_SLICE)
                && POSTPONEMENTS.fetch_add(1, Ordering::Relaxed) < MAX_POSTPONEMENTS
                && send_at_exec(signal)
                && send_again_soon(signal)
        };
        if can_run_on && keeping_errno(is_postponed) {
            return;
        }
    }
    steps::run(Trigger::AbruptExit);
    signals::die_of(signal);
}

/// Returns whether the interrupted thread could go on without noticing the signal. It could not
/// if the process sent the signal itself, or if the signal has made a system call fail.
fn can_run_on(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    let has_sender = matches!(
        info.si_code,
        libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE
    );
    // SAFETY: with these codes, the union has the sender's id.
    let is_own = has_sender && unsafe { info.si_pid() } as u32 == std::process::id();
    #[cfg(target_arch = "x86_64")]
    let result_of_system_call = context.uc_mcontext.gregs[libc::REG_RAX as usize];
    #[cfg(target_arch = "aarch64")]
    let result_of_system_call = context.uc_mcontext.regs[0] as i64;
    let has_failed =
        info.si_signo == libc::SIGPIPE || result_of_system_call == -i64::from(libc::EINTR);
    !is_own && !has_failed
}

/// An `exec` deletes timers and threads, and so would save the process. But it also closes one end
/// of this pipe, for which the kernel sends `signal`. Returns whether that has been arranged.
fn send_at_exec(signal: c_int) -> bool {
    const F_SETSIG: c_int = 10;
    static IS_ARRANGED: AtomicBool = AtomicBool::new(false);
    if IS_ARRANGED.load(Ordering::Relaxed) {
        return true;
    }
    let mut ends = [0; 2];
    // SAFETY: these are plain system calls, on descriptors that nothing else knows.
    let is_arranged = unsafe {
        libc::pipe(ends.as_mut_ptr()) == 0
            && libc::fcntl(ends[1], libc::F_SETFD, libc::FD_CLOEXEC) == 0
            && libc::fcntl(ends[0], libc::F_SETOWN, libc::getpid()) == 0
            && libc::fcntl(ends[0], F_SETSIG, signal) == 0
            && libc::fcntl(ends[0], libc::F_SETFL, libc::O_ASYNC) == 0
    };
    IS_ARRANGED.store(is_arranged, Ordering::Relaxed);
    is_arranged
}

/// Returns whether a timer will send `signal` after `POSTPONEMENT`.
fn send_again_soon(signal: c_int) -> bool {
    // SAFETY: zeroes are valid for these structs. For such a timer, both functions are plain system calls.
    unsafe {
        let (mut event, mut timer) = (mem::zeroed::<libc::sigevent>(), ptr::null_mut());
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        let mut time: libc::itimerspec = mem::zeroed();
        time.it_value.tv_nsec = POSTPONEMENT.subsec_nanos().into();
        libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) == 0
            && libc::timer_settime(timer, 0, &time, ptr::null_mut()) == 0
    }
}

fn own_handler() -> sighandler_t {
    on_signal as *const () as sighandler_t
}

/// After a `KeyboardInterrupt`, Python restores SIGINT's default and sends itself that signal.
/// Many programs' handlers of SIGTERM end in the same way.
unsafe extern "C" fn instead_of_sigaction(
    signal: c_int,
    action: *const libc::sigaction,
    old_action: *mut libc::sigaction,
) -> c_int {
    finish_if_signalled();
    // SAFETY: this is the program's own call. If that succeeds, `old_action` is null or filled in.
    unsafe {
        let status = libc::sigaction(signal, action, old_action);
        if status == 0 && !old_action.is_null() && (*old_action).sa_sigaction == own_handler() {
            ((*old_action).sa_sigaction, (*old_action).sa_flags) = (SIG_DFL, 0);
        }
        if status == 0 && !action.is_null() {
            stand_in_for_default(signal);
        }
        status
    }
}

unsafe extern "C" fn instead_of_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    finish_if_signalled();
    // SAFETY: this is the program's own call.
    after_change(signal, unsafe { libc::signal(signal, handler) })
}

unsafe extern "C" fn instead_of_sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    finish_if_signalled();
    // SAFETY: this is the program's own call.
    after_change(signal, unsafe { sysv_signal(signal, handler) })
}

/// A signal that has been postponed must not meet an action that the program sets afterwards.
fn finish_if_signalled() {
    if FATAL_SIGNAL.load(Ordering::Relaxed) != 0 {
        steps::run(Trigger::AbruptExit);
    }
}

/// Returns the old handler as the program is to see it.
fn after_change(signal: c_int, old_handler: sighandler_t) -> sighandler_t {
    stand_in_for_default(signal);
    if old_handler == own_handler() {
        SIG_DFL
    } else {
        old_handler
    }
}
