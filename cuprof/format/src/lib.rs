//! Reads and writes the recordings of `cuprof`, the CUDA profiler. It needs no CUDA and no GPU.
//!
//! This program adds up each kernel's time:
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! use cuprof_format::{EventKind, Recording, Task};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../samples")).unwrap();
//! let recording = Recording::open("train.cuprof")?;
//! let mut nanoseconds = BTreeMap::new();
//! for process in recording.processes.values() {
//!     for event in recording.events(process) {
//!         if let EventKind::Gpu(activity) = event.kind
//!             && let Task::Kernel(kernel) = activity.task
//!         {
//!             let total = nanoseconds.entry(process.name(kernel.name)).or_insert(0);
//!             *total += event.duration.unwrap_or(0);
//!         }
//!     }
//! }
//! for (symbol, total) in &nanoseconds {
//!     println!("{total:>12} ns  {}", cuprof_format::symbol::Demangled::of(symbol).short);
//! }
//! # assert!(nanoseconds.len() > 10);
//! # Ok::<(), cuprof_format::Error>(())
//! ```
//!
//! A [`Recording`] has the [`Metadata`] of each [`Process`] in memory, and reads its [`Event`]s on
//! demand. Times are nanoseconds since the recorded command started. A file that is cut or damaged
//! still opens: check [`Recording::end`], [`Recording::damaged_bytes`] and [`Events::damage`].
//! One that has a [`Recording::duty`] holds only a share of the events, which `cuprof report` scales up.
//! [`Recording::refresh`] follows a file that is still being written, and a [`Writer`] makes one.
//!
//! The page "The recording format" of the book *CUPTI by Example* specifies the bytes. Every
//! recording that a released cuprof wrote opens in every later one.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod collective;
mod counters;
mod error;
mod event;
mod explanation;
mod hang;
mod metadata;
mod peak;
mod reader;
mod source;
mod stack;
pub mod symbol;
#[cfg(any(test, feature = "synthetic"))]
#[doc(hidden)]
pub mod synthetic;
#[cfg(test)]
mod tests;
mod time;
mod wire;
mod writer;

pub use collective::CollectiveCall;
pub use counters::{Counts, Metric, Metrics};
pub use error::{Error, ErrorKind};
pub use event::{
    AUTOGRAD_THREAD_PREFIX, Allocation, Call, Clusters, Direction, Event, EventKind, GpuActivity,
    Kernel, Label, MAX_LABEL_BYTES, PROFILER_STEP_PREFIX, Place, Pool, Role, StackSample, Task,
    text_within,
};
pub use explanation::{Cause, Diagnosis, HotLine, PcSamples, Rate, Stall, Utilization};
pub use hang::{GpuFault, Hang, LaunchedWork, Progress, WorkKind};
pub use metadata::{
    ApiDetail, Device, Duty, End, Explained, GraphDetail, Identity, LaunchCounts, Metadata,
    RangeHandover, RangeThread, Run, StackNode, UntracedWork, WindowEnd,
};
#[doc(hidden)]
pub use peak::PeakShares;
pub use reader::{
    Damage, Events, MAX_NAME_BYTES, MAX_RANGE_HANDOVERS, MAX_STACK_BYTES, MAX_STREAM_NAME_BYTES,
    Process, Recording, Stacks, cut_name, is_recording,
};
pub use source::SourceFiles;
pub use stack::{Frame, FrameKind, Share, StackDetail, TensorPeak};
pub use time::{MICROSECOND, MILLISECOND, SECOND};
#[doc(hidden)]
pub use wire::rows;
pub use writer::{Contents, NO_PROCESS, Writer};
