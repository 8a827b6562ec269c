//! Captures: what a session gathered, saved to a file that loads with no GPU, driver or CUPTI.
//!
//! Wrap the part of a program that needs the GPU in [`run_or_replay`]:
//!
//! ```no_run
//! use cupti_safe::activity::{Kind, Trace};
//! use cupti_safe::capture;
//!
//! # fn run_and_wait_for_the_gpu() {}
//! let log = capture::run_or_replay(|| {
//!     let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
//!     run_and_wait_for_the_gpu();
//!     trace.finish()
//! })?;
//! println!("{} records", log.len());
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! | Environment | `run_or_replay` |
//! | --- | --- |
//! | neither variable | calls the closure |
//! | `CUPTI_CAPTURE=FILE` | calls the closure, and saves its result in `FILE` |
//! | `CUPTI_REPLAY=FILE` | returns the result that `FILE` holds, and does not call the closure |
//!
//! A test can [`load`] the same file, or [make up records](crate::activity::RecordBuilder).
//!
//! # What a capture can hold
//!
//! A capture holds any value that serde can save, such as a tuple or a struct of your own. These
//! results implement `Serialize` and `Deserialize`:
//!
//! | From | Types |
//! | --- | --- |
//! | a trace | [`TraceLog`], [`Batch`], [`OwnedRecord`], [`Summary`], [`OpenAccLog`] |
//! | [`stream_or_replay`] | [`Stream`] |
//! | counters | [`Profile`], [`Readings`], [`Plan`], [`SassCounts`] |
//! | samplers | [`pm_sampling::Batch`], [`pc_sampling::Samples`] |
//! | others | [`Cubin`], [`Cubins`], [`Times`], [`Timestamp`](crate::Timestamp), the ids |
//!
//! [`TraceLog`]: crate::activity::TraceLog
//! [`Batch`]: crate::activity::Batch
//! [`OwnedRecord`]: crate::activity::OwnedRecord
//! [`Summary`]: crate::activity::Summary
//! [`OpenAccLog`]: crate::openacc::OpenAccLog
//! [`Profile`]: crate::range_profiler::Profile
//! [`Readings`]: crate::metrics::Readings
//! [`Plan`]: crate::metrics::Plan
//! [`SassCounts`]: crate::sass_metrics::SassCounts
//! [`pm_sampling::Batch`]: crate::pm_sampling::Batch
//! [`pc_sampling::Samples`]: crate::pc_sampling::Samples
//! [`Cubin`]: crate::cubin::Cubin
//! [`Cubins`]: crate::cubin::Cubins
//! [`Times`]: crate::timing::Times

mod file;
mod provenance;
mod replay;

pub use file::{Capture, load, save};
pub use provenance::Provenance;
pub use replay::{BatchHandler, Stream, run_or_replay, run_or_replay_with, stream_or_replay};
