//! NVTX: names for the parts of your program, which traces and callbacks then see.
//!
//! ```no_run
//! use cupti_safe::nvtx;
//!
//! # fn launch_kernels() {}
//! let step = nvtx::range("step");
//! launch_kernels();
//! nvtx::mark("launched");
//! drop(step);
//! ```
//!
//! Marks and ranges arrive as [`Marker`](crate::activity::Marker) records and
//! [`NvtxEvent`](crate::callback::NvtxEvent)s, with no variable to set. The first call here loads
//! CUPTI; where there is none, the calls all do nothing. The calls go to CUPTI alone, not to
//! another tool that `NVTX_INJECTION64_PATH` may name.
//!
//! Code in other languages has its own copy of NVTX, which reaches CUPTI only if
//! `NVTX_INJECTION64_PATH` is set to [`Library::path`](crate::Library::path). An injected tool
//! [gets those calls itself](crate::injection::nvtx).
//!
//! A [`Schema`] attaches named values to marks and ranges.

pub(crate) mod client;
mod domain;
pub(crate) mod payload;

use crate::ThreadId;
use client::tool;
use domain::c_string;

pub use crate::ids::{DomainId, RangeId};
pub use domain::{DetachedRange, Domain, Range};
pub use payload::schema::{FieldType, Schema};
pub use payload::value::{Payload, Value};

/// Marks this moment.
#[doc(alias = "nvtxMarkA")]
pub fn mark(message: &str) {
    Domain::DEFAULT.mark(message);
}

/// Begins a range within this thread's current one. The range ends when it is dropped.
#[doc(alias = "nvtxRangePushA", alias = "nvtxRangePop")]
pub fn range(message: &str) -> Range {
    Domain::DEFAULT.range(message)
}

/// Begins a range that may overlap others, and may be dropped on any thread.
#[doc(alias = "nvtxRangeStartA", alias = "nvtxRangeEnd")]
pub fn detached_range(message: &str) -> DetachedRange {
    Domain::DEFAULT.detached_range(message)
}

/// Names the calling thread.
#[doc(alias = "nvtxNameOsThreadA")]
pub fn name_thread(name: &str) {
    if let Some(name_thread) = tool().name_thread {
        // SAFETY: the name outlives the call.
        unsafe { name_thread(ThreadId::current().get(), c_string(name).as_ptr()) };
    }
}

/// Returns whether CUPTI has supplied the function behind [`mark`].
pub(crate) fn reaches_cupti() -> bool {
    tool().mark.is_supplied()
}
