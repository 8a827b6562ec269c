//! The thread that owns the tool, and finishes it as the process ends.
//!
//! Almost no function may be called at `_exit` or in a signal handler. So the ending thread only
//! wakes this one, and waits for it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;

use super::shutdown::{self, Request, exec};
use super::tool::{Result, Tool};
use crate::Error;
use crate::ffi::catch_panic;
use crate::os::thread::spawn_and_await_start;

/// Hands `tool` to a new thread, and returns `true`. If there can be no thread, this function
/// finishes the tool at once.
pub(super) fn spawn<T: Tool>(tool: T) -> bool {
    let (sender, tools) = mpsc::channel();
    let spawned = spawn_and_await_start("cupti-tool", move || {
        shutdown::awaited_by_finish(|| tools.into_iter().for_each(run::<T>));
    });
    if let Err(error) = spawned {
        T::on_problem(&format!("cannot start a thread: {error}"));
        finish(tool);
        return false;
    }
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
