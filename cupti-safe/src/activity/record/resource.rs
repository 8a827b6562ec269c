//! Records that describe GPUs, contexts, streams and functions.

use crate::ids::if_known;
use crate::{
    ComputeCapability, ContextId, CorrelationId, DeviceId, Dim3, ModuleId, Name, StreamId,
};

view! {
    /// A GPU and its limits.
    #[doc(alias = "CUpti_ActivityDevice")]
    pub struct DeviceInfo: CUpti_ActivityDevice6 {
        /// Returns the id by which other records refer to the GPU.
        pub fn id(id) -> DeviceId { DeviceId(id) }
        /// Returns the product's name.
        pub fn name(name) -> Name<'a> { name }
        /// Returns the id that identifies the GPU on any machine.
        pub fn uuid(uuid) -> [u8; 16] { uuid }
        /// Returns the generation of the GPU's instruction set.
        pub fn compute_capability(computeCapabilityMajor, computeCapabilityMinor) -> ComputeCapability {
            ComputeCapability::new(computeCapabilityMajor, computeCapabilityMinor)
        }
        /// Returns how many streaming multiprocessors (SMs) the GPU has.
        pub fn multiprocessor_count(numMultiprocessors) -> u32 { numMultiprocessors }
        /// Returns how many copies the GPU can run beside kernels.
        pub fn copy_engine_count(numMemcpyEngines) -> u32 { numMemcpyEngines }
        /// Returns the SMs' clock.
        pub fn clock_khz(coreClockRate) -> u32 { coreClockRate }
        /// Returns how much memory the GPU has.
        pub fn memory_bytes(globalMemorySize) -> u64 { globalMemorySize }
        /// Returns the peak bandwidth of the GPU's memory.
        pub fn memory_bytes_per_second(globalMemoryBandwidth) -> u64 {
            globalMemoryBandwidth.saturating_mul(1000)
        }
        /// Returns the size of the GPU's L2 cache.
        pub fn l2_cache_bytes(l2CacheSize) -> u32 { l2CacheSize }
        /// Returns the most warps that an SM holds.
        pub fn max_warps_per_multiprocessor(maxWarpsPerMultiprocessor) -> u32 { maxWarpsPerMultiprocessor }
        /// Returns the most blocks that an SM holds.
        pub fn max_blocks_per_multiprocessor(maxBlocksPerMultiprocessor) -> u32 { maxBlocksPerMultiprocessor }
        /// Returns the registers that an SM has.
        pub fn registers_per_multiprocessor(maxRegistersPerMultiprocessor) -> u32 { maxRegistersPerMultiprocessor }
        /// Returns the shared memory that an SM has.
        pub fn shared_bytes_per_multiprocessor(maxSharedMemoryPerMultiprocessor) -> u32 {
            maxSharedMemoryPerMultiprocessor
        }
        /// Returns the most threads in a block.
        pub fn max_threads_per_block(maxThreadsPerBlock) -> u32 { maxThreadsPerBlock }
        /// Returns the largest grid.
        pub fn max_grid(maxGridDimX, maxGridDimY, maxGridDimZ) -> Dim3 {
            Dim3::new(maxGridDimX, maxGridDimY, maxGridDimZ)
        }
        /// Returns whether `CUDA_VISIBLE_DEVICES` lets this process use the GPU.
        pub fn is_visible(isCudaVisible) -> bool { isCudaVisible != 0 }
        /// Returns whether the GPU is split into MIG instances.
        pub fn is_mig_enabled(isMigEnabled) -> bool { isMigEnabled != 0 }
    }
    since (13, 2) {
        /// Returns how many pairs of SMs the GPU has.
        pub fn tpc_count(numTpcs) -> Option<u32> { Some(numTpcs) }
    }
}

view! {
    /// A context.
    #[doc(alias = "CUpti_ActivityContext")]
    pub struct ContextInfo: CUpti_ActivityContext4 {
        /// Returns the id by which other records refer to the context.
        pub fn id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns the context's GPU.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the context's default stream.
        pub fn default_stream_id(nullStreamId) -> StreamId { StreamId(nullStreamId.into()) }
    }
    since (12, 4) {
        /// Returns the context that a green context is a part of, or `None` for another context.
        pub fn parent_id(parentContextId) -> Option<ContextId> { if_known(parentContextId).map(ContextId) }
    }
    since (12, 5) {
        /// Returns how many SMs a green context has, or `None` for another context.
        pub fn multiprocessor_count(isGreenContext, numMultiprocessors) -> Option<u32> {
            (isGreenContext != 0).then_some(numMultiprocessors.into())
        }
    }
}

view! {
    /// A green context: one that has only some of a GPU's SMs.
    #[doc(alias = "CUpti_ActivityGreenContext")]
    pub struct GreenContextInfo: CUpti_ActivityGreenContext3 {
        /// Returns the id by which other records refer to the context.
        pub fn id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns the context that the green context is a part of.
        pub fn parent_id(parentContextId) -> ContextId { ContextId(parentContextId) }
        /// Returns the context's GPU.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns how many SMs the context has.
        pub fn multiprocessor_count(numMultiprocessors) -> u32 { numMultiprocessors.into() }
        /// Returns how many pairs of SMs the context has.
        pub fn tpc_count(numTpcs) -> u32 { numTpcs }
    }
}

view! {
    /// A stream.
    #[doc(alias = "CUpti_ActivityStream")]
    pub struct StreamInfo: CUpti_ActivityStream {
        /// Returns the id by which other records refer to the stream.
        pub fn id(streamId) -> StreamId { StreamId(streamId) }
        /// Returns the stream's context.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns the stream's priority. Lower numbers go first.
        pub fn priority(priority) -> i32 { priority as i32 }
        /// Returns how the stream stands to the default stream.
        pub fn mode(flag) -> StreamMode { StreamMode(flag) }
        /// Returns the API call that created the stream, if that was during the trace.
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
        /// The stream and the default stream wait for each other.
        BLOCKING = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT => "blocking",
        /// The stream and the default stream do not wait for each other.
        NON_BLOCKING = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING => "non-blocking",
        /// The stream is the default stream.
        DEFAULT = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL => "default",
    }
}

view! {
    /// A kernel or device function in a module.
    #[doc(alias = "CUpti_ActivityFunction")]
    pub struct FunctionInfo: CUpti_ActivityFunction {
        /// Returns the function's name.
        pub fn name(name) -> Name<'a> { name }
        /// Returns the function's module.
        pub fn module_id(moduleId) -> ModuleId { ModuleId(moduleId) }
        /// Returns the function's place in the module's symbol table.
        pub fn symbol_index(functionIndex) -> u32 { functionIndex }
        /// Returns the context that has the module.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
    }
}
