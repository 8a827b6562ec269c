//! The least that a full trace can cost: an injected library that asks CUPTI for the records that
//! `cuprof` asks for, counts them, and throws them away.
//!
//! It opens and calls CUPTI itself, so that what `cupti-sys` and `cupti-safe` add is on cuprof's
//! side of the comparison. At exit it writes its counts to `counts.json`, in the current folder.

use std::alloc::{self, Layout};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::{env, fs, ptr};

use anyhow::{Context, Result, ensure};
use cupti_safe::{Api, Functions};
use cupti_sys::*;
use libloading::os::unix::{Library, RTLD_LAZY};
use nix::libc::RTLD_NOLOAD;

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
/// A buffer has 4 MiB, aligned to the 8 bytes that CUPTI needs.
const BUFFER: Layout = Layout::new::<[u64; 1 << 19]>();

static LIBRARY: OnceLock<Library> = OnceLock::new();
/// The addresses of buffers that are all zeros again. New memory would cost a fault for each page.
static SPARE: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static KERNELS: AtomicU64 = AtomicU64::new(0);
static CALLS: AtomicU64 = AtomicU64::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

/// Looks up a function of CUPTI's, which has to have these parameters.
macro_rules! find {
    ($name:ident($($parameter:ty),*)) => {{
        let library = LIBRARY.get().context("CUPTI is not open")?;
        *library.get::<unsafe extern "C" fn($($parameter),*) -> CUptiResult>(stringify!($name))?
    }};
}

/// The driver calls this as CUDA starts.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    start().inspect_err(complain).is_ok().into()
}

/// Opens the CUPTI that the program has loaded, as cuprof would, or else `CUPTI_PATH`.
fn open() -> Result<Library> {
    // SAFETY: with this flag nothing is loaded.
    let loaded = |name| unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD) };
    if let Ok(library) = loaded("libcupti.so.13").or_else(|_| loaded("libcupti.so.12")) {
        return Ok(library);
    }
    let path = env::var_os("CUPTI_PATH").context("CUPTI_PATH is not set")?;
    // SAFETY: `overhead` names the CUPTI that it has loaded itself.
    Ok(unsafe { Library::new(path) }?)
}

fn start() -> Result<()> {
    let library = open()?;
    LIBRARY.get_or_init(|| library);
    let (mut size, mut yes) = (1, 1_u8);
    // SAFETY: the parameters are as in the bindings, the attribute is one byte, and our three
    // functions can run at any time.
    unsafe {
        // This saves CUPTI from clearing each buffer again.
        let set =
            find!(cuptiActivitySetAttribute(CUpti_ActivityAttribute, *mut usize, *mut c_void));
        let zeroed = CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER;
        check(set(zeroed, &mut size, (&raw mut yes).cast()))?;
        let register = find!(cuptiActivityRegisterCallbacks(
            CUpti_BuffersCallbackRequestFunc,
            CUpti_BuffersCallbackCompleteFunc
        ));
        check(register(Some(buffer_requested), Some(buffer_completed)))?;
        for kind in KINDS {
            check(find!(cuptiActivityEnable(CUpti_ActivityKind))(kind))?;
        }
        enable_functions(Api::Driver)?;
        enable_functions(Api::Runtime)?;
        nix::libc::atexit(at_exit);
    }
    Ok(())
}

/// Enables the API functions one by one, which CUPTI allows until CUDA has started.
fn enable_functions(api: Api) -> Result<()> {
    let wanted = Functions::launches()
        | Functions::copies()
        | Functions::memsets()
        | Functions::allocations()
        | Functions::waits()
        | Functions::preparations()
        | Functions::host_functions();
    // SAFETY: the parameters are as in the bindings. A name is a string of CUPTI's, which is never
    // unloaded.
    unsafe {
        let get_name = find!(cuptiGetCallbackName(CUpti_CallbackDomain, u32, *mut *const c_char));
        let (domain, enable) = match api {
            Api::Driver => (
                CUPTI_CB_DOMAIN_DRIVER_API,
                find!(cuptiActivityEnableDriverApi(u32, u8)),
            ),
            _ => (
                CUPTI_CB_DOMAIN_RUNTIME_API,
                find!(cuptiActivityEnableRuntimeApi(u32, u8)),
            ),
        };
        for id in 1..2048 {
            let mut symbol = ptr::null();
            if get_name(domain, id, &mut symbol) != CUPTI_SUCCESS || symbol.is_null() {
                continue;
            }
            if wanted.contains(api, CStr::from_ptr(symbol).to_str()?) {
                match enable(id, 1) {
                    // A CUPTI that is newer than the driver refuses the functions that it lacks.
                    CUPTI_ERROR_INVALID_PARAMETER => {}
                    status => check(status)?,
                }
            }
        }
    }
    Ok(())
}

unsafe extern "C" fn buffer_requested(
    address: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let spare = SPARE.lock().ok().and_then(|mut spares| spares.pop());
    // SAFETY: the layout is not empty, and CUPTI passes three places for our answer.
    unsafe {
        *address = spare.map_or_else(|| alloc::alloc_zeroed(BUFFER), |spare| spare as *mut u8);
        (*size, *max_records) = (BUFFER.size(), 0);
    }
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
    // `buffer_requested`, and CUPTI has written `used` bytes of records to it.
    unsafe {
        let _ = count(address, used).inspect_err(complain);
        address.write_bytes(0, used);
    }
    if let Ok(mut spare) = SPARE.lock() {
        spare.push(address as usize);
    }
}

/// # Safety
///
/// `address` has `used` bytes of records.
unsafe fn count(address: *mut u8, used: usize) -> Result<()> {
    let (mut record, mut kernels, mut calls, mut dropped) = (ptr::null_mut(), 0, 0, 0);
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
        let get_dropped = find!(cuptiActivityGetNumDroppedRecords(CUcontext, u32, *mut usize));
        check(get_dropped(ptr::null_mut(), 0, &mut dropped))?;
    }
    KERNELS.fetch_add(kernels, Relaxed);
    CALLS.fetch_add(calls, Relaxed);
    DROPPED.fetch_add(dropped as u64, Relaxed);
    Ok(())
}

extern "C" fn at_exit() {
    let _ = finish().inspect_err(complain);
}

fn finish() -> Result<()> {
    // SAFETY: the parameter is as in the bindings.
    check(unsafe { find!(cuptiActivityFlushAll(u32))(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0) })?;
    let [kernels, calls, dropped] = [&KERNELS, &CALLS, &DROPPED].map(|count| count.load(Relaxed));
    let counts = serde_json::json!({ "kernels": kernels, "calls": calls, "dropped": dropped });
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
