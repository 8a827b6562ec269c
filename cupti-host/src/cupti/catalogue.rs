//! The host API for counters. Its one chip has just the metrics that the capture has values for.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::slice;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use cupti_safe::sys::*;

use super::refuse;
use crate::capture::CAPTURE;
use crate::driver::HANDLE;

const CHIP: &CStr = c"CAPTURE";

static METRICS: LazyLock<Vec<Metric>> = LazyLock::new(read_metrics);
static HAS_GIVEN_VALUES: AtomicBool = AtomicBool::new(false);
static HAS_BEEN_OPENED: AtomicBool = AtomicBool::new(false);

struct Metric {
    /// The full name, such as `dram__bytes_read.sum`, and its two parts.
    name: CString,
    base: CString,
    suffix: CString,
    unit: CString,
    /// The metric's value for each kernel.
    values: Vec<f64>,
}

/// Returns the capture's metrics. One that `cupti-safe` worked out from several has no name of CUPTI's.
fn read_metrics() -> Vec<Metric> {
    let Some(profile) = CAPTURE.get().and_then(|capture| capture.profile.as_ref()) else {
        return Vec::new();
    };
    let mut metrics = BTreeMap::new();
    for (index, quantity) in profile.plan().quantities().iter().enumerate() {
        let (name, c_string) = (quantity.formula(), |text: &str| {
            CString::new(text).unwrap_or_default()
        });
        let Some(dot) = name.find('.').filter(|_| !name.contains(' ')) else {
            continue;
        };
        let readings = profile
            .ranges()
            .iter()
            .map(|range| range.readings().iter().nth(index));
        let metric = Metric {
            name: c_string(&name),
            base: c_string(&name[..dot]),
            suffix: c_string(&name[dot..]),
            unit: c_string(quantity.unit().unwrap_or_default()),
            values: readings
                .map(|reading| {
                    reading
                        .and_then(|reading| reading.value())
                        .unwrap_or(f64::NAN)
                })
                .collect(),
        };
        metrics.insert(name, metric);
    }
    metrics.into_values().collect()
}

/// Returns the capture's metrics if the tool has looked for metrics, and has then read none.
pub fn unused_metrics() -> Option<String> {
    let is_unused =
        HAS_BEEN_OPENED.load(Ordering::Relaxed) && !HAS_GIVEN_VALUES.load(Ordering::Relaxed);
    let names = METRICS.iter().map(|metric| metric.name.to_string_lossy());
    is_unused.then(|| names.collect::<Vec<_>>().join(", "))
}

/// Returns a list of distinct strings that lives for good, as CUPTI's lists do.
fn list(texts: impl Iterator<Item = &'static CStr>) -> (*mut *const c_char, usize) {
    let mut texts: Vec<_> = texts.collect();
    texts.dedup();
    let pointers = texts
        .into_iter()
        .map(CStr::as_ptr)
        .collect::<Vec<_>>()
        .leak();
    (pointers.as_mut_ptr(), pointers.len())
}

/// Returns the metrics that share their base with `name`.
///
/// # Safety
///
/// `name` is a C string.
unsafe fn relatives_of(name: *const c_char) -> impl Iterator<Item = &'static Metric> {
    // SAFETY: the caller's promise.
    let base = unsafe { CStr::from_ptr(name) }
        .to_bytes()
        .split(|&byte| byte == b'.')
        .next()
        .map(<[u8]>::to_vec);
    (METRICS.iter()).filter(move |metric| base.as_deref() == Some(metric.base.to_bytes()))
}

/// # Safety
///
/// `names` points to `count` C strings.
unsafe fn find_all(names: *mut *const c_char, count: usize) -> Option<Vec<&'static Metric>> {
    // SAFETY: the caller's promise.
    let names = (0..count).map(|index| unsafe { CStr::from_ptr(*names.add(index)) });
    names
        .map(|name| METRICS.iter().find(|metric| *metric.name == *name))
        .collect()
}

