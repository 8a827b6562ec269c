//! Typed views of CUPTI's records.
//!
//! To add a kind, describe its accessors with `view!`, and give it a line in
//! `records!` below and a [`Kind`](super::Kind). The layout test, `Debug`,
//! [`OwnedRecord`] and the record's form in a capture follow from those.

#[macro_use]
mod view;

mod api_call;
mod builder;
mod common;
mod directive;
mod field;
mod from_nvtx;
mod graph;
mod hardware;
mod kernel;
#[cfg(test)]
mod layout_test;
mod link;
mod marker;
mod memory;
mod overhead;
mod owned;
mod owned_strings;
mod raw;
mod resource;
mod saved;
mod synchronization;
mod transfer;
mod unified_memory;

use std::fmt;

use field::{Field, MAX_STRINGS};

pub use api_call::*;
pub use builder::RecordBuilder;
pub use directive::*;
pub(crate) use from_nvtx::{NvtxData, NvtxMarker};
pub use graph::*;
pub use hardware::*;
pub use kernel::*;
pub use link::{NvLink, Pcie};
pub use marker::*;
pub use memory::*;
pub use overhead::*;
pub use owned::OwnedRecord;
pub(super) use owned_strings::OwnedStrings;
pub(super) use raw::RawRecord;
pub use resource::*;
pub use synchronization::*;
pub use transfer::*;
pub use unified_memory::*;

