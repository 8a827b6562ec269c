//! All of the command's `unsafe`.

pub mod allocator;
pub mod descriptors;
pub mod signals;
