//! What runs as the process ends, in order. [`run`] is the list.
//!
//! `_exit` and fatal signals run no exit handlers, and almost no function may be called at such a
//! moment. So in every case the ending thread only wakes the agent's thread, and waits for it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::state::{self, Agent, FATAL_SIGNAL, HAS_AGENT_LEFT, IS_EXITING, poll_until};
use crate::os::signals;

/// At `exit`, the agent may have many buffers left to send.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
/// At `_exit`, `exec` or a signal, the ending thread may hold a lock that the agent needs.
pub(super) const ABRUPT_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// How the agent learns that the process is ending. One ending can cause several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// The main thread's thread-locals are being destroyed, which `exit` does before all else.
    MainThreadExit,
    /// The agent's handler of `exit` or `quick_exit` is running. Handlers run in the reverse order
    /// of their registration, and the agent registers its own while CUDA starts. So the handler runs
    /// after each handler and static destructor that can still use CUDA, and before CUDA's own.
    ExitHandler,
    /// The program has called `_exit`, as the workers of Python's `multiprocessing` do, or a fatal
    /// signal has come.
    AbruptExit,
}

/// Runs the steps that `trigger` calls for. A forked child runs none.
pub(super) fn run(trigger: Trigger) {
    let Some(agent) = state::agent() else {
        return;
    };
    let timeout = match trigger {
        // 1. Measuring stops first, since `exit` destroys the libraries that read counters before it
        //    runs the agent's handler. Tracing goes on, since the program's handlers may use CUDA.
        Trigger::MainThreadExit => return agent.stop_measuring(),
        Trigger::ExitHandler => EXIT_TIMEOUT,
        Trigger::AbruptExit => ABRUPT_EXIT_TIMEOUT,
    };
    // 2. The process is marked as exiting before the agent wakes. The agent then finishes its trace in
    //    the way that is safe at exit, and does not wait for callbacks that may never return.
    IS_EXITING.store(true, Ordering::Release);
    // 3. The agent's thread closes its window, sends the last records and closes the connection.
    leave_within(agent, timeout);
    // 4. The agent counts as gone even if it is stuck, so that a later trigger does not wait again.
    //    If a fatal signal has been held back, the process dies of it now.
    on_agent_left();
}

/// Runs steps 2 and 3 of [`run`] for a signal handler that can try again later. Returns whether the
/// agent has left within `timeout`.
pub(super) fn try_run(agent: &dyn Agent, timeout: Duration) -> bool {
    IS_EXITING.store(true, Ordering::Release);
    leave_within(agent, timeout)
}

/// Runs steps 3 and 4 of [`run`], so that the agent leaves while the process runs on.
pub fn dismiss_agent() {
    if let Some(agent) = state::agent() {
        leave_within(agent, EXIT_TIMEOUT);
        on_agent_left();
    }
}

/// Lets the process end, since the agent has sent its last records. If a fatal signal has come, the
/// process dies of that signal inside this call.
pub fn on_agent_left() {
    HAS_AGENT_LEFT.store(true, Ordering::Release);
    if let signal @ 1.. = FATAL_SIGNAL.load(Ordering::Relaxed) {
        signals::die_of(signal);
    }
}

/// Tells the agent to leave, and returns whether it has done so within `timeout`.
fn leave_within(agent: &dyn Agent, timeout: Duration) -> bool {
    agent.request_leave();
    poll_until(timeout, || HAS_AGENT_LEFT.load(Ordering::Acquire))
}
