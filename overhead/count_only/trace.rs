//! A trace of CUPTI's usual records.

use std::path::Path;
use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cupti_safe::Api;
use cupti_sys::*;

use crate::cupti::{self, check};
use crate::{buffers, complain, counts};

/// cuprof's agent enables the same kinds. A test compares the two lists.
const KINDS: [CUpti_ActivityKind; 9] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_MEMORY2,
    CUPTI_ACTIVITY_KIND_MEMORY_POOL,
    CUPTI_ACTIVITY_KIND_MARKER,
    CUPTI_ACTIVITY_KIND_NAME,
    CUPTI_ACTIVITY_KIND_DEVICE,
];
const REQUEST_POLL_PERIOD: Duration = Duration::from_millis(20);

/// Traces until the process exits. With `is_zeroed`, CUPTI is told that it need not clear a buffer.
pub fn start(is_zeroed: bool) -> Result<()> {
    register(is_zeroed)?;
    switch_kinds(&KINDS, true)?;
    switch_functions(true)
}

/// Traces once: from when the current folder has a file named `resume`, until it has one named
/// `pause`. With no calls, what the trace leaves behind is the least that any tool leaves.
pub fn start_on_request(has_calls: bool) -> Result<()> {
    register(true)?;
    if has_calls {
        // CUPTI 13.5 ignores a function's switch until some kind has been on.
        switch_kinds(&[CUPTI_ACTIVITY_KIND_MARKER], true)?;
        switch_kinds(&[CUPTI_ACTIVITY_KIND_MARKER], false)?;
        switch_functions(true)?;
    }
    thread::spawn(move || trace_once(has_calls).inspect_err(complain));
    Ok(())
}

fn trace_once(has_calls: bool) -> Result<()> {
    let wait_for = |file: &str| {
        while !Path::new(file).exists() {
            thread::sleep(REQUEST_POLL_PERIOD);
        }
    };
    wait_for("resume");
    switch_kinds(&KINDS, true)?;
    wait_for("pause");
    switch_kinds(&KINDS, false)?;
    if has_calls {
        switch_functions(false)?;
    }
    cupti::flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0)
}

fn register(is_zeroed: bool) -> Result<()> {
    cupti::switch(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, is_zeroed)?;
    // SAFETY: the parameters are as in the bindings, and the two callbacks can run at any time.
    unsafe {
        // A lookup takes the loader's lock, whose holder may be waiting for the lock under which CUPTI
        // returns a buffer. So the function that steps over records is looked up now.
        count([0u64].as_mut_ptr().cast(), 0)?;
        let register = find!(cuptiActivityRegisterCallbacks(
            CUpti_BuffersCallbackRequestFunc,
            CUpti_BuffersCallbackCompleteFunc
        ));
        check(register(Some(buffers::request), Some(buffer_completed)))
    }
}

fn switch_kinds(kinds: &[CUpti_ActivityKind], is_on: bool) -> Result<()> {
    // SAFETY: the parameter is as in the bindings.
    unsafe {
        let switch = if is_on {
            find!(cuptiActivityEnable(CUpti_ActivityKind))
        } else {
            find!(cuptiActivityDisable(CUpti_ActivityKind))
        };
        kinds.iter().try_for_each(|&kind| check(switch(kind)))
    }
}

/// Switches the API functions one by one. CUPTI allows enabling them so until CUDA has started.
fn switch_functions(is_on: bool) -> Result<()> {
    for api in [Api::Driver, Api::Runtime] {
        // SAFETY: the parameters are as in the bindings.
        unsafe {
            let switch = match api {
                Api::Driver => find!(cuptiActivityEnableDriverApi(u32, u8)),
                _ => find!(cuptiActivityEnableRuntimeApi(u32, u8)),
            };
            for id in cupti::wanted_functions(api)? {
                cupti::check_function_switch(switch(id, is_on.into()))?;
            }
        }
    }
    Ok(())
}

unsafe extern "C" fn buffer_completed(
    _: CUcontext,
    _: u32,
    address: *mut u8,
    _: usize,
    used: usize,
) {
    if address.is_null() {
        return;
    }
    // SAFETY: the workloads have no other client of CUPTI, so the buffer is from
    // `buffers::request`, and CUPTI has written `used` bytes of records to it.
    unsafe {
        let _ = count(address, used).inspect_err(complain);
        buffers::recycle(address, used);
    }
}

/// # Safety
///
/// `address` has `used` bytes of records.
unsafe fn count(address: *mut u8, used: usize) -> Result<()> {
    let (mut record, mut kernels, mut calls) = (ptr::null_mut(), 0, 0);
    // SAFETY: the parameters are as in the bindings, and each record starts with its kind.
    unsafe {
        let next_record =
            find!(cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut CUpti_Activity));
        // ANCHOR: count
        while next_record(address, used, &mut record) == CUPTI_SUCCESS {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => kernels += 1,
                CUPTI_ACTIVITY_KIND_DRIVER | CUPTI_ACTIVITY_KIND_RUNTIME => calls += 1,
                _ => {}
            }
        }
        // ANCHOR_END: count
    }
    counts::add(kernels, calls);
    Ok(())
}

/// Returns how many records CUPTI has dropped.
pub fn dropped() -> Result<usize> {
    let mut dropped = 0;
    // SAFETY: the parameters are as in the bindings, and `dropped` is a place for the answer.
    unsafe {
        let get = find!(cuptiActivityGetNumDroppedRecords(CUcontext, u32, *mut usize));
        check(get(ptr::null_mut(), 0, &mut dropped))?;
    }
    Ok(dropped)
}
