//! Records that describe GPUs, contexts, streams and functions.

use crate::ids::if_known;
use crate::{
    ComputeCapability, ContextId, CorrelationId, DeviceId, Dim3, ModuleId, Name, StreamId,
};

view! {
    /// A GPU and its limits.
    #[doc(alias = "CUpti_ActivityDevice")]
    pub struct DeviceInfo: CUpti_ActivityDevice6 {
        /// How other records refer to it.
        pub fn id(id) -> DeviceId { DeviceId(id) }
        /// The product's name.
        pub fn name(name) -> Name<'a> { name }
        /// What identifies it on any machine.
        pub fn uuid(uuid) -> [u8; 16] { uuid }
        /// The generation of its instruction set.
        pub fn compute_capability(computeCapabilityMajor, computeCapabilityMinor) -> ComputeCapability {
            ComputeCapability::new(computeCapabilityMajor, computeCapabilityMinor)
        }
        /// How many streaming multiprocessors (SMs) it has.
        pub fn multiprocessor_count(numMultiprocessors) -> u32 { numMultiprocessors }
        /// How many copies it can run beside kernels.
        pub fn copy_engine_count(numMemcpyEngines) -> u32 { numMemcpyEngines }
        /// The SMs' clock.
        pub fn clock_khz(coreClockRate) -> u32 { coreClockRate }
        /// How much memory it has.
        pub fn memory_bytes(globalMemorySize) -> u64 { globalMemorySize }
        /// That memory's peak bandwidth.
        pub fn memory_bytes_per_second(globalMemoryBandwidth) -> u64 {
            globalMemoryBandwidth.saturating_mul(1000)
        }
        /// The size of its L2 cache.
        pub fn l2_cache_bytes(l2CacheSize) -> u32 { l2CacheSize }
        /// The most warps that an SM holds.
        pub fn max_warps_per_multiprocessor(maxWarpsPerMultiprocessor) -> u32 { maxWarpsPerMultiprocessor }
        /// The most blocks that an SM holds.
        pub fn max_blocks_per_multiprocessor(maxBlocksPerMultiprocessor) -> u32 { maxBlocksPerMultiprocessor }
        /// The registers that an SM has.
        pub fn registers_per_multiprocessor(maxRegistersPerMultiprocessor) -> u32 { maxRegistersPerMultiprocessor }
        /// The shared memory that an SM has.
        pub fn shared_bytes_per_multiprocessor(maxSharedMemoryPerMultiprocessor) -> u32 {
            maxSharedMemoryPerMultiprocessor
        }
        /// The most threads in a block.
        pub fn max_threads_per_block(maxThreadsPerBlock) -> u32 { maxThreadsPerBlock }
        /// The largest grid.
        pub fn max_grid(maxGridDimX, maxGridDimY, maxGridDimZ) -> Dim3 {
            Dim3::new(maxGridDimX, maxGridDimY, maxGridDimZ)
        }
        /// Whether `CUDA_VISIBLE_DEVICES` lets this process use it.
        pub fn is_visible(isCudaVisible) -> bool { isCudaVisible != 0 }
        /// Whether it is split into MIG instances.
        pub fn is_mig_enabled(isMigEnabled) -> bool { isMigEnabled != 0 }
    }
    since (13, 2) {
        /// How many pairs of SMs it has.
        pub fn tpc_count(numTpcs) -> u32 { numTpcs }
    }
}

view! {
    /// A context.
    #[doc(alias = "CUpti_ActivityContext")]
    pub struct ContextInfo: CUpti_ActivityContext4 {
        /// How other records refer to it.
        pub fn id(contextId) -> ContextId { ContextId(contextId) }
        /// Its GPU.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Its default stream.
        pub fn default_stream_id(nullStreamId) -> StreamId { StreamId(nullStreamId.into()) }
        /// For a green context, the context that it is a part of.
        pub fn parent_id(parentContextId) -> Option<ContextId> { if_known(parentContextId).map(ContextId) }
        /// For a green context, how many SMs it has.
        pub fn multiprocessor_count(isGreenContext, numMultiprocessors) -> Option<u32> {
            (isGreenContext != 0).then_some(numMultiprocessors.into())
        }
    }
}

view! {
    /// A green context: one that has only some of a GPU's SMs.
    #[doc(alias = "CUpti_ActivityGreenContext")]
    pub struct GreenContextInfo: CUpti_ActivityGreenContext3 {
        /// How other records refer to it.
        pub fn id(contextId) -> ContextId { ContextId(contextId) }
        /// The context that it is a part of.
        pub fn parent_id(parentContextId) -> ContextId { ContextId(parentContextId) }
        /// Its GPU.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// How many SMs it has.
        pub fn multiprocessor_count(numMultiprocessors) -> u32 { numMultiprocessors.into() }
        /// How many pairs of SMs it has.
        pub fn tpc_count(numTpcs) -> u32 { numTpcs }
    }
}

view! {
    /// A stream.
    #[doc(alias = "CUpti_ActivityStream")]
    pub struct StreamInfo: CUpti_ActivityStream {
        /// How other records refer to it.
        pub fn id(streamId) -> StreamId { StreamId(streamId) }
        /// Its context.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
        /// Its priority. Lower numbers go first.
        pub fn priority(priority) -> i32 { priority as i32 }
        /// How it stands to the default stream.
        pub fn mode(flag) -> StreamMode { StreamMode(flag) }
        /// The API call that created it, if that was during the trace.
        pub fn correlation_id(correlationId) -> Option<CorrelationId> {
            if_known(correlationId).map(CorrelationId)
        }
    }
}

open_enum! {
    /// How a stream stands to its context's default stream.
    #[doc(alias = "CUpti_ActivityStreamFlag")]
    pub struct StreamMode {
        UNKNOWN = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_UNKNOWN => "unknown",
        /// It and the default stream wait for each other.
        BLOCKING = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT => "blocking",
        /// They do not.
        NON_BLOCKING = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING => "non-blocking",
        /// It is the default stream.
        DEFAULT = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL => "default",
    }
}

view! {
    /// A kernel or device function in a module.
    #[doc(alias = "CUpti_ActivityFunction")]
    pub struct FunctionInfo: CUpti_ActivityFunction {
        /// Its name.
        pub fn name(name) -> Name<'a> { name }
        /// Its module.
        pub fn module_id(moduleId) -> ModuleId { ModuleId(moduleId) }
        /// Its place in the module's symbol table.
        pub fn symbol_index(functionIndex) -> u32 { functionIndex }
        /// The context that has the module.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
    }
}
