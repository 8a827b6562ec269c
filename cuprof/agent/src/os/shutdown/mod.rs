//! Gives the agent time to send its last records, as the program ends.
//!
//! [`steps`] lists what runs then, and in which order. [`triggers`] and [`fatal_signals`] notice
//! each way in which a process can end. [`exec`] is apart, since the process may go on after it.

pub mod exec;
mod fatal_signals;
mod state;
mod steps;
mod triggers;

pub use state::{Agent, has_had_agent, is_exiting, is_recording};
pub use steps::{dismiss_agent, on_agent_left};
pub use triggers::Triggers;
