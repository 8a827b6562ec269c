//! All of the agent's `unsafe`: the functions that the driver and NVTX call, and what it takes to
//! see a process end.

pub mod append_only;
pub mod autograd;
mod detour;
mod entry;
pub mod interpose;
mod nvtx;
pub mod other_profilers;
mod own_memory;
pub mod pthread;
mod redirect;
pub mod shutdown;
pub mod signals;
pub mod time;
pub mod xla;

pub use entry::check_loadable;
