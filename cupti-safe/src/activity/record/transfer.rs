//! Copy and memset records.

use cupti_sys::{CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC, CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC};

view! {
    /// One copy to, from or within a GPU.
    #[doc(alias = "CUpti_ActivityMemcpy")]
    pub struct Memcpy: CUpti_ActivityMemcpy7 + gpu_work {
        /// How much was copied.
        pub fn bytes(bytes) -> u64 { bytes }
        /// Which way it went.
        pub fn direction(copyKind) -> CopyDirection { CopyDirection(copyKind.into()) }
        /// The kind of memory that was read.
        pub fn source(srcKind) -> MemoryKind { MemoryKind(srcKind.into()) }
        /// The kind of memory that was written.
        pub fn destination(dstKind) -> MemoryKind { MemoryKind(dstKind.into()) }
        /// Whether an `Async` function started it. With pageable memory, the call
        /// may have blocked all the same.
        pub fn is_async(flags) -> bool { u32::from(flags) & CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC.0 != 0 }
    }
    since (12, 8) {
        /// How many copies of a batch this one record stands for.
        pub fn copy_count(copyCount) -> u64 { copyCount }
    }
    since (13, 0) {
        /// Whether it is part of a graph that the GPU launched itself.
        pub fn is_device_launched(isDeviceLaunched) -> bool { isDeviceLaunched != 0 }
    }
}

view! {
    /// One filling of memory with a value.
    #[doc(alias = "CUpti_ActivityMemset")]
    pub struct Memset: CUpti_ActivityMemset5 + gpu_work {
        /// How much was filled.
        pub fn bytes(bytes) -> u64 { bytes }
        /// What it was filled with.
        pub fn value(value) -> u32 { value }
        /// The kind of memory that was filled.
        pub fn destination(memoryKind) -> MemoryKind { MemoryKind(memoryKind.into()) }
        /// Whether an `Async` function started it.
        pub fn is_async(flags) -> bool { u32::from(flags) & CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC.0 != 0 }
    }
    since (13, 0) {
        /// Whether it is part of a graph that the GPU launched itself.
        pub fn is_device_launched(isDeviceLaunched) -> bool { isDeviceLaunched != 0 }
    }
}

open_enum! {
    /// Which way a copy went. An array is a CUDA array, as textures use.
    #[doc(alias = "CUpti_ActivityMemcpyKind")]
    pub struct CopyDirection {
        /// CUPTI could not tell.
        UNKNOWN = CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN => "unknown",
        /// From the host to a GPU.
        HOST_TO_DEVICE = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD => "host to device",
        /// From a GPU to the host.
        DEVICE_TO_HOST = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH => "device to host",
        /// Within one GPU.
        DEVICE_TO_DEVICE = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => "device to device",
        /// Within the host.
        HOST_TO_HOST = CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => "host to host",
        /// From one GPU to another.
        PEER_TO_PEER = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => "peer to peer",
        /// From the host to an array.
        HOST_TO_ARRAY = CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => "host to array",
        /// From an array to the host.
        ARRAY_TO_HOST = CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => "array to host",
        /// From one array to another.
        ARRAY_TO_ARRAY = CUPTI_ACTIVITY_MEMCPY_KIND_ATOA => "array to array",
        /// From an array to a GPU's plain memory.
        ARRAY_TO_DEVICE = CUPTI_ACTIVITY_MEMCPY_KIND_ATOD => "array to device",
        /// From a GPU's plain memory to an array.
        DEVICE_TO_ARRAY = CUPTI_ACTIVITY_MEMCPY_KIND_DTOA => "device to array",
    }
}

open_enum! {
    /// A kind of memory.
    #[doc(alias = "CUpti_ActivityMemoryKind")]
    pub struct MemoryKind {
        /// CUPTI could not tell.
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
