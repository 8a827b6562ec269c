//! A CUDA call that is under way.

use cupti_sys::{CUPTI_API_EXIT, CUcontext, CUpti_CallbackData};

use crate::functions::source_name;
use crate::{Api, ContextId, CorrelationId, Name};

/// A call to CUDA, at its entry or its exit. A `Call` lives only as long as the handler runs.
#[doc(alias = "CUpti_CallbackData")]
pub struct Call<'a> {
    api: Api,
    id: u32,
    pub(super) data: &'a CUpti_CallbackData,
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// `data` is what CUPTI passed for this function, and the callback lasts for `'a`.
    pub(super) unsafe fn new(api: Api, id: u32, data: &'a CUpti_CallbackData) -> Self {
        Self { api, id, data }
    }

    /// Returns the function, as a program's source spells it: `cuMemAlloc`, where the symbol is
    /// `cuMemAlloc_v2`.
    pub fn name(&self) -> &'static str {
        source_name(self.symbol())
    }

    /// Returns which of CUDA's two APIs the call belongs to.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Returns CUPTI's number for the function, within its API.
    pub fn callback_id(&self) -> u32 {
        self.id
    }

    /// Returns the id that a trace's records of this call, and of its GPU work, have too.
    pub fn correlation_id(&self) -> CorrelationId {
        CorrelationId(self.data.correlationId)
    }

    /// Returns the thread's current context, if it has one.
    pub fn context_id(&self) -> Option<ContextId> {
        (!self.data.context.is_null()).then_some(ContextId(self.data.contextUid))
    }

    /// Returns the `CUresult` or `cudaError_t` that the call returned; 0 is success. Returns `None`
    /// at the call's entry, and for the few functions that return something else.
    pub fn return_code(&self) -> Option<u32> {
        let value = self.data.functionReturnValue.cast::<u32>();
        let has_code = self.has_returned() && !value.is_null() && returns_a_code(self.name());
        // SAFETY: at the exit of such a function, `value` points to that enum.
        has_code.then(|| unsafe { value.read_unaligned() })
    }

    /// Returns the thread's current context, which may be null.
    pub(crate) fn raw_context(&self) -> CUcontext {
        self.data.context
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.return_code() == Some(0)
    }

    pub(super) fn has_returned(&self) -> bool {
        self.data.callbackSite == CUPTI_API_EXIT
    }

    pub(super) fn symbol(&self) -> &'static str {
        // SAFETY: the name is a constant in the library, which is never unloaded.
        let symbol = unsafe { Name::from_ptr(self.data.functionName) };
        symbol.mangled().to_str().unwrap_or_default()
    }
}

fn returns_a_code(name: &str) -> bool {
    let is_internal = name.starts_with("__") && !name.contains("Launch");
    let others = [
        "cudaGetErrorString",
        "cudaGetErrorName",
        "cudaCreateChannelDesc",
    ];
    !is_internal && !others.contains(&name)
}
