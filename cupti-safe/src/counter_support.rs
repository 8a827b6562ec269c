//! What rules out reading a GPU's counters.

use cupti_sys::*;

use crate::counter_access::lock_counter_api;
use crate::{Device, Error};

/// Replaces a vague failure to start `api` with what rules it out on this GPU, if
/// CUPTI knows of anything.
pub(crate) fn blame_gpu(error: Error, device: &Device, api: CUpti_Profiler_API) -> Error {
    if !matches!(error, Error::Cupti(_) | Error::UnknownChip { .. }) {
        return error;
    }
    let mut support = params!(CUpti_Profiler_DeviceSupported_Params through api {
        cuDevice: device.handle(),
        api,
    });
    let _api_lock = lock_counter_api();
    // SAFETY: the struct holds no pointers.
    if unsafe { cupti!(cuptiProfilerDeviceSupported(&mut support)) }.is_err() {
        return error;
    }
    let obstacles = [
        (
            support.architecture,
            "this CUPTI does not support them on its architecture",
        ),
        (support.sli, "SLI is on"),
        (
            support.vGpu,
            "it is a virtual GPU, and its host does not allow profiling",
        ),
        (support.confidentialCompute, "confidential computing is on"),
        (support.cmp, "it is a mining card"),
        (
            support.wsl,
            "this driver does not allow profiling under WSL",
        ),
    ];
    let rules_out = [
        CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED,
        CUPTI_PROFILER_CONFIGURATION_DISABLED,
    ];
    match obstacles
        .iter()
        .find(|(level, _)| rules_out.contains(level))
    {
        Some(&(_, reason)) => Error::CountersUnsupported {
            gpu: device.name().to_owned(),
            reason: reason.to_owned(),
        },
        None => error,
    }
}
