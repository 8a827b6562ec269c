//! A C function's status, with its name and its remedy.

use std::{fmt, ptr};

use cupti_sys::*;

use crate::Name;

/// A C function returned an error.
#[doc(alias = "cuptiGetResultString")]
#[derive(Clone, Debug, thiserror::Error)]
pub struct CallError {
    function: &'static str,
    code: u32,
    name: String,
    remedy: Option<&'static str>,
}

impl CallError {
    pub(super) fn from_cupti(cupti: &Cupti, function: &'static str, status: CUptiResult) -> Self {
        let mut name = ptr::null();
        // SAFETY: `name` stays null or becomes a static string.
        let name = unsafe {
            let _ = cupti.cuptiGetResultString(status, &mut name);
            Name::from_ptr(name).text().into_owned()
        };
        Self {
            function,
            code: status.0,
            name,
            remedy: cupti_remedy(status),
        }
    }

    pub(super) fn from_driver(driver: &Driver, function: &'static str, status: CUresult) -> Self {
        let mut name = ptr::null();
        // SAFETY: `name` stays null or becomes a static string.
        let name = unsafe {
            let _ = driver.cuGetErrorName(status, &mut name);
            Name::from_ptr(name).text().into_owned()
        };
        Self {
            function,
            code: status.0,
            name,
            remedy: driver_remedy(status),
        }
    }

    /// Gives a vague error the remedy of `status`, which the error is known to stand for.
    pub(crate) fn with_remedy_of(self, status: CUptiResult) -> Self {
        let remedy = cupti_remedy(status);
        Self { remedy, ..self }
    }

    /// Returns the function's C name.
    pub fn function(&self) -> &'static str {
        self.function
    }

    /// Returns the `CUptiResult` or `CUresult`, as a number.
    pub fn code(&self) -> u32 {
        self.code
    }

    /// Returns CUPTI's own words for the code, which may be no more than its name, or `None` for an
    /// error of the driver's.
    #[doc(alias = "cuptiGetErrorMessage")]
    pub fn description(&self) -> Option<String> {
        if !self.function.starts_with("cupti") {
            return None;
        }
        let (cupti, mut text) = (Cupti::load().ok()?, ptr::null());
        // SAFETY: `text` stays null or becomes a static string.
        let text = unsafe {
            let _ = cupti.cuptiGetErrorMessage(CUptiResult(self.code), &mut text);
            Name::from_ptr(text).text().into_owned()
        };
        Some(text).filter(|text| !text.is_empty())
    }

    /// Returns what to do about the error, if the code tells.
    pub fn remedy(&self) -> Option<&str> {
        self.remedy
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed with error {}", self.function, self.code)?;
        if !self.name.is_empty() {
            write!(f, " ({})", self.name)?;
        }
        for line in self.remedy.unwrap_or_default().lines() {
            write!(f, "\n  {line}")?;
        }
        Ok(())
    }
}

fn cupti_remedy(status: CUptiResult) -> Option<&'static str> {
    Some(match status {
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => {
            "Tracing still works without them. To allow counters, run as root, give the container\n\
             CAP_SYS_ADMIN, or load the driver with NVreg_RestrictProfilingToAdminUsers=0."
        }
        CUPTI_ERROR_HARDWARE_BUSY => {
            "Look for DCGM, Nsight Compute or another profiler. Stop it (for DCGM,\n\
             `dcgmi profile --pause`) and try again."
        }
        CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
        | CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_DEVICE
        | CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES
        | CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_WITH_MPS => {
            "Unified memory cannot be traced under MPS, or across GPUs with no peer access.\n\
             Leave one GPU in CUDA_VISIBLE_DEVICES, and stop MPS."
        }
        CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED => {
            "This process has used CUPTI's old Event API, perhaps in another tool. Run without that."
        }
        CUPTI_ERROR_NOT_INITIALIZED => {
            "CUPTI could not start. Check that `nvidia-smi` shows a GPU, that CUDA_VISIBLE_DEVICES does\n\
             not hide that GPU, and that libnvperf_host.so and libnvperf_target.so lie beside libcupti."
        }
        CUPTI_ERROR_UNKNOWN => {
            "CUPTI gives no reason. One cause is a driver that sees no GPU: check that\n\
             `nvidia-smi` shows a GPU, and that CUDA_VISIBLE_DEVICES does not hide that GPU."
        }
        CUPTI_ERROR_INVALID_DEVICE => {
            "The GPU may be newer than this CUPTI. Point CUPTI_PATH at a newer one,\n\
             or update the package that brought it."
        }
        CUPTI_ERROR_NOT_SUPPORTED | CUPTI_ERROR_NOT_COMPATIBLE => {
            "This GPU, driver or CUPTI cannot do that, or not together with what else was asked.\n\
             Ask for less at once, or use the CUPTI that matches the driver."
        }
        CUPTI_ERROR_INVALID_EVENT_VALUE => "A counter overflowed. Count a shorter kernel.",
        CUPTI_ERROR_OUT_OF_MEMORY => "CUPTI needs some GPU and host memory of its own. Free some.",
        CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED
        | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
            "This is a virtual GPU. The host's administrator has to enable profiling for it."
        }
        CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED => {
            "Confidential computing forbids profiling. Use a GPU that has it off."
        }
        CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED
        | CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED
        | CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED
        | CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED => {
            "CUPTI cannot do that on this kind of GPU. Choose another with CUDA_VISIBLE_DEVICES."
        }
        _ => return None,
    })
}

fn driver_remedy(status: CUresult) -> Option<&'static str> {
    Some(match status {
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "libcuda does not match the kernel's driver. Reboot if the driver was just updated,\n\
             or take any `compat` folder out of LD_LIBRARY_PATH."
        }
        CUDA_ERROR_SYSTEM_NOT_READY => "Start the nvidia-fabricmanager service.",
        CUDA_ERROR_UNKNOWN => "Check that `nvidia-smi` works, and that /dev/nvidia-uvm exists.",
        _ => return None,
    })
}
