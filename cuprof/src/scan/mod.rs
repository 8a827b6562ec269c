//! What every pass over a recording needs, in memory that does not grow with its length.
//!
//! The report and the exports both ask a [`Part`] what to keep, and so agree.

mod filter;
mod memory;
mod part;
mod progress;
pub mod ranges;
pub mod rows;
mod stretches;
pub mod top_rows;

pub use filter::Filter;
pub use memory::Memory;
pub use part::{Part, Sampled};
pub use progress::Progress;
pub use stretches::Stretches;

/// How many launches a pass remembers for work that is yet to come. CUDA queues only about a
/// thousand for each stream.
pub const MAX_LAUNCHES: usize = 100_000;
/// And how many measurements. Their kernels come right after them.
pub const MAX_MEASUREMENTS: usize = 1000;
