//! Events of the synchronize domain.

use cupti_sys::{CUPTI_CBID_SYNCHRONIZE_STREAM_SYNCHRONIZED, CUpti_SynchronizeData};

use crate::{ContextId, StreamId, handles};

/// A wait for a stream or for a whole context has ended.
#[derive(Debug)]
#[doc(alias = "CUpti_SynchronizeData")]
pub struct Synchronized<'a> {
    is_stream: bool,
    data: &'a CUpti_SynchronizeData,
}

impl<'a> Synchronized<'a> {
    /// # Safety
    ///
    /// `data` is what CUPTI passed for `id`, and the callback lasts for `'a`.
    pub(super) unsafe fn new(id: u32, data: &'a CUpti_SynchronizeData) -> Self {
        let is_stream = id == CUPTI_CBID_SYNCHRONIZE_STREAM_SYNCHRONIZED.0;
        Self { is_stream, data }
    }

    /// Returns the context.
    pub fn context_id(&self) -> Option<ContextId> {
        // SAFETY: the context lives through the callback.
        unsafe { handles::context_id(self.data.context) }.ok()
    }

    /// Returns the stream, or `None` if the wait was for the whole context.
    pub fn stream_id(&self) -> Option<StreamId> {
        if !self.is_stream {
            return None;
        }
        // SAFETY: the context and the stream live through the callback.
        unsafe { handles::stream_id(self.data.context, self.data.stream, false) }.ok()
    }
}
