//! CUPTI's profiler host API, call for call.

use std::ffi::{CString, c_char};
use std::ptr;

use cupti_sys::{CUpti_MetricType, CUpti_Profiler_Host_Object, CUpti_ProfilerType};

use super::{Image, MetricKind};
use crate::counter_access::{lock_counter_api, require_counter_api};
use crate::{Result, ffi};

/// Returns the chips that CUPTI lists. CUPTI refuses some of them all the same.
pub(super) fn listed_chips() -> Result<Vec<String>> {
    require_counter_api()?;
    let _api_lock = lock_counter_api();
    let mut list = params!(CUpti_Profiler_Host_GetSupportedChips_Params through ppChipNames {});
    // SAFETY: on success the struct describes an array of CUPTI's own.
    unsafe {
        cupti!(cuptiProfilerHostGetSupportedChips(&mut list))?;
        Ok(ffi::strings(list.ppChipNames, list.numChips))
    }
}

pub(super) struct Properties {
    pub description: String,
    pub hardware_unit: String,
    pub unit: Option<String>,
}

/// What a host object is made for.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub chip: String,
    pub profiler: CUpti_ProfilerType,
    /// Which of the chip's counters one particular GPU has.
    pub availability: Option<Image>,
}

/// A host object, which knows one chip's metrics.
#[derive(Debug)]
pub(super) struct Host {
    object: *mut CUpti_Profiler_Host_Object,
}

// SAFETY: the object is not tied to a thread, and is used only during a turn.
unsafe impl Send for Host {}
// SAFETY: the reasons for `Send` hold here too.
unsafe impl Sync for Host {}

impl Host {
    pub fn new(target: &Target) -> Result<Self> {
        require_counter_api()?;
        let (_api_lock, chip) = (lock_counter_api(), c_string(&target.chip));
        let availability = target.availability.as_ref();
        let mut host = params!(CUpti_Profiler_Host_Initialize_Params through pHostObject {
            profilerType: target.profiler,
            pChipName: chip.as_ptr(),
            pCounterAvailabilityImage: availability.map_or(ptr::null(), Image::as_ptr),
        });
        // SAFETY: the name outlives the call, which copies it. The image is CUPTI's
        // own work, and every caller keeps the target for as long as the object.
        unsafe { cupti!(cuptiProfilerHostInitialize(&mut host)) }?;
        let object = host.pHostObject;
        Ok(Self { object })
    }

    pub fn metric_names(&self, kind: MetricKind) -> Result<Vec<String>> {
        let _api_lock = lock_counter_api();
        let mut list = params!(CUpti_Profiler_Host_GetBaseMetrics_Params through numMetrics {
            pHostObject: self.object,
            metricType: CUpti_MetricType(kind.get()),
        });
        // SAFETY: the object is live, and on success it owns the array described.
        unsafe {
            cupti!(cuptiProfilerHostGetBaseMetrics(&mut list))?;
            Ok(ffi::strings(list.ppMetricNames, list.numMetrics))
        }
    }

    /// Returns the suffixes of the metric that `sub_metric` belongs to. In CUPTI 12,
    /// `cuptiProfilerHostGetSubMetrics` and `cuptiProfilerHostGetMetricProperties` refuse a
    /// metric's bare name (`Fault::BareMetricNameRefused`).
    pub fn suffixes(&self, kind: MetricKind, sub_metric: &str) -> Result<Vec<String>> {
        let (_api_lock, name) = (lock_counter_api(), c_string(sub_metric));
        let mut list = params!(CUpti_Profiler_Host_GetSubMetrics_Params through ppSubMetrics {
            pHostObject: self.object,
            metricType: CUpti_MetricType(kind.get()),
            pMetricName: name.as_ptr(),
        });
        // SAFETY: the object and the name are live, and on success the object
        // owns the array described.
        unsafe {
            cupti!(cuptiProfilerHostGetSubMetrics(&mut list))?;
            Ok(ffi::strings(list.ppSubMetrics, list.numOfSubmetrics))
        }
    }

    pub fn properties(&self, sub_metric: &str) -> Result<Properties> {
        let (_api_lock, name) = (lock_counter_api(), c_string(sub_metric));
        let mut query = params!(CUpti_Profiler_Host_GetMetricProperties_Params through metricType {
            pHostObject: self.object,
            pMetricName: name.as_ptr(),
        });
        // SAFETY: the object and the name are live, and the strings that come
        // back are copied before the next call can change them.
        unsafe {
            cupti!(cuptiProfilerHostGetMetricProperties(&mut query))?;
            Ok(Properties {
                description: ffi::string(query.pDescription),
                hardware_unit: ffi::string(query.pHwUnit),
                unit: Some(ffi::string(query.pDimUnit)).filter(|unit| !unit.is_empty()),
            })
        }
    }

