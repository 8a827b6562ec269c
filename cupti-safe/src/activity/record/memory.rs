//! Records of allocations and of memory pools.

use cupti_sys::{CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED, CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL};

use super::MemoryKind;
use crate::ids::if_known;
use crate::{ContextId, CorrelationId, DeviceId, Name, StreamId, Timestamp};

view! {
    /// Memory was allocated, or was freed.
    #[doc(alias = "CUpti_ActivityMemory4")]
    pub struct MemoryOperation: CUpti_ActivityMemory4 + instant {
        /// Returns whether the memory was allocated or freed.
        pub fn action(memoryOperationType) -> MemoryAction { MemoryAction(memoryOperationType) }
        /// Returns the kind of memory.
        pub fn memory_kind(memoryKind) -> MemoryKind { MemoryKind(memoryKind) }
        /// Returns where the memory starts.
        pub fn address(address) -> u64 { address }
        /// Returns the size of the allocation.
        pub fn bytes(bytes) -> u64 { bytes }
        /// Returns the variable's name, for a `__device__` variable.
        pub fn name(name) -> Option<Name<'a>> { name.if_any() }
        /// Returns the GPU that the memory is on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the context that the memory belongs to, if any.
        pub fn context_id(contextId) -> Option<ContextId> { if_known(contextId).map(ContextId) }
        /// Returns the stream, if the memory was allocated or freed in stream order.
        pub fn stream_id(streamId) -> Option<StreamId> { if_known(streamId).map(StreamId) }
        /// Returns the API call that allocated or freed the memory.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
        /// Returns the [`MemoryPool::address`] of the pool that the memory is from, if any.
        pub fn pool_address(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, address, ..] = memoryPoolConfig;
            (type_and_padding as u32 != 0).then_some(address)
        }
        /// Returns how much memory the memory's pool holds, in use or not, or `None` for another
        /// process's pool.
        pub fn pool_bytes(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, _, _, bytes, ..] = memoryPoolConfig;
            (type_and_padding as u32 == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL.0).then_some(bytes)
        }
        /// Returns how much of that pool is allocated. A free's record still counts what it frees.
        pub fn pool_used_bytes(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, _, _, _, bytes] = memoryPoolConfig;
            (type_and_padding as u32 == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL.0).then_some(bytes)
        }
        /// Returns how much the memory's pool keeps when it gives memory back.
        pub fn pool_release_threshold_bytes(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, _, bytes, ..] = memoryPoolConfig;
            (type_and_padding as u32 == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL.0).then_some(bytes)
        }
    }
    since (12, 6) {
        /// Returns the file of the library or program that allocated the memory. Returns `None` for
        /// a free, and without
        /// [`Setting::AllocatingLibrary`](crate::activity::Setting::AllocatingLibrary). For a call
        /// to the driver API, CUPTI 12 may name the driver itself. For memory from a pool, CUPTI
        /// 13.0 and earlier may give none, or that of an earlier allocation.
        pub fn library(source) -> Option<Name<'a>> { source.if_any() }
    }
}

open_enum! {
    /// What a [`MemoryOperation`] did.
    #[doc(alias = "CUpti_ActivityMemoryOperationType")]
    pub struct MemoryAction {
        ALLOCATE = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => "allocate",
        FREE = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => "free",
    }
}

view! {
    /// An allocation's whole life, in one record that comes when it is over.
    #[doc(alias = "CUpti_ActivityMemory")]
    pub struct MemoryLifetime: CUpti_ActivityMemory {
        /// Returns the kind of memory.
        pub fn memory_kind(memoryKind) -> MemoryKind { MemoryKind(memoryKind) }
        /// Returns where the memory starts.
        pub fn address(address) -> u64 { address }
        /// Returns the size of the allocation.
        pub fn bytes(bytes) -> u64 { bytes }
        /// Returns the variable's name, for a `__device__` variable.
        pub fn name(name) -> Option<Name<'a>> { name.if_any() }
        /// Returns the GPU that the memory is on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the context that the memory belongs to, if any.
        pub fn context_id(contextId) -> Option<ContextId> { if_known(contextId).map(ContextId) }
        /// Returns when the memory was allocated.
        pub fn start(start) -> Option<Timestamp> { Timestamp::if_known(start) }
        /// Returns when the memory was freed, or `None` if the program never freed it.
        pub fn end(end) -> Option<Timestamp> { Timestamp::if_known(end) }
    }
}

view! {
    /// A pool for stream-ordered allocation was created, trimmed or destroyed.
    #[doc(alias = "CUpti_ActivityMemoryPool")]
    pub struct MemoryPool: CUpti_ActivityMemoryPool3 + instant {
        /// Returns whether the pool was created, trimmed or destroyed.
        pub fn action(memoryPoolOperationType) -> PoolAction { PoolAction(memoryPoolOperationType) }
        /// Returns the address that identifies the pool.
        pub fn address(address) -> u64 { address }
        /// Returns how much memory the pool holds.
        pub fn bytes(size) -> u64 { size }
        /// Returns how much of the pool is allocated.
        pub fn used_bytes(utilizedSize) -> u64 { utilizedSize }
        /// Returns how much the pool keeps when a stream synchronizes.
        pub fn release_threshold_bytes(releaseThreshold) -> u64 { releaseThreshold }
        /// Returns whether the pool is another process's.
        pub fn is_imported(memoryPoolType) -> bool {
            memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED.0
        }
        /// Returns the GPU that the pool is on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the API call that changed the pool.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
    }
    since (13, 0) {
        /// Returns whether the pool holds unified memory.
        pub fn is_managed(isManagedPool) -> Option<bool> { Some(isManagedPool != 0) }
    }
}

open_enum! {
    /// What happened to a [`MemoryPool`].
    #[doc(alias = "CUpti_ActivityMemoryPoolOperationType")]
    pub struct PoolAction {
        CREATE = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED => "create",
        TRIM = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED => "trim",
        DESTROY = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED => "destroy",
    }
}
