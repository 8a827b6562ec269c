//! Errors, each with what to do about it.

use std::any::Any;
use std::path::PathBuf;
use std::{fmt, io, mem, ptr};

use cupti_sys::*;

use crate::ffi;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message's first line says that, and any further lines
/// say what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no usable CUPTI.
    #[error(transparent)]
    Load(#[from] LoadError),

    /// The library in use lacks a function that this one feature needs.
    #[error("{0}\n  Everything else still works. For this, use a newer release.")]
    MissingFunction(#[from] MissingFunction),

    /// NVIDIA's driver is not installed.
    #[error(
        "there is no NVIDIA driver (libcuda.so.1 does not load)\n  \
         Install it, or start the container with `--gpus all`."
    )]
    NoDriver,

    /// The driver is installed, but sees no GPU.
    #[error(
        "the NVIDIA driver sees no GPU\n  \
         Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    )]
    NoGpu,

    /// There are GPUs, but none with this number.
    #[error("there is no GPU {ordinal}: CUDA sees {count}, numbered from 0")]
    #[non_exhaustive]
    NoSuchDevice {
        /// The number asked for.
        ordinal: usize,
        /// How many GPUs there are.
        count: usize,
    },

    /// This CUPTI has no metrics for the chip.
    #[error(
        "CUPTI {version} has no metrics for a chip called {chip:?}\n  \
         It knows {}.\n  A chip is not named as its GPU is: an H100 has a GH100. A new chip needs a new CUPTI.",
        known.join(", ")
    )]
    #[non_exhaustive]
    UnknownChip {
        /// The name asked for.
        chip: String,
        /// The CUPTI that was asked.
        version: Version,
        /// The chips that it has metrics for.
        known: Vec<String>,
    },

    /// The chip has no such metric.
    #[error("{chip} has no metric called {name:?}\n  The nearest are {}.", nearest.join(", "))]
    #[non_exhaustive]
    UnknownMetric {
        /// The name asked for.
        name: String,
        /// The chip whose catalogue was searched.
        chip: String,
        /// The most similar names that it does have.
        nearest: Vec<String>,
    },

    /// CUDA has no such function.
    #[error("CUDA has no function called {name:?}\n  The nearest are {}.", nearest.join(", "))]
    #[non_exhaustive]
    UnknownFunction {
        /// The name asked for.
        name: String,
        /// The most similar names that it does have.
        nearest: Vec<String>,
    },

    /// The CUPTI in use is too old for this one feature.
    #[error(
        "{feature} needs CUPTI {needed}, and {path:?} is {found}\n  \
         Everything else still works. For this, point CUPTI_PATH at a newer one."
    )]
    #[non_exhaustive]
    TooOld {
        /// What was asked for.
        feature: String,
        /// The first release that has it.
        needed: Version,
        /// The release in use.
        found: Version,
        /// The library in use.
        path: PathBuf,
    },

    /// A session was started with nothing to do.
    #[error(
        "the session would observe nothing\n  Give its builder some kinds, functions or handlers."
    )]
    NothingToObserve,

    /// A trace was given too little memory.
    #[error("a memory limit of {bytes} bytes is too small\n  Allow at least {minimum}.")]
    #[non_exhaustive]
    MemoryLimitTooSmall {
        /// The limit asked for.
        bytes: usize,
        /// The least that works.
        minimum: usize,
    },

    /// Something else in the process has CUPTI's one subscription to callbacks.
    #[error(
        "another tool has subscribed to CUPTI's callbacks in this process\n  \
         It is left alone. Run without it (nsys, ncu, a debugger, PyTorch's profiler), or\n  \
         try again when it has finished."
    )]
    ForeignSubscriber,

    /// A handler of yours panicked, and was not called again.
    #[error("a handler panicked, and was not called again: {message}")]
    #[non_exhaustive]
    HandlerPanicked {
        /// What it panicked with.
        message: String,
    },

    /// A trace was started or finished where CUPTI cannot flush.
    #[error(
        "a trace cannot start or finish in a resource or synchronize handler\n  \
         Do it in an API handler, or on another thread."
    )]
    FlushInHandler,

    /// The system would not start the thread that a streaming trace needs.
    #[error("cannot start a thread: {0}")]
    NoThread(io::ErrorKind),

    /// A trace was started while another was running.
    #[error("a trace is running already, and a process can have only one\n  Finish it first.")]
    TraceRunning,

    /// A CUPTI function failed.
    #[error(transparent)]
    Cupti(CallError),

    /// A function of the CUDA driver failed.
    #[error(transparent)]
    Cuda(CallError),
}

