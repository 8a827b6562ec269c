//! Tracing: a record of each kernel, copy, memset and API call, with its times.
//!
//! ```no_run
//! use cupti_safe::activity::{Kind, Record, Trace};
//!
//! # fn run_and_wait_for_the_gpu() {}
//! let trace = Trace::builder().kinds([Kind::Kernel, Kind::Memcpy]).start()?;
//! run_and_wait_for_the_gpu();
//! let log = trace.finish()?;
//!
//! for record in log.records() {
//!     match record {
//!         Record::Kernel(kernel) => println!("{} on {}", kernel.name(), kernel.grid()),
//!         Record::Memcpy(copy) => println!("{} bytes {}", copy.bytes(), copy.direction()),
//!         _ => {}
//!     }
//! }
//! println!("lost: {}", log.loss());
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! CUPTI writes records into buffers that we lend it. A [`Record`] is a view into
//! one: reading it copies and allocates nothing.

mod buffer;
mod kind;
mod lending;
mod log;
mod record;
mod trace;

pub use kind::Kind;
pub use log::{Loss, TraceLog};
pub use record::{
    Api, ApiCall, CopyDirection, Dim3, Kernel, Memcpy, MemoryKind, Memset, OwnedRecord, Record,
    Unknown,
};
pub use trace::{Trace, TraceBuilder};
