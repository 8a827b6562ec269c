//! The fields that can be chosen. CUPTI 13.3 has all of them.

use super::{Field, RecordKind};
use crate::activity::{CopyDirection, MemoryKind};
use crate::{ContextId, DeviceId, GraphId, GraphNodeId, Name, StreamId, Timestamp};

macro_rules! fields {
    ($kind:ident; $($(#[$doc:meta])* $name:ident: $type:ty = $id:ident;)*) => {
        use super::*;
        $(
            $(#[$doc])*
            pub const $name: Field<$type> = Field::new(RecordKind::$kind, cupti_sys::$id.0);
        )*
    };
}

macro_rules! api_fields {
    ($kind:ident) => {
        fields! {
            $kind;
            /// The function, as a program's source spells it.
            NAME: Name<'static> = API_FIELD_CBID;
            /// When the call began.
            START: Timestamp = API_FIELD_START;
            /// When the call returned.
            END: Timestamp = API_FIELD_END;
            /// The id that the call shares with the work that it started.
            CORRELATION_ID: u64 = API_FIELD_CORRELATION_ID;
            /// The calling process.
            PROCESS_ID: u32 = API_FIELD_PROCESS_ID;
            /// CUPTI's number for the calling thread.
            THREAD_ID: u64 = API_FIELD_THREAD_ID;
            /// The status that the call returned. Success is 0.
            RETURN_CODE: u32 = API_FIELD_RETURN_VALUE;
        }
    };
}

/// The fields of a kernel's record.
#[doc(alias = "CUpti_ActivityKernelFieldIds")]
pub mod kernel {
    fields! {
        Kernel;
        /// The kernel's name.
        NAME: Name<'static> = KERNEL_FIELD_NAME;
        /// When the work began on the GPU.
        START: Timestamp = KERNEL_FIELD_START;
        /// When the work ended on the GPU.
        END: Timestamp = KERNEL_FIELD_END;
        /// The id of the call that started the work.
        CORRELATION_ID: u64 = KERNEL_FIELD_CORRELATION_ID;
        /// The GPU that did the work.
        DEVICE_ID: DeviceId = KERNEL_FIELD_DEVICE_ID;
        /// The context of the work.
        CONTEXT_ID: ContextId = KERNEL_FIELD_CONTEXT_ID;
        /// The stream of the work.
        STREAM_ID: StreamId = KERNEL_FIELD_STREAM_ID;
        /// The graph that the work is part of, if any.
        GRAPH_ID: GraphId = KERNEL_FIELD_GRAPH_ID;
        /// The work's node in that graph.
        GRAPH_NODE_ID: GraphNodeId = KERNEL_FIELD_GRAPH_NODE_ID;
        /// The number of blocks along x.
        GRID_X: u32 = KERNEL_FIELD_GRID_X;
        /// The number of blocks along y.
        GRID_Y: u32 = KERNEL_FIELD_GRID_Y;
        /// The number of blocks along z.
        GRID_Z: u32 = KERNEL_FIELD_GRID_Z;
        /// The number of a block's threads along x.
        BLOCK_X: u32 = KERNEL_FIELD_BLOCK_X;
        /// The number of a block's threads along y.
        BLOCK_Y: u32 = KERNEL_FIELD_BLOCK_Y;
        /// The number of a block's threads along z.
        BLOCK_Z: u32 = KERNEL_FIELD_BLOCK_Z;
        /// The number of registers that each thread has.
        REGISTERS_PER_THREAD: u32 = KERNEL_FIELD_REGISTERS_PER_THREAD;
        /// The bytes of a block's shared memory that the kernel declares.
        STATIC_SHARED_BYTES: u32 = KERNEL_FIELD_STATIC_SHARED_MEMORY;
        /// The bytes of a block's shared memory that the launch adds.
        DYNAMIC_SHARED_BYTES: u32 = KERNEL_FIELD_DYNAMIC_SHARED_MEMORY;
        /// The bytes of local memory that each thread has.
        LOCAL_BYTES_PER_THREAD: u32 = KERNEL_FIELD_LOCAL_MEMORY_PER_THREAD;
    }
}

/// The fields of a copy's record.
#[doc(alias = "CUpti_ActivityMemcpyFieldIds")]
pub mod memcpy {
    fields! {
        Memcpy;
        /// The number of bytes copied.
        BYTES: u64 = MEMCPY_FIELD_BYTES;
        /// Which way the copy went.
        DIRECTION: CopyDirection = MEMCPY_FIELD_COPY_KIND;
        /// The kind of memory that was read.
        SOURCE_KIND: MemoryKind = MEMCPY_FIELD_SRC_KIND;
        /// The kind of memory that was written.
        DESTINATION_KIND: MemoryKind = MEMCPY_FIELD_DST_KIND;
        /// How many copies of a batch the record stands for.
        COPY_COUNT: u64 = MEMCPY_FIELD_COPY_COUNT;
        /// When the work began on the GPU.
        START: Timestamp = MEMCPY_FIELD_START;
        /// When the work ended on the GPU.
        END: Timestamp = MEMCPY_FIELD_END;
        /// The id of the call that started the work.
        CORRELATION_ID: u64 = MEMCPY_FIELD_CORRELATION_ID;
        /// The GPU that did the work.
        DEVICE_ID: DeviceId = MEMCPY_FIELD_DEVICE_ID;
        /// The context of the work.
        CONTEXT_ID: ContextId = MEMCPY_FIELD_CONTEXT_ID;
        /// The stream of the work.
        STREAM_ID: StreamId = MEMCPY_FIELD_STREAM_ID;
        /// The graph that the work is part of, if any.
        GRAPH_ID: GraphId = MEMCPY_FIELD_GRAPH_ID;
        /// The work's node in that graph.
        GRAPH_NODE_ID: GraphNodeId = MEMCPY_FIELD_GRAPH_NODE_ID;
    }
}

/// The fields of the record of a call to the driver. Choosing one traces every function.
#[doc(alias = "CUpti_ActivityApiFieldIds")]
pub mod driver_api {
    api_fields!(DriverApi);
}

/// The fields of the record of a call to the runtime. Choosing one traces every function.
pub mod runtime_api {
    api_fields!(RuntimeApi);
}
