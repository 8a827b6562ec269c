//! Raw bindings to CUPTI, NVIDIA's CUDA profiling interface.
//!
//! Nothing is linked at build time. [`Cupti::load`] finds a library, any from
//! CUPTI 11.8 on, and each C function is a method of it:
//!
//! ```no_run
//! let cupti = cupti_sys::Cupti::load()?;
//! let mut now = 0;
//! // SAFETY: `now` is a place for the answer.
//! let status = unsafe { cupti.cuptiGetTimestamp(&mut now) }?;
//! assert_eq!(status, cupti_sys::CUPTI_SUCCESS);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The types are those of the newest supported release, [`Version::NEWEST`]. An
//! older library writes older versions of a record, and rejects a `structSize`
//! that covers fields that it does not know. `cupti-safe` deals with both.
//!
//! # What may change
//!
//! The types follow NVIDIA's headers, in which structs gain fields. So end a struct's
//! literal with `..Default::default()`, and make its `structSize` end with the last field
//! that you need, since `size_of` grows too. Do not rely on reserved fields, on the constants
//! that count an enum's values, or on names with `bindgen` in them.

#![warn(missing_docs)]

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("cupti-sys supports Linux on x86-64 and aarch64 only");

#[macro_use]
mod functions;

mod cupti;
mod driver;
mod load;
mod version;

#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    missing_debug_implementations,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unnecessary_transmutes,
    unsafe_op_in_unsafe_fn
)]
mod generated {
    use crate::{Cupti, Driver};

    include!("generated/types.rs");
    include!("generated/cupti.rs");
    include!("generated/driver.rs");
}

pub use cupti::Cupti;
pub use driver::Driver;
pub use functions::MissingFunction;
pub use generated::*;
pub use load::{LoadError, Origin};
pub use version::Version;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
