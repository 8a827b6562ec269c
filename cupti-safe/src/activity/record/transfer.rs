//! Copy and memset records.

use cupti_sys::{CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC, CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC};

use crate::{DeviceId, GraphNodeId};

view! {
    /// One copy to, from or within a GPU.
    #[doc(alias = "CUpti_ActivityMemcpy")]
    pub struct Memcpy: CUpti_ActivityMemcpy7 + gpu_work {
        /// Returns how much was copied.
        pub fn bytes(bytes) -> u64 { bytes }
        /// Returns which way the copy went.
        pub fn direction(copyKind) -> CopyDirection { CopyDirection(copyKind.into()) }
        /// Returns the kind of memory that was read.
        pub fn source_kind(srcKind) -> MemoryKind { MemoryKind(srcKind.into()) }
        /// Returns the kind of memory that was written.
        pub fn destination_kind(dstKind) -> MemoryKind { MemoryKind(dstKind.into()) }
        /// Returns whether an `Async` function started the copy. With pageable memory, the call may
        /// have blocked all the same.
        pub fn is_async(flags) -> bool { u32::from(flags) & CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC.0 != 0 }
        /// Returns the node of the graph that the copy ran as, if any.
        pub fn graph_node_id(graphNodeId) -> Option<GraphNodeId> {
            (graphNodeId != 0).then_some(GraphNodeId(graphNodeId))
        }
    }
    since (12, 8) {
        /// Returns how many copies of a batch this one record stands for.
        pub fn copy_count(copyCount) -> Option<u64> { Some(copyCount) }
    }
    since (13, 0) {
        /// Returns whether the copy is part of a graph that the GPU launched itself.
        pub fn is_device_launched(isDeviceLaunched) -> Option<bool> { Some(isDeviceLaunched != 0) }
    }
}

view! {
    /// One filling of memory with a value.
    #[doc(alias = "CUpti_ActivityMemset")]
    pub struct Memset: CUpti_ActivityMemset5 + gpu_work {
        /// Returns how much was filled.
        pub fn bytes(bytes) -> u64 { bytes }
        /// Returns what the memory was filled with.
        pub fn value(value) -> u32 { value }
        /// Returns the kind of memory that was filled.
        pub fn memory_kind(memoryKind) -> MemoryKind { MemoryKind(memoryKind.into()) }
        /// Returns whether an `Async` function started the memset.
        pub fn is_async(flags) -> bool { u32::from(flags) & CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC.0 != 0 }
        /// Returns the node of the graph that the memset ran as, if any.
        pub fn graph_node_id(graphNodeId) -> Option<GraphNodeId> {
            (graphNodeId != 0).then_some(GraphNodeId(graphNodeId))
        }
    }
    since (13, 0) {
        /// Returns whether the memset is part of a graph that the GPU launched itself.
        pub fn is_device_launched(isDeviceLaunched) -> Option<bool> { Some(isDeviceLaunched != 0) }
    }
}

view! {
    /// One copy from one GPU to another, which has peer access to it.
    #[doc(alias = "CUpti_ActivityMemcpyPtoP")]
    pub struct PeerCopy: CUpti_ActivityMemcpyPtoP5 + gpu_work {
        /// Returns how much was copied.
        pub fn bytes(bytes) -> u64 { bytes }
        /// Returns the GPU that was read.
        pub fn source_device_id(srcDeviceId) -> DeviceId { DeviceId(srcDeviceId) }
        /// Returns the GPU that was written.
        pub fn destination_device_id(dstDeviceId) -> DeviceId { DeviceId(dstDeviceId) }
        /// Returns the node of the graph that the copy ran as, if any.
        pub fn graph_node_id(graphNodeId) -> Option<GraphNodeId> {
            (graphNodeId != 0).then_some(GraphNodeId(graphNodeId))
        }
    }
}

view! {
    /// One batch of work for a GPU's decompression engine, which Blackwell has.
    #[doc(alias = "CUpti_ActivityMemDecompress")]
    pub struct Decompression: CUpti_ActivityMemDecompress + on_stream {
        /// Returns how many buffers were decompressed.
        pub fn operation_count(numberOfOperations) -> u32 { numberOfOperations }
        /// Returns how much compressed data was read.
        pub fn source_bytes(sourceBytes) -> u64 { sourceBytes }
    }
}

open_enum! {
    /// Which way a copy went. An array is a CUDA array, as textures use.
    #[doc(alias = "CUpti_ActivityMemcpyKind")]
    pub struct CopyDirection {
        UNKNOWN = CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN => "unknown",
        HOST_TO_DEVICE = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD => "host to device",
        DEVICE_TO_HOST = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH => "device to host",
        DEVICE_TO_DEVICE = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => "device to device",
        HOST_TO_HOST = CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => "host to host",
        PEER_TO_PEER = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => "peer to peer",
        HOST_TO_ARRAY = CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => "host to array",
        ARRAY_TO_HOST = CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => "array to host",
        ARRAY_TO_ARRAY = CUPTI_ACTIVITY_MEMCPY_KIND_ATOA => "array to array",
        ARRAY_TO_DEVICE = CUPTI_ACTIVITY_MEMCPY_KIND_ATOD => "array to device",
        DEVICE_TO_ARRAY = CUPTI_ACTIVITY_MEMCPY_KIND_DTOA => "device to array",
    }
}

open_enum! {
    /// A kind of memory.
    #[doc(alias = "CUpti_ActivityMemoryKind")]
    pub struct MemoryKind {
        UNKNOWN = CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN => "unknown",
        /// Ordinary host memory, which the driver has to copy through a buffer of its own.
        PAGEABLE = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE => "pageable",
        /// Page-locked host memory, which the GPU can reach directly.
        PINNED = CUPTI_ACTIVITY_MEMORY_KIND_PINNED => "pinned",
        /// A GPU's memory.
        DEVICE = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE => "device",
        /// A CUDA array.
        ARRAY = CUPTI_ACTIVITY_MEMORY_KIND_ARRAY => "array",
        /// Unified memory, which moves to where it is used.
        MANAGED = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED => "managed",
        /// A `__device__` variable.
        DEVICE_STATIC = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC => "static device",
        /// A `__managed__` variable.
        MANAGED_STATIC = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => "static managed",
    }
}
