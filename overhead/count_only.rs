//! The least that a full trace can cost: an injected library that asks CUPTI for the records that
//! `cuprof` asks for, counts them, and throws them away.
//!
//! It calls CUPTI directly, so that what `cupti-safe` adds is on cuprof's side of the comparison.
//! At exit it writes its counts to `counts.json`, in the current folder.

use std::alloc::{self, Layout};
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, ptr};

use anyhow::{Result, ensure};
use cupti_safe::{Api, Functions};
use cupti_sys::*;

/// As in `cuprof/src/guest/window.rs`. A test compares the two.
const KINDS: [CUpti_ActivityKind; 8] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_MEMORY2,
    CUPTI_ACTIVITY_KIND_MARKER,
    CUPTI_ACTIVITY_KIND_NAME,
    CUPTI_ACTIVITY_KIND_DEVICE,
];
/// 4 MiB, aligned to the 8 bytes that CUPTI needs.
const BUFFER: Layout = Layout::new::<[u64; 1 << 19]>();

static KERNELS: AtomicU64 = AtomicU64::new(0);
static CALLS: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn atexit(function: extern "C" fn()) -> c_int;
}

/// The driver calls this as CUDA starts.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    start().inspect_err(complain).is_ok().into()
}

fn start() -> Result<()> {
    let cupti = Cupti::load()?;
    let (mut size, mut yes) = (1, 1_u8);
    let zeroed = CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER;
    // SAFETY: the attribute is one byte, and the three functions can run at any time.
    unsafe {
        // This saves CUPTI from clearing each buffer again. The tests' fake has no attributes.
        if let Ok(status) =
            cupti.cuptiActivitySetAttribute(zeroed, &mut size, (&raw mut yes).cast())
        {
            check(status)?;
        }
        check(cupti.cuptiActivityRegisterCallbacks(Some(lend), Some(count))?)?;
        for kind in KINDS {
            check(cupti.cuptiActivityEnable(kind)?)?;
        }
        enable_functions(cupti)?;
        atexit(at_exit);
    }
    Ok(())
}

/// One by one, which CUPTI allows until CUDA has started.
fn enable_functions(cupti: &Cupti) -> Result<()> {
    let wanted = Functions::launches()
        | Functions::copies()
        | Functions::memsets()
        | Functions::allocations()
        | Functions::waits();
    for api in [Api::Driver, Api::Runtime] {
        let is_wanted = |&id: &u32| name(cupti, api, id).is_some_and(|it| wanted.contains(api, it));
        for id in (1..2048).filter(is_wanted) {
            // SAFETY: neither takes a pointer.
            let status = unsafe {
                match api {
                    Api::Driver => cupti.cuptiActivityEnableDriverApi(id, 1)?,
                    _ => cupti.cuptiActivityEnableRuntimeApi(id, 1)?,
                }
            };
            // A CUPTI that is newer than the driver refuses the functions that the driver lacks.
            if status != CUPTI_ERROR_INVALID_PARAMETER {
                check(status)?;
            }
        }
    }
    Ok(())
}

/// Without suffixes such as `_v2` and `_ptsz`.
fn name(cupti: &Cupti, api: Api, id: u32) -> Option<&str> {
    let domain = match api {
        Api::Driver => CUPTI_CB_DOMAIN_DRIVER_API,
        _ => CUPTI_CB_DOMAIN_RUNTIME_API,
    };
    let mut symbol = ptr::null();
    // SAFETY: `symbol` is a place for the answer.
    let status = unsafe { cupti.cuptiGetCallbackName(domain, id, &mut symbol) }.ok()?;
    if status != CUPTI_SUCCESS || symbol.is_null() {
        return None;
    }
    // SAFETY: it is a string of CUPTI's, which is never unloaded.
    let symbol = unsafe { CStr::from_ptr(symbol) }.to_str().ok()?;
    symbol.split('_').next()
}

unsafe extern "C" fn lend(address: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    // SAFETY: the layout is not empty, and CUPTI passes three places for our answer.
    unsafe { (*address, *size, *max_records) = (alloc::alloc_zeroed(BUFFER), BUFFER.size(), 0) }
}

unsafe extern "C" fn count(_: CUcontext, _: u32, address: *mut u8, _: usize, used: usize) {
    let (Ok(cupti), false) = (Cupti::load(), address.is_null()) else {
        return;
    };
    let (mut record, mut kernels, mut calls) = (ptr::null_mut(), 0, 0);
    // SAFETY: the workloads have no other client of CUPTI, so the buffer is one of `lend`'s. It
    // holds `used` bytes of records, each of which starts with its kind.
    unsafe {
        // ANCHOR: count
        while let Ok(CUPTI_SUCCESS) = cupti.cuptiActivityGetNextRecord(address, used, &mut record) {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => kernels += 1,
                CUPTI_ACTIVITY_KIND_DRIVER | CUPTI_ACTIVITY_KIND_RUNTIME => calls += 1,
                _ => {}
            }
        }
        // ANCHOR_END: count
        alloc::dealloc(address, BUFFER);
    }
    KERNELS.fetch_add(kernels, Relaxed);
    CALLS.fetch_add(calls, Relaxed);
}

extern "C" fn at_exit() {
    let _ = finish().inspect_err(complain);
}

fn finish() -> Result<()> {
    // SAFETY: it takes no pointer.
    check(unsafe { Cupti::load()?.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0) }?)?;
    let counts =
        serde_json::json!({ "kernels": KERNELS.load(Relaxed), "calls": CALLS.load(Relaxed) });
    Ok(fs::write("counts.json", counts.to_string())?)
}

#[track_caller]
fn check(status: CUptiResult) -> Result<()> {
    let place = std::panic::Location::caller();
    ensure!(status == CUPTI_SUCCESS, "{status:?} at {place}");
    Ok(())
}

fn complain(error: &anyhow::Error) {
    eprintln!("count_only: {error:#}");
}
