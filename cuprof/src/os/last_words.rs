//! Gives the guest time to send its last records, as the program ends.
//!
//! Python's `multiprocessing` ends its workers with `_exit` or SIGTERM, which run no exit
//! handlers. At such a moment almost nothing may be called. So the ending thread only wakes
//! the guest's, by shutting the socket that it reads, and then waits.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{env, process, ptr, thread};

use nix::libc;
use nix::unistd::{getpid, gettid};

use super::redirect::redirect;
use super::signals::{self, handler_of};
use crate::guest::Connection;

/// At `exit`, the guest may have many buffers left to send.
const PATIENCE: Duration = Duration::from_secs(10);
/// Otherwise the ending thread may hold a lock that the guest needs.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);
/// The signals that ask a process to end.
const SIGNALS: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// The guest's process and its connection. A forked child has these too, and must leave them alone.
static GUEST: OnceLock<(u32, &Connection)> = OnceLock::new();
static ARE_DUE: AtomicBool = AtomicBool::new(false);
static ARE_SAID: AtomicBool = AtomicBool::new(false);
/// The one that would have ended the process by now, or 0.
static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// From now on, the process ends the orders of `connection` as it ends, and waits for [`said`].
pub fn arrange(connection: &'static Connection) {
    GUEST.get_or_init(|| (process::id(), connection));
    come_first_at_exit();
    if gettid() == getpid() {
        MAIN_THREAD.with(|_| {});
    }
    for function in ["_exit", "_Exit"] {
        // SAFETY: the types agree, and it calls only what a signal's handler may.
        unsafe { redirect(function, instead_of_exit as *const ()) };
    }
    // Other programs may ask for a signal's handler, and act on finding one. Python asks only
    // as it starts.
    let program = env::current_exe().unwrap_or_default();
    if (program.file_name()).is_some_and(|it| it.to_string_lossy().contains("python")) {
        handle_signals();
    }
}

/// Those that have no handler now, and those whose handler Python takes away later.
fn handle_signals() {
    unsafe extern "C" {
        /// glibc's other name for `sigaction`.
        fn __sigaction();
    }
    // If they differ, another tool has redirected it, or calling it would lead back to us.
    if ptr::eq(libc::sigaction as *const (), __sigaction as *const ()) {
        // SAFETY: the types agree, and it calls only what a signal's handler may.
        unsafe { redirect("sigaction", instead_of_sigaction as *const ()) };
    }
    for signal in SIGNALS {
        if handler_of(signal) == libc::SIG_DFL {
            // SAFETY: the handler calls only what a handler may.
            unsafe { libc::signal(signal, own_handler()) };
        }
    }
}

/// `exit` destroys its thread's locals before all else. Then another profiler in the process,
/// whose callbacks CUPTI may call for us, is still whole.
struct MainThread;

impl Drop for MainThread {
    fn drop(&mut self) {
        wait(PATIENCE);
    }
}

thread_local!(static MAIN_THREAD: MainThread = const { MainThread });

/// Exit handlers run in the reverse of their order, and ours has to come before CUPTI's.
pub fn come_first_at_exit() {
    extern "C" fn on_exit() {
        wait(PATIENCE);
    }
    // SAFETY: the function can run at any time.
    unsafe { libc::atexit(on_exit) };
}

/// Whether the process has begun to end.
pub fn are_due() -> bool {
    ARE_DUE.load(Ordering::Acquire)
}

/// The process may end.
pub fn said() {
    ARE_SAID.store(true, Ordering::Release);
}

/// `None` in a forked child.
fn own_connection() -> Option<&'static Connection> {
    let &(guest, connection) = GUEST.get()?;
    (guest == process::id()).then_some(connection)
}

/// It takes no lock and allocates nothing.
fn wait(patience: Duration) {
    if let Some(connection) = own_connection() {
        ARE_DUE.store(true, Ordering::Release);
        connection.end_orders();
        let start = Instant::now();
        while !ARE_SAID.load(Ordering::Acquire) && start.elapsed() < patience {
            thread::sleep(Duration::from_micros(200));
        }
        // One exit comes here several times, and is to wait once.
        said();
        // While a signal's handler waits here, another thread may come to exit.
        if let signal @ 1.. = FATAL_SIGNAL.load(Ordering::Relaxed) {
            signals::die_of(signal);
        }
    }
}

extern "C" fn on_signal(signal: c_int) {
    // The program may have put its own handler in our place, and be calling the old one.
    if handler_of(signal) == own_handler() {
        // A child of `vfork` would be writing to its parent's memory.
        if own_connection().is_some() {
            FATAL_SIGNAL.store(signal, Ordering::Relaxed);
        }
        wait(SHORT_PATIENCE);
        signals::die_of(signal);
    }
}

fn own_handler() -> libc::sighandler_t {
    on_signal as extern "C" fn(c_int) as libc::sighandler_t
}

/// After a `KeyboardInterrupt`, Python restores SIGINT's default and sends itself that signal.
/// Many programs' handlers of SIGTERM end in the same way. Our handler stands for the default.
unsafe extern "C" fn instead_of_sigaction(
    signal: c_int,
    action: Option<&libc::sigaction>,
    old_action: *mut libc::sigaction,
) -> c_int {
    let mut action = action.copied();
    if let Some(action) = &mut action
        && action.sa_sigaction == libc::SIG_DFL
        && SIGNALS.contains(&signal)
        && own_connection().is_some()
    {
        action.sa_sigaction = own_handler();
    }
    let action = action.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: it is the program's own call, but for a handler that calls only what a handler may.
    unsafe { libc::sigaction(signal, action, old_action) }
}

extern "C" fn instead_of_exit(status: c_int) -> ! {
    wait(SHORT_PATIENCE);
    loop {
        // SAFETY: this is all that `_exit` does. Calling that could lead back here.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
