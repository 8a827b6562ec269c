//! The part of cuprof that runs inside the profiled program. This crate has no stable API.
//!
//! The agent writes no file, and prints only the warning for a CUPTI that is newer than it knows.
//! Whatever goes wrong, it tells `cuprof record` if it can, and the program runs on. The public
//! modules are those that the command needs too.

#![deny(unsafe_code)]

mod api_hook;
pub mod api_roles;
mod api_warm_up;
pub mod clock;
mod coexistence;
pub mod command_line;
mod connection;
pub mod counters;
mod device;
mod explain;
mod kernel_filter;
mod kernel_metrics;
mod launch_counts;
mod lock;
mod memory;
mod observations;
#[allow(unsafe_code)]
mod os;
pub mod process;
pub mod protocol;
mod ranges;
mod recorder;
mod replays;
mod stacks;
mod stale_graph_records;
mod startup;
mod stuck_ids;
mod times;
mod translator;
mod untraced;
mod watchdog;
mod window;

pub use os::{check_loadable, signals};
