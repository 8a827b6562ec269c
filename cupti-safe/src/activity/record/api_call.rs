//! Records of calls to CUDA.

use cupti_sys::{CUPTI_ACTIVITY_KIND_RUNTIME, CUpti_ActivityKind};

use crate::activity::ExternalSlot;
use crate::{Api, CorrelationId, ThreadId};

view! {
    /// One call to CUDA. Its times are the host's: a launch returns long before
    /// its kernel has run.
    #[doc(alias = "CUpti_ActivityAPI")]
    pub struct ApiCall: CUpti_ActivityAPI + timed {
        /// Returns the function, as a program's source spells it: `cuMemAlloc`, where the symbol is
        /// `cuMemAlloc_v2`, or `None` if this CUPTI does not know it.
        #[doc(alias = "cuptiGetCallbackName")]
        pub fn name(kind, cbid; function) -> Option<&'static str> {
            let name = function.or_else(|| api_of(kind).function_name(cbid));
            name.filter(|name| !name.is_empty())
        }
        /// Returns which of CUDA's two APIs the call belongs to.
        pub fn api(kind) -> Api { api_of(kind) }
        /// Returns CUPTI's number for the function, within its API.
        pub fn callback_id(cbid) -> u32 { cbid }
        /// Returns the id that the GPU work started by this call has too.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
        /// Returns the process that made the call.
        pub fn process_id(processId) -> u32 { processId }
        /// Returns the thread that made the call.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
        /// Returns the `CUresult` or `cudaError_t` that the call returned. 0 is success.
        pub fn return_code(returnValue) -> u32 { returnValue }
    }
}

fn api_of(kind: CUpti_ActivityKind) -> Api {
    match kind {
        CUPTI_ACTIVITY_KIND_RUNTIME => Api::Runtime,
        _ => Api::Driver,
    }
}

view! {
    /// A launch that the driver made for its own purposes, such as a 2D memset's.
    pub struct InternalLaunch: CUpti_ActivityAPI + timed {
        /// Returns the id that the launch's GPU work has too.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
        /// Returns the thread that made the launch.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
    }
}

view! {
    /// Ties an API call to the [`ExternalScope`](crate::activity::ExternalScope)
    /// in which it was made.
    #[doc(alias = "CUpti_ActivityExternalCorrelation")]
    pub struct ExternalCorrelation: CUpti_ActivityExternalCorrelation {
        /// Returns the slot that the external id belongs to.
        pub fn slot(externalKind) -> ExternalSlot { ExternalSlot(externalKind) }
        /// Returns the scope's id.
        pub fn external_id(externalId) -> u64 { externalId }
        /// Returns the id of the call, and so of the GPU work that the call started.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
    }
}