export! { CUPTI_SUCCESS: CUptiResult;
    fn cuptiProfilerInitialize() {}
    fn cuptiProfilerDeInitialize() {}
    fn cuptiDeviceGetChipName(query: &mut CUpti_Device_GetChipName_Params) { query.pChipName = CHIP.as_ptr() }
    fn cuptiProfilerHostGetSupportedChips(query: &mut CUpti_Profiler_Host_GetSupportedChips_Params) {
        if METRICS.is_empty() {
            return refuse("counters");
        }
        let (names, count) = list([CHIP].into_iter());
        (query.ppChipNames, query.numChips) = (names, count);
    }
    fn cuptiProfilerHostInitialize(query: &mut CUpti_Profiler_Host_Initialize_Params) {
        HAS_BEEN_OPENED.store(true, Ordering::Relaxed);
        query.pHostObject = HANDLE.cast();
    }
    fn cuptiProfilerHostDeinitialize() {}
    fn cuptiProfilerHostGetBaseMetrics(query: &mut CUpti_Profiler_Host_GetBaseMetrics_Params) {
        let counters = METRICS.iter().filter(|_| query.metricType == CUPTI_METRIC_TYPE_COUNTER);
        (query.ppMetricNames, query.numMetrics) = list(counters.map(|metric| metric.base.as_c_str()));
    }
    fn cuptiProfilerHostGetSubMetrics(query: &mut CUpti_Profiler_Host_GetSubMetrics_Params) {
        // SAFETY: the name is a C string.
        let metrics = unsafe { relatives_of(query.pMetricName) };
        (query.ppSubMetrics, query.numOfSubmetrics) = list(metrics.map(|metric| metric.suffix.as_c_str()));
    }
    fn cuptiProfilerHostGetMetricProperties(query: &mut CUpti_Profiler_Host_GetMetricProperties_Params) {
        // SAFETY: the name is a C string.
        let Some(metric) = unsafe { relatives_of(query.pMetricName) }.next() else {
            return CUPTI_ERROR_INVALID_METRIC_NAME;
        };
        (query.pDescription, query.pHwUnit, query.pDimUnit) = (c"".as_ptr(), c"".as_ptr(), metric.unit.as_ptr());
    }

    fn cuptiProfilerHostConfigAddMetrics(query: &mut CUpti_Profiler_Host_ConfigAddMetrics_Params) {
        // SAFETY: the list has that many names.
        if unsafe { find_all(query.ppMetricNames, query.numMetrics) }.is_none() {
            return CUPTI_ERROR_INVALID_METRIC_NAME;
        }
    }
    // The config image says nothing, and any metrics take one pass.
    fn cuptiProfilerHostGetConfigImageSize(query: &mut CUpti_Profiler_Host_GetConfigImageSize_Params) { query.configImageSize = 1 }
    fn cuptiProfilerHostGetConfigImage() {}
    fn cuptiProfilerHostGetNumOfPasses(query: &mut CUpti_Profiler_Host_GetNumOfPasses_Params) { query.numOfPasses = 1 }

    fn cuptiProfilerHostEvaluateToGpuValues(query: &mut CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
        HAS_GIVEN_VALUES.store(true, Ordering::Relaxed);
        // SAFETY: the image is one of ours, and the two lists have `numMetrics` elements each.
        unsafe {
            let kernels = super::range_profiler::kernels_in(query.pCounterDataImage);
            let metrics = find_all(query.ppMetricNames, query.numMetrics);
            let (Some(&kernel), Some(metrics)) = (kernels.get(query.rangeIndex), metrics) else {
                return CUPTI_ERROR_INVALID_PARAMETER;
            };
            for (value, metric) in slice::from_raw_parts_mut(query.pMetricValues, metrics.len()).iter_mut().zip(metrics) {
                *value = metric.values[kernel];
            }
        }
    }
}
