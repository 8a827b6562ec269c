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

/// Returns whether a symbol has no mangled name in it, and is no declaration. Different kernels can
/// then share the symbol, as Triton's variants do.
#[doc(hidden)]
pub fn is_plain(symbol: &[u8]) -> bool {
    !symbol.windows(2).any(|pair| pair == b"_Z") && !symbol.ends_with(b")")
}
