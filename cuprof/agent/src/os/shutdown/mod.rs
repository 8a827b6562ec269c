//! Gives the agent time to send its last records, as the program ends.
//!
//! A process can end with `_exit` or a signal, which run no exit handlers. The workers of
//! Python's `multiprocessing` use `_exit`. At such a moment almost nothing may be called. So the ending
//! thread only wakes the agent's, by shutting the socket that it reads, and then waits.

pub mod exec;
mod fatal_signals;

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{process, ptr};

use nix::libc;

use super::redirect::{self, Redirection};
use crate::connection::Connection;

/// At `exit`, the agent may have many buffers left to send.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
/// At `_exit`, `exec` or a signal, the ending thread may hold a lock that the agent needs.
const ABRUPT_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The agent's process and its connection. A forked child has these too, and must leave them alone.
static AGENT: OnceLock<(u32, &Connection)> = OnceLock::new();
static ARE_DUE: AtomicBool = AtomicBool::new(false);
static ARE_SAID: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn at_quick_exit(handler: extern "C" fn()) -> c_int;
}

/// From now on, the process ends the orders of `connection` as it ends, and waits for [`said`].
///
/// Call this function while CUDA starts. Exit handlers run in the reverse order of their
/// registration. The agent's handler thus runs after each handler and static destructor that can
/// still use CUDA, and before CUDA's own handler.
pub fn arrange(connection: &'static Connection) {
    extern "C" fn on_exit() {
        wait(EXIT_TIMEOUT);
    }
    AGENT.get_or_init(|| (process::id(), connection));
    // `_Exit` is another name of `_exit`.
    let mut redirections = vec![Redirection {
        original: libc::_exit as _,
        replacement: instead_of_exit as _,
    }];
    redirections.extend(exec::redirections());
    // SAFETY: the handler can run at any time. Each replacement has the type of its original, and
    // calls only what a signal's handler may.
    unsafe {
        libc::atexit(on_exit);
        at_quick_exit(on_exit);
        redirect::everywhere(&redirections);
    }
    fatal_signals::handle();
}

/// Whether the process has begun to end.
pub fn are_due() -> bool {
    ARE_DUE.load(Ordering::Acquire)
}

/// Lets the process end, since the agent has sent its last records. If a fatal signal has come,
/// the process dies of that signal inside this call.
pub fn said() {
    ARE_SAID.store(true, Ordering::Release);
    fatal_signals::die_if_signalled();
}

/// Returns whether this process has an agent that has not left. A forked child has none.
pub fn is_recording_process() -> bool {
    own_connection().is_some() && !ARE_SAID.load(Ordering::Acquire)
}

/// Returns whether this process has an agent, or had one that has left.
pub(super) fn has_had_agent() -> bool {
    own_connection().is_some()
}

/// Has the agent send its last records and leave, while the process runs on.
pub(super) fn dismiss_agent() {
    wait_for_agent(EXIT_TIMEOUT);
}

/// `None` in a forked child.
fn own_connection() -> Option<&'static Connection> {
    let &(agent, connection) = AGENT.get()?;
    (agent == process::id()).then_some(connection)
}

/// Waits for the agent's last records as the process ends, with no lock and no allocation.
fn wait(timeout: Duration) {
    if own_connection().is_some() {
        ARE_DUE.store(true, Ordering::Release);
        wait_for_agent(timeout);
    }
}

fn wait_for_agent(timeout: Duration) {
    has_agent_left_within(timeout);
    // One exit can come here several times, and is to wait once.
    said();
}

/// Tells the agent to leave, and waits for that. Only a process that has an agent may call this.
fn has_agent_left_within(timeout: Duration) -> bool {
    if let Some(connection) = own_connection() {
        connection.end_orders();
    }
    poll_until(timeout, || ARE_SAID.load(Ordering::Acquire))
}

/// Returns whether `is_done` held within `timeout`. A signal's handler may call this function.
fn poll_until(timeout: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() && start.elapsed() < timeout {
        let pause = libc::timespec {
            tv_sec: 0,
            tv_nsec: 200_000,
        };
        // SAFETY: it only reads `pause`. In libc's own `nanosleep`, the thread could be cancelled.
        unsafe {
            libc::syscall(
                libc::SYS_nanosleep,
                &pause,
                ptr::null_mut::<libc::timespec>(),
            )
        };
    }
    is_done()
}

extern "C" fn instead_of_exit(status: c_int) -> ! {
    wait(ABRUPT_EXIT_TIMEOUT);
    // SAFETY: it is the program's own call. cuprof's calls are not redirected.
    unsafe { libc::_exit(status) }
}