    /// Makes the config image that schedules the counters behind `names`, and counts
    /// its passes. The object remembers the names, so each schedule needs a new one.
    pub fn schedule(&mut self, names: &Names) -> Result<(Image, usize)> {
        let _api_lock = lock_counter_api();
        let mut add = params!(CUpti_Profiler_Host_ConfigAddMetrics_Params through numMetrics {
            pHostObject: self.object,
            ppMetricNames: names.as_ptr(),
            numMetrics: names.len(),
        });
        let mut size = params!(CUpti_Profiler_Host_GetConfigImageSize_Params through configImageSize {
            pHostObject: self.object,
        });
        // SAFETY: the object and the names are live.
        unsafe {
            cupti!(cuptiProfilerHostConfigAddMetrics(&mut add))?;
            cupti!(cuptiProfilerHostGetConfigImageSize(&mut size))?;
        }

        let mut image = Image::new(size.configImageSize);
        let mut get = params!(CUpti_Profiler_Host_GetConfigImage_Params through pConfigImage {
            pHostObject: self.object,
            configImageSize: image.len(),
            pConfigImage: image.as_mut_ptr(),
        });
        let mut count = params!(CUpti_Profiler_Host_GetNumOfPasses_Params through numOfPasses {
            configImageSize: image.len(),
            pConfigImage: image.as_mut_ptr(),
        });
        // SAFETY: the object is live, and the image has the size given.
        unsafe {
            cupti!(cuptiProfilerHostGetConfigImage(&mut get))?;
            cupti!(cuptiProfilerHostGetNumOfPasses(&mut count))?;
        }
        Ok((image, count.numOfPasses))
    }

    /// Works out the value of each of `names` from raw counts.
    ///
    /// # Safety
    ///
    /// CUPTI has decoded a range or a sample with this `index` into `counts`.
    pub unsafe fn evaluate(&self, names: &Names, counts: &Image, index: usize) -> Result<Vec<f64>> {
        let (_api_lock, mut values) = (lock_counter_api(), vec![f64::NAN; names.len()]);
        let mut query = params!(CUpti_Profiler_Host_EvaluateToGpuValues_Params through pMetricValues {
            pHostObject: self.object,
            pCounterDataImage: counts.as_ptr(),
            counterDataImageSize: counts.len(),
            rangeIndex: index,
            ppMetricNames: names.as_ptr(),
            numMetrics: names.len(),
            pMetricValues: values.as_mut_ptr(),
        });
        // SAFETY: the caller keeps the contract above, and there is a place for each value.
        unsafe { cupti!(cuptiProfilerHostEvaluateToGpuValues(&mut query)) }?;
        Ok(values)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _api_lock = lock_counter_api();
        let mut host = params!(CUpti_Profiler_Host_Deinitialize_Params through pHostObject {
            pHostObject: self.object,
        });
        // SAFETY: the object is live, and is not used again.
        let _ = unsafe { cupti!(cuptiProfilerHostDeinitialize(&mut host)) };
    }
}

/// The names of sub-metrics, as C takes them.
#[derive(Debug)]
pub(crate) struct Names {
    pointers: Vec<*const c_char>,
    _texts: Vec<CString>,
}

// SAFETY: the pointers lead only to the texts, which never change.
unsafe impl Send for Names {}
// SAFETY: the reasons for `Send` hold here too.
unsafe impl Sync for Names {}

impl Names {
    pub(super) fn new(names: &[String]) -> Self {
        let texts: Vec<_> = names.iter().map(|name| c_string(name)).collect();
        let pointers = texts.iter().map(|text| text.as_ptr()).collect();
        Self {
            pointers,
            _texts: texts,
        }
    }

    /// Returns the array of names. The headers leave out a `const`: CUPTI only reads the array.
    pub fn as_ptr(&self) -> *mut *const c_char {
        self.pointers.as_ptr().cast_mut()
    }

    pub fn len(&self) -> usize {
        self.pointers.len()
    }
}

/// Converts one of CUPTI's own names. Callers match what the user typed against CUPTI's lists, and
/// pass on CUPTI's spelling.
fn c_string(name: &str) -> CString {
    CString::new(name).expect("a name from CUPTI has no zero byte")
}
