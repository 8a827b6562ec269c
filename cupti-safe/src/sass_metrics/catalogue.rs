//! What can be counted for each instruction.

use std::ffi::CString;

use cupti_sys::CUpti_SassMetrics_MetricDetails;
use serde::{Deserialize, Serialize};

use crate::counter_access::lock_counter_api;
use crate::{Device, Error, Result, ffi, spelling};

/// Something that can be counted for each instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SassMetric {
    pub(super) id: u64,
    name: String,
    description: String,
}

impl SassMetric {
    /// Returns the metric's name, such as `smsp__sass_inst_executed`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns CUPTI's description of the metric.
    pub fn description(&self) -> &str {
        &self.description
    }

    fn short_name(&self) -> &str {
        self.name.strip_prefix("smsp__sass_").unwrap_or(&self.name)
    }
}

/// Returns the metrics that a GPU has.
#[doc(
    alias = "cuptiSassMetricsGetMetrics",
    alias = "cuptiSassMetricsGetNumOfMetrics"
)]
pub fn metrics(device: &Device) -> Result<Vec<SassMetric>> {
    let chip = CString::new(device.chip()?).expect("a name from CUPTI has no zero byte");
    let _api_lock = lock_counter_api();
    let mut count = params!(CUpti_SassMetrics_GetNumOfMetrics_Params through numOfMetrics {
        pChipName: chip.as_ptr(),
    });
    // SAFETY: the name is live.
    unsafe { cupti!(cuptiSassMetricsGetNumOfMetrics(&mut count)) }?;

    let mut details = vec![CUpti_SassMetrics_MetricDetails::default(); count.numOfMetrics];
    let mut list = params!(CUpti_SassMetrics_GetMetrics_Params through pMetricsList {
        pChipName: chip.as_ptr(),
        numOfMetrics: details.len(),
        pMetricsList: details.as_mut_ptr(),
    });
    // SAFETY: there is a place for each, and the strings that come back are CUPTI's own.
    unsafe {
        cupti!(cuptiSassMetricsGetMetrics(&mut list))?;
        let metrics = details.iter().map(|metric| SassMetric {
            id: metric.metricId,
            name: ffi::string(metric.pMetricName),
            description: ffi::string(metric.pMetricDescription),
        });
        Ok(metrics.collect())
    }
}

/// Returns the metric that each of `names` stands for.
pub(super) fn find(device: &Device, names: &[String]) -> Result<Vec<SassMetric>> {
    let all = metrics(device)?;
    let find = |typed: &String| {
        let is_meant = |metric: &&SassMetric| {
            [metric.name(), metric.short_name()]
                .iter()
                .any(|name| name.eq_ignore_ascii_case(typed))
        };
        match all.iter().find(is_meant) {
            Some(metric) => Ok(metric.clone()),
            None => Err(Error::UnknownMetric {
                name: typed.clone(),
                chip: device.chip()?,
                nearest: spelling::nearest(
                    typed,
                    all.iter()
                        .flat_map(|metric| [metric.name(), metric.short_name()]),
                ),
            }),
        }
    };
    names.iter().map(find).collect()
}
