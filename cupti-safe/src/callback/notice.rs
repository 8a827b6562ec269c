//! Events of the state domain.

use std::borrow::Cow;

use cupti_sys::CUpti_StateData;

use crate::Name;

open_enum! {
    /// How bad a [`Notice`] is.
    #[doc(alias = "CUpti_CallbackIdState")]
    pub struct Severity {
        /// CUPTI shuts itself down after such an error.
        FATAL = CUPTI_CBID_STATE_FATAL_ERROR => "fatal error",
        ERROR = CUPTI_CBID_STATE_ERROR => "error",
        WARNING = CUPTI_CBID_STATE_WARNING => "warning",
    }
}

/// Something went wrong in CUPTI, where no call of ours could return it.
#[derive(Debug)]
#[doc(alias = "CUpti_StateData")]
pub struct Notice<'a> {
    severity: Severity,
    code: u32,
    message: Cow<'a, str>,
}

impl<'a> Notice<'a> {
    /// Reads a notice. Returns `None` for an id that may have other data.
    ///
    /// # Safety
    ///
    /// `data` is what CUPTI passed for `id`, and the callback lasts for `'a`.
    pub(super) unsafe fn new(id: u32, data: &'a CUpti_StateData) -> Option<Self> {
        let severity = Severity(id);
        if ![Severity::FATAL, Severity::ERROR, Severity::WARNING].contains(&severity) {
            return None;
        }
        // SAFETY: these ids have a notification, whose message is null or a string.
        let (code, message) = unsafe {
            let notification = data.__bindgen_anon_1.notification;
            (notification.result.0, Name::from_ptr(notification.message))
        };
        let message = message.text();
        Some(Self {
            severity,
            code,
            message,
        })
    }

    /// Returns how bad the notice is.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// Returns the `CUptiResult`, as a number.
    pub fn code(&self) -> u32 {
        self.code
    }

    /// Returns CUPTI's message, which may be empty.
    pub fn message(&self) -> &str {
        &self.message
    }
}
