//! The insides of `cuprof report`, `diff` and `export`. This crate has no stable API: use the
//! command's `--json`, or read recordings with `cuprof-format`.
//!
//! ```text
//! events -> join -> items -> totals -> report -> diff
//!                        \-> the exports, which are in the crate `cuprof`
//! ```
//!
//! Each step hands on what it gets, so a recording of any length takes about the same memory.

#![forbid(unsafe_code)]

mod analysis;
pub mod attribution;
pub mod bound;
pub mod clipping;
mod collectives;
pub mod diff;
mod files;
mod filter;
pub mod gap_charges;
mod gpu_names;
mod input;
mod intervals;
pub mod join;
mod kernel_names;
mod kernel_symbols;
mod live;
pub mod model;
mod name;
pub mod occupancy;
mod open_hangs;
mod process;
mod readings;
mod recent;
mod report;
mod steady;
pub mod steps;
pub mod sums;
mod threads;
mod totals;
pub mod units;

pub use collectives::operation_name as collective_name;
pub use files::{Options, Progress, report};
pub use filter::Filter;
pub use gpu_names::GpuNames;
pub use input::Input;
pub use kernel_names::KernelNames;
pub use live::LiveReport;
pub use name::Name;
pub use open_hangs::OpenHang;
pub use recent::Recent;
pub use report::hangs::sentences as hang_sentences;
pub use report::warnings::signal_name;
pub use threads::{has_threads, use_no_threads};
pub use totals::graphs::OTHERS_ID;
pub use totals::top_rows::OTHERS;
