//! Records the ranges, marks and names that the program gives through NVTX.
//!
//! CUPTI could record those too, but not well enough. A program may use NVTX, fork, and only then
//! start CUDA, and a child hangs in a CUPTI that its parent has started. CUPTI also knows nothing
//! of a range that was open when tracing began.
//!
//! Pushes, pops and marks go to the calling thread's own [log](thread_log), under a lock that
//! otherwise only [`take`] wants, ten times a second. They copy their text, and leave it to the
//! agent's thread to make events. All else goes to the one [`registry`]: ranges that can end on
//! another thread, names, and a thread's first push in each domain.
//!
//! The registry's lock is taken before a log's. No lock is taken under that of [`autograd`]'s
//! states. A forked child gets a new registry and new logs, so that a
//! fork needs no lock.

mod autograd;
mod calls;
mod current_thread;
mod handler;
mod interruption;
mod limits;
mod nccl;
mod queue;
mod registry;
mod sending;
mod setup;
mod stack;
#[cfg(test)]
mod tests;
mod text;
mod thread_log;
mod xla;

pub use autograd::{backward_caller, on_state_applied, on_state_captured};
pub use handler::NvtxHandler;
pub use interruption::has_skipped_events;
pub use sending::{Unsent, dropped, pause, resume, skip_to_next_window, take};
pub use setup::{on_cuda_start, set_up};
pub use xla::{XLA_LABEL_PREFIX, xla_operation};
