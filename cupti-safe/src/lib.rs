//! A safe interface to CUPTI, NVIDIA's CUDA profiling interface.
//!
//! ```no_run
//! use cupti_safe::activity::{Kind, Record, Trace};
//!
//! # fn run_and_wait_for_the_gpu() {}
//! let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
//! run_and_wait_for_the_gpu();
//! for record in trace.finish()?.records() {
//!     if let Record::Kernel(kernel) = record {
//!         println!("{:?}  {}", kernel.duration(), kernel.name());
//!     }
//! }
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! | To learn | Use |
//! | --- | --- |
//! | which CUPTI, driver and GPUs are here | [`Library`], [`driver_version`], [`Device`] |
//! | what the GPU did, and when | [`activity`] |
//! | the same, in records of only the fields that you choose | [`user_defined`] |
//! | how long a kernel takes, in one call | [`timing`] |
//! | of each CUDA call as it happens | [`callback`] |
//! | which part of your program did it | [`nvtx`] |
//! | which call and which ranges each kernel came from | [`join`] |
//! | which line of Python, C++ or Rust launched it | [`stacks`] |
//! | what someone else's program does, with no change to it | [`injection`] |
//! | what a chip can count | [`metrics`] |
//! | what the hardware counted for a kernel or a phase | [`range_profiler`] |
//! | how those counts change over time | [`pm_sampling`] |
//! | which instructions a kernel waits at, and why | [`pc_sampling`] |
//! | how often each instruction ran | [`sass_metrics`] |
//! | which source line an instruction is from | [`cubin`] |
//! | what OpenACC's directives did | [`openacc`] |
//! | what a kernel does from the same start, twice | [`checkpoint`] |
//! | what a run gathered, later and with no GPU | [`capture`] |
//!
//! CUPTI is found and loaded when it is first needed, so one binary works with
//! every release from 11.8 on. [`Origin`] lists where it is looked for.
//!
//! # Features
//!
//! - `cudarc`: a [`Context`] can be made from that of cudarc 0.19, without `unsafe`.
//! - `cuda-driver-sys`: [`Context::from_raw`] takes the handles of that crate's 0.3.
//! - `criterion`: `timing::GpuTime`, which makes criterion 0.8 report the GPU's time.
//! - `legacy`: the module `legacy`, with the Event and Metric APIs of Volta and older GPUs.
//!
//! # What may change
//!
//! Enums gain variants and constants, so give each `match` a `_` arm. A record that is
//! [`Unknown`](activity::Unknown) may get a type of its own. The wording of errors and the
//! output of `Debug` are for people: match on an [`Error`]'s variant instead.

#![warn(missing_docs)]

#[macro_use]
mod ffi;
#[macro_use]
mod open_enum;

pub mod activity;
mod activity_api;
mod attached;
pub mod callback;
pub mod capture;
pub mod checkpoint;
mod context;
mod counter_access;
mod counter_support;
pub mod cubin;
mod detach;
mod device;
pub mod diagnosis;
mod dim3;
mod error;
mod faults;
mod functions;
mod handles;
mod ids;
mod in_use;
pub mod injection;
pub mod join;
mod launch_monitor;
#[cfg(feature = "legacy")]
pub mod legacy;
mod library;
pub mod metrics;
mod name;
pub mod nvtx;
mod older_graphs;
pub mod openacc;
#[doc(hidden)]
pub mod os;
mod other_tracer;
pub mod pc_sampling;
pub mod pm_sampling;
pub mod range_profiler;
pub mod sass_metrics;
mod settings;
mod spelling;
pub mod stacks;
mod timestamp;
pub mod timing;
pub mod user_defined;

pub use context::{Context, ContextHandle, StreamHandle};
pub use cupti_sys::{LoadError, MissingFunction, Origin, Version};
pub use device::{ComputeCapability, Device};
pub use dim3::Dim3;
pub use error::{CallError, Error, Result};
pub use functions::{Api, Functions};
pub use ids::{
    ContextId, CorrelationId, CubinCrc, DeviceId, EventId, GraphId, GraphNodeId, MarkerId,
    ModuleId, StreamId, ThreadId,
};
pub use library::{Library, driver_version};
pub use name::Name;
pub use timestamp::Timestamp;

/// The raw bindings, for what this crate does not wrap.
pub use cupti_sys as sys;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
