//! CUPTI's profiler host API, call for call.

use std::ffi::{CStr, CString};
use std::sync::{Mutex, MutexGuard};

use cupti_sys::{CUPTI_PROFILER_TYPE_RANGE_PROFILER, CUpti_MetricType, CUpti_Profiler_Host_Object};

use super::MetricKind;
use crate::{Result, ffi};

/// CUPTI does not promise that its counter libraries can be called from two
/// threads at once, so every caller waits its turn.
pub(crate) fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    ffi::lock(&TURN)
}

/// The chips that CUPTI lists. It refuses some of them all the same.
pub(super) fn listed_chips() -> Result<Vec<String>> {
    let _turn = take_turn();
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

/// A host object for one chip. It holds the turn, so a thread can have only one.
pub(super) struct Host {
    object: *mut CUpti_Profiler_Host_Object,
    _turn: MutexGuard<'static, ()>,
}

impl Host {
    pub fn new(chip: &str) -> Result<Self> {
        let (_turn, chip) = (take_turn(), c_string(chip));
        let mut host = params!(CUpti_Profiler_Host_Initialize_Params through pHostObject {
            profilerType: CUPTI_PROFILER_TYPE_RANGE_PROFILER,
            pChipName: chip.as_ptr(),
        });
        // SAFETY: the name outlives the call, which copies it.
        unsafe { cupti!(cuptiProfilerHostInitialize(&mut host)) }?;
        let object = host.pHostObject;
        Ok(Self { object, _turn })
    }

    pub fn metric_names(&self, kind: MetricKind) -> Result<Vec<String>> {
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

    /// The suffixes of the metric that `sub_metric` belongs to. CUPTI 12 refuses
    /// a metric's bare name, here and in `properties`.
    pub fn suffixes(&self, kind: MetricKind, sub_metric: &str) -> Result<Vec<String>> {
        let name = c_string(sub_metric);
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
        let name = c_string(sub_metric);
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

    /// Schedules the counters behind `sub_metrics`. The object remembers them,
    /// which is why this uses it up.
    pub fn passes(self, sub_metrics: &[String]) -> Result<usize> {
        let names: Vec<CString> = sub_metrics.iter().map(|name| c_string(name)).collect();
        let mut pointers: Vec<_> = names.iter().map(|name| CStr::as_ptr(name)).collect();
        let mut add = params!(CUpti_Profiler_Host_ConfigAddMetrics_Params through numMetrics {
            pHostObject: self.object,
            ppMetricNames: pointers.as_mut_ptr(),
            numMetrics: pointers.len(),
        });
        // SAFETY: the object, the array and the names are live.
        unsafe { cupti!(cuptiProfilerHostConfigAddMetrics(&mut add)) }?;

        let mut image = self.config_image()?;
        let mut count = params!(CUpti_Profiler_Host_GetNumOfPasses_Params through numOfPasses {
            configImageSize: image.len(),
            pConfigImage: image.as_mut_ptr(),
        });
        // SAFETY: the image is CUPTI's own work, and has the size given.
        unsafe { cupti!(cuptiProfilerHostGetNumOfPasses(&mut count)) }?;
        Ok(count.numOfPasses)
    }

    fn config_image(&self) -> Result<Vec<u8>> {
        let mut size = params!(CUpti_Profiler_Host_GetConfigImageSize_Params through configImageSize {
            pHostObject: self.object,
        });
        // SAFETY: the object is live.
        unsafe { cupti!(cuptiProfilerHostGetConfigImageSize(&mut size)) }?;

        let mut image = vec![0; size.configImageSize];
        let mut get = params!(CUpti_Profiler_Host_GetConfigImage_Params through pConfigImage {
            pHostObject: self.object,
            configImageSize: image.len(),
            pConfigImage: image.as_mut_ptr(),
        });
        // SAFETY: the object is live, and the image has the size given.
        unsafe { cupti!(cuptiProfilerHostGetConfigImage(&mut get)) }?;
        Ok(image)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let mut host = params!(CUpti_Profiler_Host_Deinitialize_Params through pHostObject {
            pHostObject: self.object,
        });
        // SAFETY: the object is live, and is not used again.
        let _ = unsafe { cupti!(cuptiProfilerHostDeinitialize(&mut host)) };
    }
}

/// Callers match what the user typed against CUPTI's lists, and pass on CUPTI's spelling.
fn c_string(name: &str) -> CString {
    CString::new(name).expect("a name from CUPTI has no zero byte")
}
