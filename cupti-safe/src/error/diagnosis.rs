//! Which error a C function's status or a panic stands for.

use std::any::Any;
use std::mem;

use cupti_sys::*;

use super::{CallError, Error};

impl Error {
    pub(crate) fn from_cupti(cupti: &Cupti, function: &'static str, status: CUptiResult) -> Self {
        let call = CallError::from_cupti(cupti, function, status);
        match status {
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
                Self::ForeignSubscriber { name: None }
            }
            CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
            | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
                Self::CountersForbidden(call)
            }
            CUPTI_ERROR_HARDWARE_BUSY => Self::CountersBusy(call),
            _ => Self::Cupti(call),
        }
    }

    pub(crate) fn from_driver(driver: &Driver, function: &'static str, status: CUresult) -> Self {
        match status {
            CUDA_ERROR_NO_DEVICE => Self::NoGpu,
            _ => Self::Cuda(CallError::from_driver(driver, function, status)),
        }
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

    /// Replaces a failure of CUPTI's with `NoDriver` if there is no driver. CUPTI then says only
    /// "unknown error".
    pub(crate) fn blame_missing_driver(self) -> Self {
        match self {
            Self::Cupti(_) if Driver::load().is_none() => Self::NoDriver,
            other => other,
        }
    }

    /// Adds the name that `cuptiSubscribe_v2` gave for the subscriber that is in the way.
    pub(crate) fn with_subscriber_name(self, name: String) -> Self {
        let is_given = |name: &String| !name.is_empty() && !name.ends_with("<not provided>");
        match self {
            Self::ForeignSubscriber { .. } => Self::ForeignSubscriber {
                name: Some(name).filter(is_given),
            },
            other => other,
        }
    }

    /// Returns whether this is a CUPTI function failing with `status`.
    pub(crate) fn is(&self, status: CUptiResult) -> bool {
        matches!(self, Self::Cupti(error) if error.code() == status.0)
    }
}
