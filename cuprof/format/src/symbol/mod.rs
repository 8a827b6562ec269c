//! What a kernel's symbol says.

mod collectives;
mod demangled;

pub use collectives::{is_collective, is_nccl};
pub use demangled::Demangled;
