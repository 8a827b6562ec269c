//! NVTX: names for the parts of your program, which traces and callbacks then see.
//!
//! ```no_run
//! use cupti_safe::nvtx;
//!
//! # fn launch_kernels() {}
//! let step = nvtx::range("step");
//! launch_kernels();
//! nvtx::mark("launched");
//! drop(step);
//! ```
//!
//! Marks and ranges arrive as [`Marker`](crate::activity::Marker) records and
//! [`NvtxEvent`](crate::callback::NvtxEvent)s, with no variable to set. The first call here loads
//! CUPTI; where there is none, the calls all do nothing. The calls go to CUPTI alone, not to
//! another tool that `NVTX_INJECTION64_PATH` may name.
//!
//! Code in other languages has its own copy of NVTX, which reaches CUPTI only if
//! `NVTX_INJECTION64_PATH` is set to [`Library::path`](crate::Library::path).

mod client;

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr;

use cupti_sys::{
    NVTX_MESSAGE_TYPE_ASCII, NVTX_VERSION, nvtxDomainHandle_t, nvtxEventAttributes_t,
    nvtxMessageValue_t,
};

use crate::ThreadId;
use client::{Attributes, Pair, tool};

pub use crate::ids::{DomainId, RangeId};

/// Marks this moment.
#[doc(alias = "nvtxMarkA")]
pub fn mark(message: &str) {
    Domain::DEFAULT.mark(message);
}

/// Begins a range within this thread's current one. The range ends when it is dropped.
#[doc(alias = "nvtxRangePushA", alias = "nvtxRangePop")]
pub fn range(message: &str) -> Range {
    Domain::DEFAULT.range(message)
}

/// Begins a range that may overlap others, and may be dropped on any thread.
#[doc(alias = "nvtxRangeStartA", alias = "nvtxRangeEnd")]
pub fn detached_range(message: &str) -> DetachedRange {
    Domain::DEFAULT.detached_range(message)
}

/// Names the calling thread.
#[doc(alias = "nvtxNameOsThreadA")]
pub fn name_thread(name: &str) {
    if let Some(name_thread) = tool().name_thread {
        // SAFETY: the name outlives the call.
        unsafe { name_thread(ThreadId::current().get(), c_string(name).as_ptr()) };
    }
}

/// Returns whether CUPTI has supplied the function behind [`mark`].
pub(crate) fn reaches_cupti() -> bool {
    tool().mark.is_supplied()
}

/// A namespace for marks and ranges, so that a library's do not mix with its user's. A domain lasts
/// as long as the process, so make it once.
#[derive(Clone, Copy, Debug)]
pub struct Domain(nvtxDomainHandle_t);

// SAFETY: NVTX's handles may be used from any thread, and this one is never destroyed.
unsafe impl Send for Domain {}
// SAFETY: the reasons for `Send` hold here too.
unsafe impl Sync for Domain {}

impl Domain {
    const DEFAULT: Self = Self(ptr::null_mut());

    /// Returns the domain with this name.
    #[doc(alias = "nvtxDomainCreateA")]
    pub fn new(name: &str) -> Self {
        let Some(create_domain) = tool().create_domain else {
            return Self::DEFAULT;
        };
        // SAFETY: the name outlives the call.
        Self(unsafe { create_domain(c_string(name).as_ptr()) })
    }

    /// Returns the id by which callbacks refer to the domain, or `None` if there is no CUPTI.
    pub fn id(self) -> Option<DomainId> {
        (!self.0.is_null()).then_some(DomainId(self.0 as u64))
    }

    /// Does what [`mark`] does, in this domain.
    pub fn mark(self, message: &str) {
        self.send(&tool().mark, message);
    }

    /// Does what [`range`] does, in this domain.
    pub fn range(self, message: &str) -> Range {
        self.send(&tool().push, message);
        Range {
            domain: self,
            _stays_on_its_thread: PhantomData,
        }
    }

    /// Does what [`detached_range`] does, in this domain.
    pub fn detached_range(self, message: &str) -> DetachedRange {
        let id = self.send(&tool().start, message).map(RangeId);
        DetachedRange { domain: self, id }
    }

    fn send<R>(self, function: &Pair<Attributes, R>, message: &str) -> Option<R> {
        let message = c_string(message);
        let attributes = nvtxEventAttributes_t {
            version: NVTX_VERSION as u16,
            size: size_of::<nvtxEventAttributes_t>() as u16,
            messageType: NVTX_MESSAGE_TYPE_ASCII.0 as i32,
            message: nvtxMessageValue_t {
                ascii: message.as_ptr(),
            },
            ..Default::default()
        };
        // SAFETY: the domain is null or the tool's own, and the message outlives the call.
        unsafe { function.call(self.0, &attributes) }
    }
}

/// A range of one thread. Dropping it ends that thread's innermost range of its
/// domain, so drop them in the reverse of their order.
#[derive(Debug)]
#[must_use = "dropping a range ends it"]
pub struct Range {
    domain: Domain,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Range {
    fn drop(&mut self) {
        // SAFETY: the domain is null or the tool's own.
        unsafe { tool().pop(self.domain.0) };
    }
}

/// A range that belongs to no thread. The range ends when it is dropped.
#[derive(Debug)]
#[must_use = "dropping a range ends it"]
pub struct DetachedRange {
    domain: Domain,
    id: Option<RangeId>,
}

impl Drop for DetachedRange {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            // SAFETY: the domain is null or the tool's own, and so is the id.
            unsafe { tool().end.call(self.domain.0, id.0) };
        }
    }
}

/// Converts `text` for C. A zero byte would end the text early, so it is replaced.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}
