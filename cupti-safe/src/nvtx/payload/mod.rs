//! NVTX's structured payloads: named values that a mark or a range carries.
//!
//! A program registers a *schema*, which describes a C struct, and then passes such structs to NVTX.
//! [`schema`] does that for a Rust program, and [`layout`] reads the structs back for a tool.

pub(crate) mod from_cupti;
pub(crate) mod layout;
pub(super) mod schema;
pub(super) mod value;
