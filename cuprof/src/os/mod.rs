//! All of the command's `unsafe`.

pub mod descriptors;
pub mod signals;
