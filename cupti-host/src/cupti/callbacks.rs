//! The Callback API.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use cupti_safe::sys::*;

use super::CONTEXT_ID;
use crate::driver::HANDLE;
use crate::{functions, lock};

static SUBSCRIBER: Mutex<Option<Subscriber>> = Mutex::new(None);

struct Subscriber {
    callback: CUpti_CallbackFunc,
    /// This is the address of the subscriber's own data.
    data: usize,
    /// The ids of the driver's functions that are enabled. No other domain has events here.
    enabled: BTreeSet<u32>,
}

/// A call to the driver.
pub struct Call<'a, T> {
    pub function: CUpti_driver_api_trace_cbid,
    /// This is the struct that CUPTI passes for `function`.
    pub arguments: &'a T,
    pub kernel: *const c_char,
    pub correlation_id: u32,
}

impl<'a, T> Call<'a, T> {
    pub fn new(function: CUpti_driver_api_trace_cbid, arguments: &'a T) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let (kernel, correlation_id) = (ptr::null(), NEXT_ID.fetch_add(1, Ordering::Relaxed));
        Self {
            function,
            arguments,
            kernel,
            correlation_id,
        }
    }
}

/// Does what [`around`] does, for a call that launches no kernel.
pub fn observe<T>(function: CUpti_driver_api_trace_cbid, arguments: &T, work: impl FnOnce()) {
    around(Call::new(function, arguments), work);
}

/// Runs `work` between the callbacks for the entry and the exit of `call`.
pub fn around<T>(call: Call<T>, work: impl FnOnce()) {
    let (domain, id) = (CUPTI_CB_DOMAIN_DRIVER_API, call.function.0);
    let (mut status, mut correlation_data) = (CUDA_SUCCESS, 0);
    let mut call_back = |callbackSite| {
        let subscriber = lock(&SUBSCRIBER);
        let wanted = subscriber
            .as_ref()
            .filter(|subscriber| subscriber.enabled.contains(&id));
        let Some((Some(callback), own_data)) = wanted.map(|wanted| (wanted.callback, wanted.data))
        else {
            return;
        };
        // A callback may call CUPTI.
        drop(subscriber);
        let data = CUpti_CallbackData {
            callbackSite,
            functionName: functions::symbol(domain.0, id).unwrap_or_default().as_ptr(),
            functionParams: ptr::from_ref(call.arguments).cast(),
            functionReturnValue: (&raw mut status).cast(),
            symbolName: call.kernel,
            context: HANDLE.cast(),
            contextUid: CONTEXT_ID,
            correlationData: &mut correlation_data,
            correlationId: call.correlation_id,
        };
        // SAFETY: the data is what CUPTI would pass for this function, and outlives the call.
        unsafe {
            callback(
                ptr::with_exposed_provenance_mut(own_data),
                domain,
                id,
                (&raw const data).cast(),
            )
        };
    };
    call_back(CUPTI_API_ENTER);
    work();
    call_back(CUPTI_API_EXIT);
}

fn enable(is_on: bool, domain: CUpti_CallbackDomain, ids: impl IntoIterator<Item = u32>) {
    if let Some(subscriber) = lock(&SUBSCRIBER)
        .as_mut()
        .filter(|_| domain == CUPTI_CB_DOMAIN_DRIVER_API)
    {
        for id in ids {
            if is_on {
                subscriber.enabled.insert(id);
            } else {
                subscriber.enabled.remove(&id);
            }
        }
    }
}

export! { CUPTI_SUCCESS: CUptiResult;
    fn cuptiSubscribe(handle: &mut *mut c_void, callback: CUpti_CallbackFunc, data: *mut c_void) {
        let mut subscriber = lock(&SUBSCRIBER);
        if subscriber.is_some() {
            return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        }
        *subscriber = Some(Subscriber { callback, data: data.expose_provenance(), enabled: BTreeSet::new() });
        *handle = HANDLE;
    }
    #[allow(unreachable_code, reason = "the macro adds a status")]
    fn cuptiSubscribe_v2(handle: &mut *mut c_void, callback: CUpti_CallbackFunc, data: *mut c_void) {
        // SAFETY: the two functions begin with the same arguments.
        return unsafe { cuptiSubscribe(handle, callback, data) };
    }
    fn cuptiUnsubscribe() { *lock(&SUBSCRIBER) = None }
    fn cuptiEnableCallback(is_on: u32, _: *mut c_void, domain: CUpti_CallbackDomain, id: u32) {
        enable(is_on != 0, domain, [id]);
    }
    fn cuptiEnableDomain(is_on: u32, _: *mut c_void, domain: CUpti_CallbackDomain) {
        enable(is_on != 0, domain, 0..CUPTI_DRIVER_TRACE_CBID_SIZE.0);
    }
    fn cuptiGetCallbackName(domain: CUpti_CallbackDomain, id: u32, name: &mut *const c_char) {
        let Some(symbol) = functions::symbol(domain.0, id) else {
            return CUPTI_ERROR_INVALID_PARAMETER;
        };
        *name = symbol.as_ptr();
    }
}
