//! What runs as the process ends, in order. [`run`] is the list.

use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::state::{self, FATAL_SIGNAL, HAS_TOOL_FINISHED, poll_until};
use crate::injection::stderr;
use crate::os::{fork, signals};
use crate::{callback, range_profiler};

/// At `exit`, the tool may have many buffers left to read.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
/// At `_exit`, `exec` or a signal, the ending thread may hold a lock that the tool needs.
pub(super) const ABRUPT_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

thread_local!(static IS_AWAITED_BY_FINISH: Cell<bool> = const { Cell::new(false) });

/// How the tool learns that the process is ending. One ending can cause several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// The main thread's thread-locals are being destroyed, which `exit` does before all else.
    MainThreadExit,
    /// Our handler of `exit` or `quick_exit` is running. Handlers run in the reverse order of their
    /// registration, and ours is registered while CUDA starts. So it runs after each handler and
    /// static destructor that can still use CUDA, and before CUDA's own.
    ExitHandler,
    /// The program has called `_exit`, as the workers of Python's `multiprocessing` do, or a fatal
    /// signal has come.
    AbruptExit,
}

/// Runs the steps that `trigger` calls for. A forked child runs none.
pub(super) fn run(trigger: Trigger) {
    if !fork::is_tool_process() {
        return;
    }
    let timeout = match trigger {
        // 1. Measuring stops first, since `exit` destroys the libraries that read counters before it
        //    runs our handler. Tracing goes on, since the program's handlers may use CUDA.
        Trigger::MainThreadExit => return range_profiler::stop_measuring_launches(),
        Trigger::ExitHandler => EXIT_TIMEOUT,
        Trigger::AbruptExit => ABRUPT_EXIT_TIMEOUT,
    };
    // 2. The process is marked as exiting before the tool wakes. A trace then finishes in the way
    //    that is safe at exit, and does not wait for callbacks that may never return.
    // 3. The tool's thread runs `Tool::finish`.
    if !try_run(timeout) {
        stderr::report_timeout();
    }
    // 4. The tool counts as finished even if it is stuck, so that a later trigger does not wait again.
    //    If a fatal signal has been held back, the process dies of it now.
    HAS_TOOL_FINISHED.store(true, Ordering::Release);
    if let signal @ 1.. = FATAL_SIGNAL.load(Ordering::Relaxed) {
        signals::die_of(signal);
    }
}

/// Runs steps 2 and 3 of [`run`], and returns whether the tool has finished within `timeout`. A
/// signal handler can then try again later.
pub(super) fn try_run(timeout: Duration) -> bool {
    state::set_exiting();
    finish_within(timeout)
}

/// Has the tool [finish](crate::injection::Tool::finish) while the program runs on, and waits up
/// to 10 s for that. In a forked child, or where no tool is injected, this function does nothing.
///
/// In a handler, or in one of the tool's methods, this function returns at once, since the tool
/// cannot finish until that code has returned.
pub fn finish_now() {
    if fork::is_tool_process() {
        let can_wait = !IS_AWAITED_BY_FINISH.get() && !callback::is_in_handler();
        finish_within(if can_wait {
            EXIT_TIMEOUT
        } else {
            Duration::ZERO
        });
    }
}

/// Runs `work`, which has to return before the tool can finish.
pub(crate) fn awaited_by_finish<T>(work: impl FnOnce() -> T) -> T {
    let outer = IS_AWAITED_BY_FINISH.replace(true);
    let result = work();
    IS_AWAITED_BY_FINISH.set(outer);
    result
}

/// Lets the process end. If a fatal signal has come, the process dies of that signal inside this call.
/// SIGABRT is left to the thread that got it, which a core dump then shows as the cause.
pub(in crate::injection) fn on_tool_finished() {
    HAS_TOOL_FINISHED.store(true, Ordering::Release);
    let signal = FATAL_SIGNAL.load(Ordering::Relaxed);
    if ![0, libc::SIGABRT].contains(&signal) {
        signals::die_of(signal);
    }
}

fn finish_within(timeout: Duration) -> bool {
    state::request_finish();
    poll_until(timeout, || HAS_TOOL_FINISHED.load(Ordering::Acquire))
}
