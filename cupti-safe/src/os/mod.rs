//! What an injected library needs of Linux and glibc.
//!
//! This module is public only so that cuprof's agent can share it. It has no stable API.

#![allow(missing_docs, reason = "the module is hidden")]

pub mod append_only;
pub mod fork;
pub mod own_memory;
pub mod pthread;
pub mod redirect;
pub mod signals;
pub mod thread;
pub mod time;
