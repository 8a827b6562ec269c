//! The tool's side of NVTX: the marks, ranges and names of the program that a tool is injected into.
//!
//! Most tools need nothing from this module. Trace [`Kind::Marker`], and the program's marks and
//! ranges arrive as records, whichever of NVTX's functions made them:
//!
//! | The program | The trace has |
//! | --- | --- |
//! | pushes, pops, starts or ends a range, or makes a mark | a `Marker` |
//! | names one with a registered string, or with a field of a payload | that text as the marker's name |
//! | gives one a colour, a category, a number or a structured payload | a `MarkerData`, under [`Kind::MarkerData`] |
//! | names a thread or a stream | an `ObjectName`, under [`Kind::ObjectName`] |
//! | has opened a range before CUDA or the trace started | that range's start, with its true time |
//!
//! A marker reaches the trace's handler no later than the calls that were made after it. A forked
//! child starts with no ranges open. A message is cut at 4 KiB.
//!
//! These records do not come from CUPTI. A program may use NVTX, fork, and only then start CUDA, and
//! a child hangs in a CUPTI that its parent has started. CUPTI also ignores `nvtxRangePopPayload`,
//! with which NCCL ends its ranges.
//!
//! Each NVTX call takes a lock that all threads share. A tool that cannot afford that implements
//! [`Handler`] instead.
//!
//! [`Kind::Marker`]: crate::activity::Kind::Marker
//! [`Kind::MarkerData`]: crate::activity::Kind::MarkerData
//! [`Kind::ObjectName`]: crate::activity::Kind::ObjectName

mod annotation;
pub(super) mod extension;
mod handler;
pub(crate) mod markers;
mod message;
mod schemas;
mod strings;
pub(super) mod tables;

pub use annotation::Annotation;
pub use handler::Handler;
pub use markers::Markers;
pub use message::Message;
pub use strings::{DEFAULT_DOMAIN, Handle, find_handle, register, text_of};
