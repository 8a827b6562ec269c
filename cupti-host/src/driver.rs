//! The driver's functions, for one GPU that accepts calls and runs nothing.
//!
//! These are the functions that cudarc needs to load a module, allocate, launch and wait. No memory
//! lies behind an address, so there is no function that copies from the GPU.

#![allow(non_snake_case, reason = "the names are CUDA's")]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{process, ptr};

use cupti_safe::Version;
use cupti_safe::sys::*;

use crate::cupti::callbacks::{self, Call, observe};
use crate::{injection, say};

/// The one context, module and event. No handle is ever followed.
pub const HANDLE: *mut c_void = ptr::without_provenance_mut(1);
const GPU_NAME: &CStr = c"cupti-host's stand-in for a GPU";
const MEMORY_BYTES: usize = 1 << 40;
const ALIGNMENT: u64 = 512;

thread_local!(static CURRENT_CONTEXT: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) });

/// Returns a number that no earlier call has returned, and that is `room` below the next one.
fn new_address(room: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x7000_0000_0000);
    NEXT.fetch_add(
        (room as u64 + 1).next_multiple_of(ALIGNMENT),
        Ordering::Relaxed,
    )
}

export! { CUDA_SUCCESS: CUresult;
    fn cuInit() {
        if let Err(error) = injection::inject() {
            say(format_args!("{error:#}"));
            process::exit(1);
        }
    }
    fn cuDriverGetVersion(version: &mut c_int) {
        *version = (Version::NEWEST.major() * 1000 + Version::NEWEST.minor() * 10) as c_int;
    }

    fn cuDeviceGetCount(count: &mut c_int) { *count = 1 }
    fn cuDeviceGet(device: &mut CUdevice, ordinal: c_int) {
        if ordinal != 0 {
            return CUDA_ERROR_INVALID_DEVICE;
        }
        *device = 0;
    }
    fn cuDeviceGetName(name: *mut c_char, room: c_int) {
        // SAFETY: the caller has room for so many bytes.
        unsafe { libc::snprintf(name, room.max(0) as usize, c"%s".as_ptr(), GPU_NAME.as_ptr()) };
    }
    fn cuDeviceTotalMem_v2(bytes: &mut usize) { *bytes = MEMORY_BYTES }
    fn cuDeviceGetAttribute(value: &mut c_int, attribute: CUdevice_attribute) {
        *value = if attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR { 9 } else { 0 };
    }

    fn cuDevicePrimaryCtxRetain(context: &mut *mut c_void) { *context = HANDLE }
    fn cuDevicePrimaryCtxRelease_v2() {}
    fn cuCtxGetCurrent(context: &mut *mut c_void) { *context = CURRENT_CONTEXT.get() }
    fn cuCtxSetCurrent(context: *mut c_void) { CURRENT_CONTEXT.set(context) }
    fn cuCtxPushCurrent_v2() {}
    fn cuCtxPopCurrent_v2() {}
    fn cuCtxSynchronize() { observe(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, &(), || {}) }

    fn cuStreamCreate(stream: &mut usize) { *stream = (new_address(0) / ALIGNMENT) as usize }
    fn cuStreamDestroy_v2() {}
    fn cuStreamWaitEvent() {}
    fn cuStreamSynchronize(stream: CUstream) {
        observe(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize, &stream, || {});
    }
    fn cuEventCreate(event: &mut *mut c_void) { *event = HANDLE }
    fn cuEventRecord() {}
    fn cuEventSynchronize() {}
    fn cuEventDestroy_v2() {}

    fn cuModuleLoadData(module: &mut *mut c_void) { *module = HANDLE }
    fn cuModuleUnload() {}
    /// A function's handle is its name, which is never freed.
    fn cuModuleGetFunction(function: &mut *const c_char, _: *mut c_void, name: *const c_char) {
        // SAFETY: the name is a C string.
        *function = unsafe { libc::strdup(name) };
    }
    fn cuLaunchKernel(
        f: CUfunction, gridDimX: c_uint, gridDimY: c_uint, gridDimZ: c_uint,
        blockDimX: c_uint, blockDimY: c_uint, blockDimZ: c_uint, sharedMemBytes: c_uint,
        hStream: CUstream, kernelParams: *mut *mut c_void, extra: *mut *mut c_void
    ) {
        let arguments = cuLaunchKernel_params {
            f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes,
            hStream, kernelParams, extra,
        };
        let call = Call::new(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &arguments);
        callbacks::around(Call { kernel: f.cast(), ..call }, || {});
    }

    fn cuMemAlloc_v2(dptr: *mut CUdeviceptr, bytesize: usize) {
        if bytesize > MEMORY_BYTES {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        // SAFETY: `dptr` is a place for the answer.
        let allocate = || unsafe { dptr.write(new_address(bytesize)) };
        observe(CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, &cuMemAlloc_v2_params { dptr, bytesize }, allocate);
    }
    fn cuMemFree_v2(dptr: CUdeviceptr) {
        observe(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, &cuMemFree_v2_params { dptr }, || {});
    }
    fn cuMemsetD8Async() {}
    fn cuMemcpyHtoDAsync_v2(dstDevice: CUdeviceptr, srcHost: *const c_void, ByteCount: usize, hStream: CUstream) {
        let arguments = cuMemcpyHtoDAsync_v2_params { dstDevice, srcHost, ByteCount, hStream };
        observe(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, &arguments, || {});
    }
}
