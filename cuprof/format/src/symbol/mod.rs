//! What a kernel's symbol says.

mod collectives;
mod demangled;
mod kind;
mod label;
mod words;

pub use collectives::{is_collective, is_nccl};
pub use demangled::Demangled;
pub use kind::Kind;
pub use label::{is_inductor_kernel, label};
