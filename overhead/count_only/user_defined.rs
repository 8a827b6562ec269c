//! A trace of user-defined records, with only the fields that cuprof reads. It needs CUPTI 13.2.
//!
//! The trace has the kinds that a loop's steps produce: kernels, copies, memsets and calls. Before
//! CUPTI 13.4 it records every call, since those releases take no list of functions.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use cupti_safe::Api;
use cupti_sys::*;

use crate::cupti::{self, check};
use crate::{buffers, complain, counts};

const FUNCTION_LISTS_SINCE: u32 = 130_400;

const KERNEL_FIELDS: &[u32] = &[
    KERNEL_FIELD_KIND.0,
    KERNEL_FIELD_START.0,
    KERNEL_FIELD_END.0,
    KERNEL_FIELD_DEVICE_ID.0,
    KERNEL_FIELD_CONTEXT_ID.0,
    KERNEL_FIELD_STREAM_ID.0,
    KERNEL_FIELD_CORRELATION_ID.0,
    KERNEL_FIELD_GRID_ID.0,
    KERNEL_FIELD_GRAPH_ID.0,
    KERNEL_FIELD_GRAPH_NODE_ID.0,
    KERNEL_FIELD_NAME.0,
    KERNEL_FIELD_GRID_X.0,
    KERNEL_FIELD_GRID_Y.0,
    KERNEL_FIELD_GRID_Z.0,
    KERNEL_FIELD_BLOCK_X.0,
    KERNEL_FIELD_BLOCK_Y.0,
    KERNEL_FIELD_BLOCK_Z.0,
    KERNEL_FIELD_CLUSTER_X.0,
    KERNEL_FIELD_CLUSTER_Y.0,
    KERNEL_FIELD_CLUSTER_Z.0,
    KERNEL_FIELD_MAX_ACTIVE_CLUSTERS.0,
    KERNEL_FIELD_REGISTERS_PER_THREAD.0,
    KERNEL_FIELD_STATIC_SHARED_MEMORY.0,
    KERNEL_FIELD_DYNAMIC_SHARED_MEMORY.0,
    KERNEL_FIELD_IS_SHARED_MEMORY_CARVEOUT_REQUESTED.0,
    KERNEL_FIELD_SHARED_MEMORY_CARVEOUT_REQUESTED.0,
];
const MEMCPY_FIELDS: &[u32] = &[
    MEMCPY_FIELD_KIND.0,
    MEMCPY_FIELD_START.0,
    MEMCPY_FIELD_END.0,
    MEMCPY_FIELD_DEVICE_ID.0,
    MEMCPY_FIELD_STREAM_ID.0,
    MEMCPY_FIELD_CORRELATION_ID.0,
    MEMCPY_FIELD_GRAPH_ID.0,
    MEMCPY_FIELD_GRAPH_NODE_ID.0,
    MEMCPY_FIELD_COPY_KIND.0,
    MEMCPY_FIELD_SRC_KIND.0,
    MEMCPY_FIELD_DST_KIND.0,
    MEMCPY_FIELD_BYTES.0,
];
const MEMSET_FIELDS: &[u32] = &[
    MEMSET_FIELD_KIND.0,
    MEMSET_FIELD_START.0,
    MEMSET_FIELD_END.0,
    MEMSET_FIELD_DEVICE_ID.0,
    MEMSET_FIELD_STREAM_ID.0,
    MEMSET_FIELD_CORRELATION_ID.0,
    MEMSET_FIELD_GRAPH_ID.0,
    MEMSET_FIELD_GRAPH_NODE_ID.0,
    MEMSET_FIELD_BYTES.0,
];
const API_FIELDS: &[u32] = &[
    API_FIELD_KIND.0,
    API_FIELD_START.0,
    API_FIELD_END.0,
    API_FIELD_CBID.0,
    API_FIELD_THREAD_ID.0,
    API_FIELD_CORRELATION_ID.0,
];

static SUBSCRIBER: AtomicPtr<CUpti_Subscriber_st> = AtomicPtr::new(ptr::null_mut());

