//! The range profiler, for ranges of one kernel each.
//!
//! A counter data image is a list of numbers: how many kernels were measured, and then the place of
//! each among the capture's launches.

use std::ffi::CString;
use std::sync::Mutex;
use std::{mem, ptr};

use cupti_safe::sys::*;

use super::refuse;
use crate::driver::HANDLE;
use crate::lock;

const WORD_BYTES: usize = size_of::<usize>();

static PROFILER: Mutex<Profiler> = Mutex::new(Profiler {
    is_running: false,
    kernels: Vec::new(),
    image: ptr::slice_from_raw_parts_mut(ptr::null_mut(), 0),
});

struct Profiler {
    is_running: bool,
    /// The kernels that have been measured, and are not in the image yet.
    kernels: Vec<usize>,
    image: *mut [u8],
}

// SAFETY: the tool has lent the image, to be used on any thread.
unsafe impl Send for Profiler {}

/// Measures the capture's launch of this number, if a profiler is running.
pub fn count_kernel(number: usize) {
    let mut profiler = lock(&PROFILER);
    if profiler.is_running {
        profiler.kernels.push(number);
    }
}

/// # Safety
///
/// `image` has been initialized by the functions here.
pub unsafe fn kernels_in(image: *const u8) -> Vec<usize> {
    // SAFETY: the image begins with the count of the words that follow.
    let word = |index: usize| unsafe { image.cast::<usize>().add(index).read_unaligned() };
    (1..=word(0)).map(word).collect()
}

export! { CUPTI_SUCCESS: CUptiResult;
    fn cuptiRangeProfilerEnable(query: &mut CUpti_RangeProfiler_Enable_Params) { query.pRangeProfilerObject = HANDLE.cast() }
    fn cuptiRangeProfilerDisable() { lock(&PROFILER).image = ptr::slice_from_raw_parts_mut(ptr::null_mut(), 0) }
    fn cuptiRangeProfilerGetCounterDataSize(query: &mut CUpti_RangeProfiler_GetCounterDataSize_Params) {
        query.counterDataSize = (query.maxNumOfRanges + 1) * WORD_BYTES;
    }
    fn cuptiRangeProfilerCounterDataImageInitialize(query: &mut CUpti_RangeProfiler_CounterDataImage_Initialize_Params) {
        // SAFETY: the image has that size.
        unsafe { query.pCounterData.write_bytes(0, query.counterDataSize) };
    }
    fn cuptiRangeProfilerSetConfig(query: &mut CUpti_RangeProfiler_SetConfig_Params) {
        if (query.range, query.replayMode) != (CUPTI_AutoRange, CUPTI_KernelReplay) {
            return refuse("counters for work that the tool repeats itself");
        }
        lock(&PROFILER).image = ptr::slice_from_raw_parts_mut(query.pCounterDataImage, query.counterDataImageSize);
    }
    fn cuptiRangeProfilerStart() { lock(&PROFILER).is_running = true }
    fn cuptiRangeProfilerPushRange() {}
    fn cuptiRangeProfilerPopRange() {}
    fn cuptiRangeProfilerStop(query: &mut CUpti_RangeProfiler_Stop_Params) {
        (lock(&PROFILER).is_running, query.isAllPassSubmitted) = (false, 1);
    }
    fn cuptiRangeProfilerDecodeData() {
        let mut profiler = lock(&PROFILER);
        let mut kernels = mem::take(&mut profiler.kernels);
        // SAFETY: the tool keeps its image until it disables the profiler.
        let Some(image) = (unsafe { profiler.image.as_mut() }) else {
            return CUPTI_ERROR_INVALID_OPERATION;
        };
        // As the real CUPTI does, this drops the kernels that do not fit.
        kernels.truncate((image.len() / WORD_BYTES).saturating_sub(1));
        for (bytes, word) in image.chunks_exact_mut(WORD_BYTES).zip([kernels.len()].iter().chain(&kernels)) {
            bytes.copy_from_slice(&word.to_ne_bytes());
        }
    }
    fn cuptiRangeProfilerGetCounterDataInfo(query: &mut CUpti_RangeProfiler_GetCounterDataInfo_Params) {
        // SAFETY: the image is one of ours.
        query.numTotalRanges = unsafe { kernels_in(query.pCounterDataImage) }.len();
    }
    fn cuptiProfilerHostGetRangeName(query: &mut CUpti_Profiler_Host_GetRangeName_Params) {
        let name = CString::new(query.rangeIndex.to_string()).unwrap_or_default();
        // SAFETY: the name is a C string. The tool frees the copy.
        query.pRangeName = unsafe { libc::strdup(name.as_ptr()) };
    }
}
