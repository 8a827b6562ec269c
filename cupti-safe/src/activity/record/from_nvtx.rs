//! Lays the NVTX calls that an injected tool has got out as CUPTI's records.

use std::ffi::{CString, c_char};
use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;

use cupti_sys::*;

use super::marker::DECODED_PAYLOAD;
use super::owned_strings::point;
use super::{MarkerEdge, MarkerPayload, Object, OwnedRecord, RawRecord, Record};
use crate::nvtx::Payload;
use crate::os::fork;
use crate::{ThreadId, Version};

/// A mark, or one end of a range.
#[derive(Clone)]
pub(crate) struct NvtxMarker {
    pub edge: MarkerEdge,
    pub id: u32,
    pub time: u64,
    pub thread: ThreadId,
    pub domain: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
    pub data: Option<Arc<NvtxData>>,
}

/// What a mark or a range has besides its message.
#[derive(Default, PartialEq)]
pub(crate) struct NvtxData {
    pub color: Option<u32>,
    pub category: u32,
    pub payload: Option<MarkerPayload>,
    pub structured_payload: Option<Payload>,
}

impl NvtxMarker {
    pub fn record(&self) -> OwnedRecord {
        type Layout = CUpti_ActivityMarker2;
        let mut draft = Draft::new::<Layout>(CUPTI_ACTIVITY_KIND_MARKER);
        draft.set(offset_of!(Layout, flags), self.edge.get().to_ne_bytes());
        draft.set(offset_of!(Layout, timestamp), self.time.to_ne_bytes());
        draft.set(offset_of!(Layout, id), self.id.to_ne_bytes());
        draft.set_object(offset_of!(Layout, objectKind), Object::Thread(self.thread));
        let [name, domain] = [&self.name, &self.domain].map(|text| text.as_deref().map(c_string));
        point(&mut draft.0, offset_of!(Layout, name), pointer_to(&name));
        point(
            &mut draft.0,
            offset_of!(Layout, domain),
            pointer_to(&domain),
        );
        // SAFETY: each field has its type, and the strings are still there.
        unsafe { draft.finish() }
    }

    pub fn data_record(&self) -> Option<OwnedRecord> {
        type Layout = CUpti_ActivityMarkerData2;
        let data = self.data.as_deref()?;
        let mut draft = Draft::new::<Layout>(CUPTI_ACTIVITY_KIND_MARKER_DATA);
        draft.set(offset_of!(Layout, id), self.id.to_ne_bytes());
        draft.set(offset_of!(Layout, category), data.category.to_ne_bytes());
        if let Some(color) = data.color {
            draft.set(
                offset_of!(Layout, flags),
                CUPTI_ACTIVITY_FLAG_MARKER_COLOR_ARGB.0.to_ne_bytes(),
            );
            draft.set(offset_of!(Layout, color), color.to_ne_bytes());
        }
        let (kind, bits) = match (&data.structured_payload, data.payload) {
            (Some(payload), _) => (
                DECODED_PAYLOAD,
                ptr::from_ref(payload).expose_provenance() as u64,
            ),
            (_, Some(MarkerPayload::Signed(number))) => {
                (CUPTI_METRIC_VALUE_KIND_INT64, number as u64)
            }
            (_, Some(MarkerPayload::Float(number))) => {
                (CUPTI_METRIC_VALUE_KIND_DOUBLE, number.to_bits())
            }
            (_, Some(MarkerPayload::Unsigned(number))) => (CUPTI_METRIC_VALUE_KIND_UINT64, number),
            (None, None) => (CUPTI_METRIC_VALUE_KIND_UINT64, 0),
        };
        draft.set(offset_of!(Layout, payloadKind), kind.0.to_ne_bytes());
        draft.set(offset_of!(Layout, payload), bits.to_ne_bytes());
        // SAFETY: each field has its type, and the payload is still there.
        Some(unsafe { draft.finish() })
    }
}

impl OwnedRecord {
    /// Makes the record that names a thread or a stream.
    pub(crate) fn of_name(object: Object, name: &str) -> Self {
        type Layout = CUpti_ActivityName;
        let (mut draft, name) = (
            Draft::new::<Layout>(CUPTI_ACTIVITY_KIND_NAME),
            c_string(name),
        );
        draft.set_object(offset_of!(Layout, objectKind), object);
        point(&mut draft.0, offset_of!(Layout, name), name.as_ptr());
        // SAFETY: each field has its type, and the string is still there.
        unsafe { draft.finish() }
    }
}

/// The bytes of a record whose fields are being set.
struct Draft(Vec<u8>);

impl Draft {
    fn new<Layout>(kind: CUpti_ActivityKind) -> Self {
        let mut draft = Self(vec![0; size_of::<Layout>()]);
        draft.set(0, kind.0.to_ne_bytes());
        draft
    }

    fn set<const N: usize>(&mut self, offset: usize, bytes: [u8; N]) {
        self.0[offset..][..N].copy_from_slice(&bytes);
    }

    /// Sets an object's kind, and the three ids that follow the kind.
    fn set_object(&mut self, offset: usize, object: Object) {
        let words = match object {
            Object::Thread(thread) => [
                CUPTI_ACTIVITY_OBJECT_THREAD.0,
                fork::process_id(),
                thread.get(),
                0,
            ],
            Object::Stream(stream) => [CUPTI_ACTIVITY_OBJECT_STREAM.0, 0, 0, stream.get()],
            _ => [0; 4],
        };
        for (index, word) in words.into_iter().enumerate() {
            self.set(offset + index * size_of::<u32>(), word.to_ne_bytes());
        }
    }

    /// # Safety
    ///
    /// The bytes are fit for [`RawRecord::new`].
    unsafe fn finish(self) -> OwnedRecord {
        // SAFETY: the caller's promise. `from` copies what the record points to.
        Record::decode(unsafe { RawRecord::new(&self.0, Version::NEWEST) }).into()
    }
}

/// Converts a text that came from a C string, and so has no zero in it.
fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

fn pointer_to(text: &Option<CString>) -> *const c_char {
    text.as_deref().map_or(ptr::null(), |text| text.as_ptr())
}
