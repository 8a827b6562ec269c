//! The steps that turn totals into a finished [report](crate::model::Report).

pub mod duty;
pub mod findings;
pub mod gpu_numbers;
pub mod hangs;
pub mod memory;
pub mod ranks;
pub mod separate_runs;
pub mod slowest;
pub mod step_findings;
pub mod warnings;
