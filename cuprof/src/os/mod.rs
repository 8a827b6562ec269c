//! All of cuprof's `unsafe`: the functions that the driver and NVTX call, and what it takes to
//! see a process end.

pub mod autograd;
pub mod descriptors;
mod detour;
mod entry;
pub mod last_words;
mod nvtx;
pub mod other_profilers;
mod own_memory;
mod redirect;
pub mod signals;
pub mod xla;

pub use entry::check_loadable;