pub fn start() -> Result<()> {
    subscribe()?;
    switch_on(CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS)?;
    // Without this promise the trace is a little slower, and still right.
    let _ = switch_on(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER).inspect_err(complain);
    // SAFETY: the parameters are as in the bindings, and the two callbacks can run at any time.
    unsafe {
        let register = find!(cuptiActivityRegisterCallbacks_v2(
            CUpti_SubscriberHandle,
            CUpti_BuffersCallbackRequestFunc_v2,
            CUpti_BuffersCallbackCompleteFunc_v2
        ));
        let subscriber = SUBSCRIBER.load(Relaxed);
        check(register(
            subscriber,
            Some(buffer_requested),
            Some(buffer_completed),
        ))?;
    }
    enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, KERNEL_FIELDS, None)?;
    enable(CUPTI_ACTIVITY_KIND_MEMCPY, MEMCPY_FIELDS, None)?;
    enable(CUPTI_ACTIVITY_KIND_MEMSET, MEMSET_FIELDS, None)?;
    enable_calls(CUPTI_ACTIVITY_KIND_DRIVER, Api::Driver)?;
    enable_calls(CUPTI_ACTIVITY_KIND_RUNTIME, Api::Runtime)
}

fn subscribe() -> Result<()> {
    let mut subscriber = ptr::null_mut();
    let mut params = CUpti_SubscriberParams {
        structSize: size_of::<CUpti_SubscriberParams>(),
        subscriberName: c"count-only".as_ptr(),
        ..Default::default()
    };
    // SAFETY: the parameters are as in the bindings, and the callback does nothing.
    unsafe {
        let subscribe = find!(
            cuptiSubscribe_v2(
                *mut CUpti_SubscriberHandle,
                CUpti_CallbackFunc,
                *mut c_void,
                *mut CUpti_SubscriberParams,
            )
        );
        check(subscribe(
            &mut subscriber,
            Some(cupti::ignore),
            ptr::null_mut(),
            &mut params,
        ))?;
    }
    SUBSCRIBER.store(subscriber, Relaxed);
    Ok(())
}

/// Sets an attribute whose value is one byte.
fn switch_on(attribute: CUpti_ActivityAttribute) -> Result<()> {
    let (mut size, mut yes) = (1, 1_u8);
    // SAFETY: the parameters are as in the bindings, and CUPTI is told the value's size.
    unsafe {
        let set = find!(
            cuptiActivitySetAttribute_v2(
                CUpti_SubscriberHandle,
                CUpti_ActivityAttribute,
                *mut usize,
                *mut c_void,
            )
        );
        check(set(
            SUBSCRIBER.load(Relaxed),
            attribute,
            &mut size,
            (&raw mut yes).cast(),
        ))
    }
}

fn enable_calls(kind: CUpti_ActivityKind, api: Api) -> Result<()> {
    let mut version = 0;
    // SAFETY: the parameter is as in the bindings, and is a place for the answer.
    check(unsafe { find!(cuptiGetVersion(*mut u32))(&mut version) })?;
    if version < FUNCTION_LISTS_SINCE {
        return enable(kind, API_FIELDS, None);
    }
    // The header does not say that CUPTI copies a list, so the lists are never freed.
    let functions = cupti::wanted_functions(api)?.leak();
    let list = Box::leak(Box::new(CUpti_ActivityApiCbidOptions {
        structSize: offset_of!(CUpti_ActivityApiCbidOptions, enable) + 1,
        pCbids: functions.as_mut_ptr(),
        numCbids: functions.len(),
        enable: 1,
    }));
    let options = Box::leak(Box::new(CUpti_ActivityApiOptions {
        structSize: size_of::<CUpti_ActivityApiOptions>(),
        pCbidOptions: list,
    }));
    // A CUPTI that is newer than the driver may refuse a list with functions that the driver lacks.
    enable(kind, API_FIELDS, Some(options)).or_else(|error| {
        complain(&error.context("every call is recorded, since CUPTI refused the list"));
        enable(kind, API_FIELDS, None)
    })
}

