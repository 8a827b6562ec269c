//! The numbers by which records refer to things.

use std::fmt;

macro_rules! ids {
    ($($(#[$attribute:meta])* $name:ident($integer:ty);)*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) $integer);

        impl $name {
            /// The number itself.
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
    /// A thread of the host: the low 32 bits of its `pthread_t`.
    ThreadId(u32);
}
