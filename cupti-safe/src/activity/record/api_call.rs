//! Records of calls to CUDA.

use std::ffi::CStr;
use std::ptr;

use cupti_sys::{
    CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API,
};

use crate::{CorrelationId, ThreadId};

view! {
    /// One call to CUDA. Its times are the host's: a launch returns long before
    /// its kernel has run.
    #[doc(alias = "CUpti_ActivityAPI")]
    pub struct ApiCall: CUpti_ActivityAPI + timed {
        /// The function, as a program's source spells it: `cuMemAlloc`, where the
        /// symbol is `cuMemAlloc_v2`. `None` if this CUPTI does not know it.
        #[doc(alias = "cuptiGetCallbackName")]
        pub fn name(kind, cbid) -> Option<&'static str> { Api::of(kind).function_name(cbid) }
        /// Which of CUDA's two APIs it belongs to.
        pub fn api(kind) -> Api { Api::of(kind) }
        /// CUPTI's number for the function, within its API.
        pub fn callback_id(cbid) -> u32 { cbid }
        /// The id that the GPU work started by this call has too.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
        /// The process that made the call.
        pub fn process_id(processId) -> u32 { processId }
        /// The thread that made the call.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
        /// The `CUresult` or `cudaError_t` that it returned. 0 is success.
        pub fn return_code(returnValue) -> u32 { returnValue }
    }
}

/// One of CUDA's APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Api {
    /// The `cu...` functions of libcuda, which cudarc calls.
    Driver,
    /// The `cuda...` functions, which CUDA C++ and PyTorch call.
    Runtime,
}

impl Api {
    fn of(kind: cupti_sys::CUpti_ActivityKind) -> Self {
        match kind {
            CUPTI_ACTIVITY_KIND_RUNTIME => Self::Runtime,
            _ => Self::Driver,
        }
    }

    fn function_name(self, callback_id: u32) -> Option<&'static str> {
        let domain = match self {
            Self::Driver => CUPTI_CB_DOMAIN_DRIVER_API,
            Self::Runtime => CUPTI_CB_DOMAIN_RUNTIME_API,
        };
        let mut symbol = ptr::null();
        // SAFETY: `symbol` stays null or becomes a string in the library, which is
        // never unloaded.
        let symbol = unsafe {
            cupti!(cuptiGetCallbackName(domain, callback_id, &mut symbol)).ok()?;
            (!symbol.is_null()).then(|| CStr::from_ptr(symbol))?
        };
        symbol.to_str().ok().map(source_name)
    }
}

/// CUDA's headers add suffixes for a function's version and for per-thread
/// default streams.
fn source_name(mut symbol: &str) -> &str {
    let is_version = |suffix: &str| {
        suffix
            .strip_prefix('v')
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    while let Some((stem, suffix)) = symbol.rsplit_once('_')
        && (is_version(suffix) || matches!(suffix, "ptsz" | "ptds"))
    {
        symbol = stem;
    }
    symbol
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_the_suffixes_that_the_headers_add() {
        for (symbol, name) in [
            ("cuInit", "cuInit"),
            ("cuMemAlloc_v2", "cuMemAlloc"),
            ("cuMemcpyHtoD_v2_ptds", "cuMemcpyHtoD"),
            ("cudaLaunchKernel_ptsz_v7000", "cudaLaunchKernel"),
            ("__cudaRegisterVar_v3020", "__cudaRegisterVar"),
        ] {
            assert_eq!(source_name(symbol), name);
        }
    }
}
