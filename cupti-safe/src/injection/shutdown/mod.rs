//! Gives the tool time to finish, as the program ends.
//!
//! [`steps`] lists what runs then, and in which order. [`triggers`] and [`fatal_signals`] notice
//! each way in which a process can end. [`exec`] is apart, since the process may go on after it.

pub(super) mod exec;
mod executable;
mod fatal_signals;
mod state;
mod steps;
mod triggers;

pub use exec::is_exec_pending;
pub use executable::ExecOutlook;
pub use state::is_exiting;
pub(super) use state::{is_tool_running, set_exiting};
pub(crate) use steps::awaited_by_finish;
pub use steps::finish_now;
pub(super) use steps::on_tool_finished;
pub(super) use triggers::install_triggers;

/// What the program wants of the tool's thread.
pub(super) enum Request {
    Exec(ExecOutlook),
    Finish,
}

/// Waits until the program wants something of the tool's thread.
pub(super) fn next_request() -> Request {
    loop {
        let wakings = state::wakings();
        if state::is_finish_requested() {
            return Request::Finish;
        } else if let Some(outlook) = exec::pending_outlook() {
            return Request::Exec(outlook);
        }
        state::sleep_until_woken(wakings);
    }
}