impl Error {
    pub(crate) fn from_cupti(cupti: &Cupti, function: &'static str, status: CUptiResult) -> Self {
        if status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED {
            return Self::ForeignSubscriber;
        }
        let mut name = ptr::null();
        // SAFETY: `name` stays null or becomes a static string.
        let name = unsafe {
            let _ = cupti.cuptiGetResultString(status, &mut name);
            ffi::string(name)
        };
        Self::Cupti(CallError {
            function,
            code: status.0,
            name,
            remedy: cupti_remedy(status),
        })
    }

    pub(crate) fn from_driver(driver: &Driver, function: &'static str, status: CUresult) -> Self {
        if status == CUDA_ERROR_NO_DEVICE {
            return Self::NoGpu;
        }
        let mut name = ptr::null();
        // SAFETY: `name` stays null or becomes a static string.
        let name = unsafe {
            let _ = driver.cuGetErrorName(status, &mut name);
            ffi::string(name)
        };
        Self::Cuda(CallError {
            function,
            code: status.0,
            name,
            remedy: driver_remedy(status),
        })
    }

    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let message = match payload.downcast::<String>() {
            Ok(text) => *text,
            Err(payload) => match payload.downcast::<&str>() {
                Ok(text) => (*text).to_owned(),
                Err(payload) => {
                    // Dropping a payload of the user's own type could panic again.
                    mem::forget(payload);
                    "(not text)".to_owned()
                }
            },
        };
        Self::HandlerPanicked { message }
    }

    /// With no driver, CUPTI's word for everything is "unknown error".
    pub(crate) fn blame_missing_driver(self) -> Self {
        match self {
            Self::Cupti(_) if Driver::load().is_none() => Self::NoDriver,
            other => other,
        }
    }

    /// Whether this is a CUPTI function failing with `status`.
    pub(crate) fn is(&self, status: CUptiResult) -> bool {
        matches!(self, Self::Cupti(error) if error.code == status.0)
    }
}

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
    /// The function's C name.
    pub fn function(&self) -> &'static str {
        self.function
    }

    /// The `CUptiResult` or `CUresult`, as a number.
    pub fn code(&self) -> u32 {
        self.code
    }

    /// What to do about it, if the code tells.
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
            "Tracing works without this. To allow GPU counters, run as root, give the container\n\
             CAP_SYS_ADMIN, or load the driver with NVreg_RestrictProfilingToAdminUsers=0."
        }
        CUPTI_ERROR_HARDWARE_BUSY => {
            "Another tool, such as DCGM or Nsight Compute, holds the GPU's counters.\n\
             Stop it (for DCGM, `dcgmi profile --pause`) and try again."
        }
        CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
        | CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_DEVICE
        | CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES
        | CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_WITH_MPS => {
            "Unified memory cannot be traced under MPS, or across GPUs with no peer access.\n\
             Leave one GPU in CUDA_VISIBLE_DEVICES, and stop MPS."
        }
        CUPTI_ERROR_NOT_INITIALIZED => {
            "CUPTI could not start. Check that `nvidia-smi` shows a GPU, and that\n\
             libnvperf_host.so and libnvperf_target.so lie beside libcupti."
        }
        CUPTI_ERROR_INVALID_DEVICE => {
            "The GPU may be newer than this CUPTI. Point CUPTI_PATH at a newer one."
        }
        CUPTI_ERROR_NOT_SUPPORTED | CUPTI_ERROR_NOT_COMPATIBLE => {
            "This GPU, driver or CUPTI cannot do that, or not together with what else was asked.\n\
             Ask for less at once, or use the CUPTI that matches the driver."
        }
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
