//! The thread that owns the tool, and finishes it as the process ends.
//!
//! Almost no function may be called at `_exit` or in a signal handler. So the ending thread only
//! wakes this one, and waits for it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::shutdown::{self, Request, exec};
use super::tool::{Result, Tool};
use crate::Error;
use crate::ffi::catch_panic;

const THREAD_START_TIMEOUT: Duration = Duration::from_millis(100);

/// Hands `tool` to a new thread, and returns `true`. If there can be no thread, this function
/// finishes the tool at once.
pub(super) fn spawn<T: Tool>(tool: T) -> bool {
    let ((has_started, start), (sender, tools)) = (mpsc::sync_channel(1), mpsc::channel());
    let spawned = thread::Builder::new()
        .name("cupti-tool".into())
        .spawn(move || {
            let _ = has_started.send(());
            shutdown::awaited_by_finish(|| tools.into_iter().for_each(run::<T>));
        });
    if let Err(error) = spawned {
        T::on_problem(&format!("cannot start a thread: {error}"));
        finish(tool);
        return false;
    }
    // A thread needs the loader's lock to start, and the program may hold that lock when it next
    // waits for this thread.
    let _ = start.recv_timeout(THREAD_START_TIMEOUT);
    sender.send(tool).is_ok()
}

fn run<T: Tool>(mut tool: T) {
    while let Request::Exec(outlook) = shutdown::next_request() {
        if catch_panic(|| tool.save_before_exec(outlook)) != Some(true) {
            shutdown::set_exiting();
            finish(tool);
            exec::proceed(|| {
                if !exec::is_exec_pending() {
                    T::on_problem("exec has failed, and the program runs on untraced");
                }
            });
            return shutdown::on_tool_finished();
        }
        exec::proceed(|| tool.on_exec_failed());
    }
    finish(tool);
    shutdown::on_tool_finished();
}

fn finish<T: Tool>(tool: T) {
    attempt::<T, _>("cannot finish", || tool.finish());
}

/// Runs one of the tool's methods. An error or a panic becomes a problem that begins with `context`.
pub(super) fn attempt<T: Tool, R>(context: &str, method: impl FnOnce() -> Result<R>) -> Option<R> {
    let caught = panic::catch_unwind(AssertUnwindSafe(method));
    let result = caught.unwrap_or_else(|panic| match Error::from_panic(panic) {
        Error::HandlerPanicked { message } => Err(format!("the tool panicked: {message}").into()),
        other => Err(other.into()),
    });
    let report = |error| catch_panic(|| T::on_problem(&format!("{context}: {error:#}")));
    result.map_err(report).ok()
}
