//! Traces whose records have only the fields that you choose. They need CUPTI 13.3 or later.
//!
//! ```no_run
//! use cupti_safe::user_defined::{FieldTrace, kernel};
//!
//! # fn run_and_wait_for_the_gpu() {}
//! let trace = FieldTrace::builder()
//!     .field(kernel::NAME)
//!     .field(kernel::START)
//!     .field(kernel::END)
//!     .start()?;
//! run_and_wait_for_the_gpu();
//! let log = trace.finish()?;
//! for record in log.records() {
//!     println!("{:?}  {:?}", record.duration(), record.get(kernel::NAME));
//! }
//! println!("{} bytes, and lost: {}", log.bytes(), log.loss());
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! The fields are the constants of [`kernel`], [`memcpy`], [`driver_api`] and [`runtime_api`].
//!
//! # What cannot run beside it
//!
//! These traces use the `_v2` calls of CUPTI's Activity API, and [`activity`](crate::activity)
//! uses the first versions. A process can use only one of the two sets, even one after the other.
//! Once a [`FieldTrace`] has started, CUPTI may also refuse
//! [`Timestamp::now`](crate::Timestamp::now), and it cannot be detached.
//!
//! A [`FieldTrace`] is a subscriber of its own, so it cannot run beside
//! [`Callbacks`](crate::callback::Callbacks). It can run beside other traces and other tools that
//! all [allow several subscribers](FieldTraceBuilder::allow_multiple_subscribers).
//!
//! # Other threads
//!
//! The [guards](crate::activity::TraceGuards) of a full trace need callbacks, so a [`FieldTrace`]
//! has none. Start and stop the trace while no other thread is in a CUDA call. Otherwise
//! correlation ids may repeat under CUPTI 13.3 and 13.4, and CUPTI may crash if that call is a copy.

mod buffer_callbacks;
mod builder;
mod catalogue;
mod decoder;
mod field;
mod layout;
mod log;
mod subscriber;
mod table;
mod trace;

pub use builder::FieldTraceBuilder;
pub use catalogue::{driver_api, kernel, memcpy, runtime_api};
pub use field::{Field, FieldValue, RecordKind};
pub use log::{FieldLog, FieldRecord};
pub use trace::FieldTrace;
