//! Domains, and the marks and ranges in them.

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr;

use cupti_sys::{
    NVTX_MESSAGE_TYPE_ASCII, NVTX_VERSION, nvtxDomainHandle_t, nvtxEventAttributes_t,
    nvtxMessageValue_t, nvtxPayloadData_t,
};

use super::client::{Attributes, PAYLOAD_TYPE_EXT, Pair, tool};
use crate::ids::{DomainId, RangeId};

/// A namespace for marks and ranges, so that a library's do not mix with its user's. A domain lasts
/// as long as the process, so make it once.
#[derive(Clone, Copy, Debug)]
pub struct Domain(pub(super) nvtxDomainHandle_t);

// SAFETY: NVTX's handles may be used from any thread, and this one is never destroyed.
unsafe impl Send for Domain {}
// SAFETY: the reasons for `Send` hold here too.
unsafe impl Sync for Domain {}

impl Domain {
    /// The domain of the marks and ranges that name none.
    pub const DEFAULT: Self = Self(ptr::null_mut());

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

    /// Does what [`mark`](super::mark) does, in this domain.
    pub fn mark(self, message: &str) {
        self.send(&tool().mark, message, None);
    }

    /// Does what [`range`](super::range) does, in this domain.
    pub fn range(self, message: &str) -> Range {
        self.push(message, None)
    }

    pub(super) fn push(self, message: &str, payload: Option<&nvtxPayloadData_t>) -> Range {
        self.send(&tool().push, message, payload);
        Range {
            domain: self,
            _stays_on_its_thread: PhantomData,
        }
    }

    /// Does what [`detached_range`](super::detached_range) does, in this domain.
    pub fn detached_range(self, message: &str) -> DetachedRange {
        let id = self.send(&tool().start, message, None).map(RangeId);
        DetachedRange { domain: self, id }
    }

    pub(super) fn send<R>(
        self,
        function: &Pair<Attributes, R>,
        message: &str,
        payload: Option<&nvtxPayloadData_t>,
    ) -> Option<R> {
        let message = c_string(message);
        let mut attributes = nvtxEventAttributes_t {
            version: NVTX_VERSION as u16,
            size: size_of::<nvtxEventAttributes_t>() as u16,
            messageType: NVTX_MESSAGE_TYPE_ASCII.0 as i32,
            message: nvtxMessageValue_t {
                ascii: message.as_ptr(),
            },
            ..Default::default()
        };
        if let Some(payload) = payload {
            // The reserved field holds the number of payloads.
            (attributes.payloadType, attributes.reserved0) = (PAYLOAD_TYPE_EXT, 1);
            attributes.payload.ullValue = ptr::from_ref(payload).expose_provenance() as u64;
        }
        // SAFETY: the domain is null or the tool's own, and the message and the payload outlive the call.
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
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}