fn enable(
    kind: CUpti_ActivityKind,
    fields: &[u32],
    options: Option<&'static mut CUpti_ActivityApiOptions>,
) -> Result<()> {
    let mut config = CUpti_ActivityConfig {
        structSize: offset_of!(CUpti_ActivityConfig, pKindOptions),
        fieldSelection: CUpti_ActivityFieldSelection {
            structSize: size_of::<CUpti_ActivityFieldSelection>(),
            numFields: fields.len(),
            pFieldIds: fields.to_vec().leak().as_mut_ptr().cast::<c_int>(),
        },
        pKindOptions: ptr::null_mut(),
    };
    if let Some(options) = options {
        config.structSize = size_of::<CUpti_ActivityConfig>();
        config.pKindOptions = ptr::from_mut(options).cast();
    }
    // SAFETY: the parameters are as in the bindings, and all that `config` points to stays alive.
    unsafe {
        let enable = find!(
            cuptiActivityEnable_v2(
                CUpti_SubscriberHandle,
                CUpti_ActivityKind,
                *mut CUpti_ActivityConfig,
            )
        );
        check(enable(SUBSCRIBER.load(Relaxed), kind, &mut config))
    }
}

unsafe extern "C" fn buffer_requested(
    address: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
    _: *mut CUpti_BufferCallbackRequestInfo,
) {
    // SAFETY: the arguments are those of CUPTI's request.
    unsafe { buffers::request(address, size, max_records) }
}

unsafe extern "C" fn buffer_completed(
    address: *mut u8,
    _: usize,
    used: usize,
    info: *mut CUpti_BufferCallbackCompleteInfo,
) {
    if address.is_null() {
        return;
    }
    // SAFETY: the buffer is from `buffers::request`, and CUPTI has written `used` bytes of records
    // to it. `info` is null or valid until this function returns.
    unsafe {
        let _ = count(address, used, info.as_ref()).inspect_err(complain);
        buffers::recycle(address, used);
    }
}

/// # Safety
///
/// `address` has `used` bytes of records, and `info` came with them.
unsafe fn count(
    address: *mut u8,
    used: usize,
    info: Option<&CUpti_BufferCallbackCompleteInfo>,
) -> Result<()> {
    let info = info.filter(|info| !info.ppRecordLayouts.is_null());
    let info = info.context("the buffer has no layouts")?;
    let (mut offset, mut kernels, mut calls) = (0, 0, 0);
    while offset + size_of::<CUpti_ActivityKind>() <= used {
        // SAFETY: each record starts with its kind, which is within the buffer.
        let kind = unsafe {
            address
                .add(offset)
                .cast::<CUpti_ActivityKind>()
                .read_unaligned()
        };
        match kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => kernels += 1,
            CUPTI_ACTIVITY_KIND_DRIVER | CUPTI_ACTIVITY_KIND_RUNTIME => calls += 1,
            _ => {}
        }
        ensure!(
            (kind.0 as usize) < info.numRecordLayouts,
            "{kind:?} has no layout"
        );
        // SAFETY: the array has that many pointers, and each is null or valid.
        let layout = unsafe { info.ppRecordLayouts.add(kind.0 as usize).read().as_ref() };
        let size = layout
            .map(|layout| layout.recordSize)
            .filter(|&size| size > 0);
        offset += size.with_context(|| format!("{kind:?} has no size"))?;
    }
    counts::add(kernels, calls);
    Ok(())
}

/// Returns how many records CUPTI has dropped, or `None` if this trace never started.
pub fn dropped() -> Option<Result<usize>> {
    let ask = |subscriber| {
        let mut dropped = 0;
        // SAFETY: the parameters are as in the bindings, and `dropped` is a place for the answer.
        unsafe {
            let get = find!(
                cuptiActivityGetNumDroppedRecords_v2(
                    CUpti_SubscriberHandle,
                    CUcontext,
                    u32,
                    *mut usize,
                )
            );
            check(get(subscriber, ptr::null_mut(), 0, &mut dropped))?;
        }
        Ok(dropped)
    };
    let subscriber = SUBSCRIBER.load(Relaxed);
    (!subscriber.is_null()).then(|| ask(subscriber))
}
