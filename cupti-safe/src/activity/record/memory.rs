//! Records of allocations and of memory pools.

use cupti_sys::{CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED, CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL};

use super::MemoryKind;
use crate::ids::if_known;
use crate::{ContextId, CorrelationId, DeviceId, Name, StreamId, Timestamp};

view! {
    /// Memory was allocated, or was freed.
    #[doc(alias = "CUpti_ActivityMemory4")]
    pub struct MemoryOperation: CUpti_ActivityMemory4 + instant {
        /// Which of the two.
        pub fn action(memoryOperationType) -> MemoryAction { MemoryAction(memoryOperationType) }
        /// The kind of memory.
        pub fn memory_kind(memoryKind) -> MemoryKind { MemoryKind(memoryKind) }
        /// Where it starts.
        pub fn address(address) -> u64 { address }
        /// How much it is.
        pub fn bytes(bytes) -> u64 { bytes }
        /// The variable's name, for a `__device__` variable.
        pub fn name(name) -> Option<Name<'a>> { name.if_any() }
        /// The GPU that it is on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// The context that it belongs to, if any.
        pub fn context_id(contextId) -> Option<ContextId> { if_known(contextId).map(ContextId) }
        /// The stream, if it was allocated or freed in stream order.
        pub fn stream_id(streamId) -> Option<StreamId> { if_known(streamId).map(StreamId) }
        /// The API call that did it.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
        /// The [`MemoryPool::address`] of the pool that it is from, if any.
        pub fn pool_address(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, address, ..] = memoryPoolConfig;
            (type_and_padding as u32 != 0).then_some(address)
        }
        /// How much memory that pool holds, in use or not. `None` for another process's pool.
        pub fn pool_bytes(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, _, _, bytes, ..] = memoryPoolConfig;
            (type_and_padding as u32 == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL.0).then_some(bytes)
        }
        /// How much of that is allocated. A free's record still counts what it frees.
        pub fn pool_used_bytes(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, _, _, _, bytes] = memoryPoolConfig;
            (type_and_padding as u32 == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL.0).then_some(bytes)
        }
        /// How much that pool keeps when it gives memory back.
        pub fn pool_release_threshold_bytes(memoryPoolConfig) -> Option<u64> {
            let [type_and_padding, _, bytes, ..] = memoryPoolConfig;
            (type_and_padding as u32 == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL.0).then_some(bytes)
        }
        /// The file of the library or program that allocated it. `None` for a free, and without
        /// [`Setting::AllocatingLibrary`](crate::activity::Setting::AllocatingLibrary).
        /// For a call to the driver API, CUPTI 12 may name the driver itself. For memory from
        /// a pool, CUPTI 13.0 and earlier may give none, or that of an earlier allocation.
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
        /// The kind of memory.
        pub fn memory_kind(memoryKind) -> MemoryKind { MemoryKind(memoryKind) }
        /// Where it starts.
        pub fn address(address) -> u64 { address }
        /// How much it is.
        pub fn bytes(bytes) -> u64 { bytes }
        /// The variable's name, for a `__device__` variable.
        pub fn name(name) -> Option<Name<'a>> { name.if_any() }
        /// The GPU that it is on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// The context that it belongs to, if any.
        pub fn context_id(contextId) -> Option<ContextId> { if_known(contextId).map(ContextId) }
        /// When it was allocated.
        pub fn start(start) -> Option<Timestamp> { Timestamp::if_known(start) }
        /// When it was freed. `None` if the program never freed it.
        pub fn end(end) -> Option<Timestamp> { Timestamp::if_known(end) }
    }
}

view! {
    /// A pool for stream-ordered allocation was created, trimmed or destroyed.
    #[doc(alias = "CUpti_ActivityMemoryPool")]
    pub struct MemoryPool: CUpti_ActivityMemoryPool3 + instant {
        /// Which of the three.
        pub fn action(memoryPoolOperationType) -> PoolAction { PoolAction(memoryPoolOperationType) }
        /// What identifies the pool.
        pub fn address(address) -> u64 { address }
        /// How much memory it holds.
        pub fn bytes(size) -> u64 { size }
        /// How much of that is allocated.
        pub fn used_bytes(utilizedSize) -> u64 { utilizedSize }
        /// How much it keeps when a stream synchronizes.
        pub fn release_threshold_bytes(releaseThreshold) -> u64 { releaseThreshold }
        /// Whether it is another process's.
        pub fn is_imported(memoryPoolType) -> bool {
            memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED.0
        }
        /// The GPU that it is on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// The API call that did it.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
    }
    since (13, 0) {
        /// Whether it holds unified memory.
        pub fn is_managed(isManagedPool) -> bool { isManagedPool != 0 }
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
