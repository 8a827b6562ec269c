//! Records of time that the driver and CUPTI spent on themselves.

use super::Object;
use crate::ids::if_known;
use crate::{CorrelationId, DeviceId, Name, ThreadId};

view! {
    /// Time that the driver or CUPTI took from the program.
    #[doc(alias = "CUpti_ActivityOverhead")]
    pub struct Overhead: CUpti_ActivityOverhead3 + timed {
        /// Returns what the time went on.
        pub fn cause(overheadKind) -> OverheadCause { OverheadCause(overheadKind) }
        /// Returns the thread or other object whose time was taken.
        pub fn object(objectKind, objectId) -> Option<Object> { Object::new(objectKind, objectId) }
    }
    since (12, 3) {
        /// Returns the API call that the overhead delayed, if any.
        pub fn correlation_id(correlationId) -> Option<CorrelationId> {
            if_known(correlationId).map(CorrelationId)
        }
    }
}

open_enum! {
    /// What an [`Overhead`] went on.
    #[doc(alias = "CUpti_ActivityOverheadKind")]
    pub struct OverheadCause {
        UNKNOWN = CUPTI_ACTIVITY_OVERHEAD_UNKNOWN => "unknown",
        COMPILING = CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER => "compiling",
        MODULE_LOADING = CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING => "loading a module",
        FUNCTION_LOADING = CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING => "loading a function",
        /// The host was so far ahead of the GPU that a launch had to wait.
        COMMAND_BUFFER_FULL = CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL => "launch queue full",
        CUPTI_FLUSH = CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH => "CUPTI flushing",
        CUPTI_INSTRUMENTATION = CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION => "CUPTI instrumenting",
        CUPTI_RESOURCE = CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE => "CUPTI allocating",
        CUPTI_BUFFER_REQUEST = CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST => "CUPTI getting a buffer",
        CUPTI_UNIFIED_MEMORY = CUPTI_ACTIVITY_OVERHEAD_UVM_ACTIVITY_INIT => "CUPTI preparing for unified memory",
    }
}

view! {
    /// The driver compiled a module as it loaded it, or used its cache of them.
    #[doc(alias = "CUpti_ActivityJit")]
    pub struct Jit: CUpti_ActivityJit2 + timed {
        /// Returns whether the driver compiled the module, or used its cache.
        pub fn action(jitOperationType) -> JitAction { JitAction(jitOperationType) }
        /// Returns the stage of the compiler.
        pub fn stage(jitEntryType) -> JitStage { JitStage(jitEntryType) }
        /// Returns the id that ties a compilation to its loads and stores.
        pub fn compilation_id(jitOperationCorrelationId) -> u64 { jitOperationCorrelationId }
        /// Returns the file in the cache, if any.
        pub fn cache_path(cachePath) -> Option<Name<'a>> { cachePath.if_any() }
        /// Returns the size of the cache.
        pub fn cache_bytes(cacheSize) -> u64 { cacheSize }
        /// Returns the GPU that the compilation was for.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the thread that did the work.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
        /// Returns the API call that needed the compilation.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
    }
}

open_enum! {
    /// What a [`Jit`] record is about.
    #[doc(alias = "CUpti_ActivityJitOperationType")]
    pub struct JitAction {
        COMPILE = CUPTI_ACTIVITY_JIT_OPERATION_COMPILE => "compile",
        CACHE_LOAD = CUPTI_ACTIVITY_JIT_OPERATION_CACHE_LOAD => "load from the cache",
        CACHE_STORE = CUPTI_ACTIVITY_JIT_OPERATION_CACHE_STORE => "store in the cache",
    }
}

open_enum! {
    /// A stage of the driver's compiler.
    #[doc(alias = "CUpti_ActivityJitEntryType")]
    pub struct JitStage {
        PTX_TO_CUBIN = CUPTI_ACTIVITY_JIT_ENTRY_PTX_TO_CUBIN => "PTX to cubin",
        IR_TO_PTX = CUPTI_ACTIVITY_JIT_ENTRY_NVVM_IR_TO_PTX => "NVVM IR to PTX",
    }
}