macro_rules! records {
    ($($(#[$doc:meta])* $view:ident = $($kind:ident)|+,)*) => {
        /// One thing that happened, borrowed from the buffer that CUPTI wrote it
        /// to. [`OwnedRecord::from`] makes a copy to keep.
        #[derive(Clone, Copy, Debug)]
        #[doc(alias = "CUpti_Activity")]
        #[non_exhaustive]
        pub enum Record<'a> {
            $($(#[$doc])* $view($view<'a>),)*
            /// A kind that has no type here.
            Unknown(Unknown<'a>),
        }

        impl<'a> Record<'a> {
            /// The C struct behind each view, and the fields that it reads.
            #[cfg(test)]
            const LAYOUTS: &'static [(&'static str, &'static [Field])] =
                &[$(($view::LAYOUT, $view::FIELDS)),*];

            /// Each kind that has a view: its C name, its number, and the fields that are read.
            const KINDS: &'static [(&'static str, cupti_sys::CUpti_ActivityKind, &'static [Field])] =
                &[$($((stringify!($kind), cupti_sys::$kind, $view::FIELDS),)+)*];

            // Once inlined, this function is reduced to the kinds that the caller looks at.
            #[inline(always)]
            pub(super) fn decode(raw: RawRecord<'a>) -> Self {
                let typed = match raw.kind() {
                    // SAFETY: these are the kinds that have the view's layout.
                    $($(cupti_sys::$kind)|+ => unsafe { $view::new(raw) }.map(Self::$view),)*
                    _ => None,
                };
                typed.unwrap_or(Self::Unknown(Unknown(raw)))
            }

            fn raw(self) -> RawRecord<'a> {
                match self {
                    $(Self::$view(view) => view.0,)*
                    Self::Unknown(unknown) => unknown.0,
                }
            }

            /// Returns where this record has its strings. An older release's may lack some.
            #[inline(always)]
            fn string_offsets(self) -> [Option<usize>; MAX_STRINGS] {
                match self {
                    $(Self::$view(view) => $view::STRINGS.map(|field| view.0.offset_of(&field?)),)*
                    Self::Unknown(_) => [None; MAX_STRINGS],
                }
            }
        }

        common::accessors!($($view)*);
    };
}

records! {
    /// A kernel ran.
    Kernel = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | CUPTI_ACTIVITY_KIND_KERNEL,
    /// Memory was copied.
    Memcpy = CUPTI_ACTIVITY_KIND_MEMCPY,
    /// Memory was filled.
    Memset = CUPTI_ACTIVITY_KIND_MEMSET,
    /// Memory was copied between GPUs.
    PeerCopy = CUPTI_ACTIVITY_KIND_MEMCPY2,
    /// Memory was decompressed.
    Decompression = CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS,
    /// A graph ran.
    Graph = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
    /// A graph ran that a kernel had launched.
    DeviceGraph = CUPTI_ACTIVITY_KIND_DEVICE_GRAPH_TRACE,
    /// A graph called the host.
    GraphHostNode = CUPTI_ACTIVITY_KIND_GRAPH_HOST_NODE,
    /// A stream called the host.
    HostFunction = CUPTI_ACTIVITY_KIND_HOST_LAUNCH,

    /// The host called CUDA.
    ApiCall = CUPTI_ACTIVITY_KIND_DRIVER | CUPTI_ACTIVITY_KIND_RUNTIME,
    /// The driver launched a kernel of its own.
    InternalLaunch = CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API,
    /// A call was made under an id of yours.
    ExternalCorrelation = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
    /// Something waited.
    Synchronization = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
    /// An event was recorded.
    CudaEvent = CUPTI_ACTIVITY_KIND_CUDA_EVENT,
    /// The driver or CUPTI took time.
    Overhead = CUPTI_ACTIVITY_KIND_OVERHEAD,
    /// The driver compiled a module.
    Jit = CUPTI_ACTIVITY_KIND_JIT,

    /// Memory was allocated or freed.
    MemoryOperation = CUPTI_ACTIVITY_KIND_MEMORY2,
    /// An allocation's life ended.
    MemoryLifetime = CUPTI_ACTIVITY_KIND_MEMORY,
    /// A memory pool changed.
    MemoryPool = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
    /// Unified memory faulted or moved.
    UnifiedMemory = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,

    /// An NVTX mark, or one end of a range.
    Marker = CUPTI_ACTIVITY_KIND_MARKER,
    /// A marker's colour, category and payload.
    MarkerData = CUPTI_ACTIVITY_KIND_MARKER_DATA,
    /// Something was named through NVTX.
    ObjectName = CUPTI_ACTIVITY_KIND_NAME,
    /// OpenACC handled data.
    OpenAccData = CUPTI_ACTIVITY_KIND_OPENACC_DATA,
    /// OpenACC launched a kernel.
    OpenAccLaunch = CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH,
    /// OpenACC did something else.
    OpenAccOther = CUPTI_ACTIVITY_KIND_OPENACC_OTHER,
    /// OpenMP did something.
    OpenMp = CUPTI_ACTIVITY_KIND_OPENMP,

    /// The record describes a GPU.
    DeviceInfo = CUPTI_ACTIVITY_KIND_DEVICE,
    /// The record describes a context.
    ContextInfo = CUPTI_ACTIVITY_KIND_CONTEXT,
    /// The record describes a green context.
    GreenContextInfo = CUPTI_ACTIVITY_KIND_GREEN_CONTEXT,
    /// The record describes a stream.
    StreamInfo = CUPTI_ACTIVITY_KIND_STREAM,
    /// The record describes a function on the GPU.
    FunctionInfo = CUPTI_ACTIVITY_KIND_FUNCTION,
    /// The record describes an NVLink connection.
    NvLink = CUPTI_ACTIVITY_KIND_NVLINK,
    /// The record describes a device on the PCI Express bus.
    Pcie = CUPTI_ACTIVITY_KIND_PCIE,

    /// A GPU's sensors were read.
    Environment = CUPTI_ACTIVITY_KIND_ENVIRONMENT,
    /// A block was set aside or resumed.
    Preemption = CUPTI_ACTIVITY_KIND_PREEMPTION,
    /// A GPU changed contexts.
    ContextSwitch = CUPTI_ACTIVITY_KIND_COMPUTE_ENGINE_CTX_SWITCH,
    /// A channel's keys were changed.
    KeyRotation = CUPTI_ACTIVITY_KIND_CONFIDENTIAL_COMPUTE_ROTATION,
}

impl<'a> Record<'a> {
    /// Returns the release of CUPTI whose layout the record has.
    pub fn cupti_version(&self) -> crate::Version {
        self.raw().version()
    }

    /// Returns the record's C struct, for a field that no method reads. A record that was made up or
    /// loaded ends with the last field that a method reads, and its other fields are zero.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.raw().bytes()
    }
}

/// A record that has no type here, or that is too short for its type.
#[derive(Clone, Copy)]
pub struct Unknown<'a>(RawRecord<'a>);

impl<'a> Unknown<'a> {
    /// Returns the record's `CUpti_ActivityKind`, as a number.
    pub fn raw_kind(&self) -> u32 {
        self.0.kind().0
    }

    /// Returns the whole record, to be read with a struct from [`sys`](crate::sys). Any pointers in
    /// it are CUPTI's, and may no longer be valid.
    pub fn bytes(&self) -> &'a [u8] {
        self.0.bytes()
    }
}

impl fmt::Debug for Unknown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Unknown"))
            .field("raw_kind", &self.raw_kind())
            .field("len", &self.bytes().len())
            .finish()
    }
}
