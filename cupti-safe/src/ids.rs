//! The numbers by which records refer to things.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$attribute:meta])* $name:ident($integer:ty);)*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub(crate) $integer);

        impl $name {
            /// Returns the number itself.
            pub const fn get(self) -> $integer {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A GPU, as CUDA numbers those that the process can see.
    DeviceId(u32);
    /// A CUDA context. [`Context::id`](crate::Context::id) gives a context's.
    ContextId(u32);
    /// A stream. [`Context::raw_stream_id`](crate::Context::raw_stream_id) gives
    /// a stream's, as does `Context::stream_id` with the `cudarc` feature.
    StreamId(u32);
    /// One API call. The GPU work that the call started has the same id.
    CorrelationId(u32);
    /// A CUDA graph.
    GraphId(u32);
    /// A node of a CUDA graph.
    GraphNodeId(u64);
    /// A CUDA event.
    EventId(u32);
    /// A loaded module, which holds kernels.
    ModuleId(u32);
    /// A cubin, by CUPTI's checksum of it. The checksum is the same in every run.
    CubinCrc(u64);
    /// An NVTX mark or range. A range's start, end and data have the same id.
    MarkerId(u32);
    /// A [`Domain`](crate::nvtx::Domain), as callbacks see it.
    DomainId(u64);
    /// A [`DetachedRange`](crate::nvtx::DetachedRange), as callbacks see it.
    RangeId(u64);
    /// A thread of the host: the low 32 bits of its `pthread_t`, or
    /// [the system's number](crate::Library::use_system_thread_ids) for it.
    ThreadId(u32);
}

/// Returns `None` for an id that a record lacks. CUPTI then writes all zeroes or all ones,
/// depending on the field and the release.
pub(crate) fn if_known(id: u32) -> Option<u32> {
    (id != 0 && id != u32::MAX).then_some(id)
}
