//! Records of NVTX's marks, ranges and names.

use std::mem::offset_of;

use cupti_sys::*;

use crate::nvtx::Payload;
use crate::{ContextId, DeviceId, MarkerId, Name, StreamId, ThreadId};

/// As a buffer is completed, CUPTI's copy of a structured payload is read, and the record gets this
/// kind of payload. The record then points to a [`Payload`] that lives as long as its strings.
pub(super) const DECODED_PAYLOAD: CUpti_MetricValueKind = CUpti_MetricValueKind(0x7fff_0001);

view! {
    /// An NVTX mark, or one end of a range.
    #[doc(alias = "CUpti_ActivityMarker")]
    pub struct Marker: CUpti_ActivityMarker2 + instant {
        /// Returns whether the marker is a mark, a range's start or a range's end.
        pub fn edge(flags) -> MarkerEdge { MarkerEdge(flags & 0b111) }
        /// Returns the id that ties a range's end to its start.
        pub fn id(id) -> MarkerId { MarkerId(id) }
        /// Returns the message. An end has none.
        pub fn name(name) -> Option<Name<'a>> { name.if_any() }
        /// Returns the domain, or `None` for the default one.
        pub fn domain(domain) -> Option<Name<'a>> { domain.if_any() }
        /// Returns the thread that made the marker.
        pub fn object(objectKind, objectId) -> Option<Object> { Object::new(objectKind, objectId) }
    }
}

open_enum! {
    /// Which part of a mark or range a [`Marker`] is.
    pub struct MarkerEdge {
        MARK = CUPTI_ACTIVITY_FLAG_MARKER_INSTANTANEOUS => "mark",
        START = CUPTI_ACTIVITY_FLAG_MARKER_START => "start",
        END = CUPTI_ACTIVITY_FLAG_MARKER_END => "end",
    }
}

view! {
    /// What a mark or range has besides its message.
    #[doc(alias = "CUpti_ActivityMarkerData")]
    pub struct MarkerData: CUpti_ActivityMarkerData2 {
        /// Returns the [`Marker`] that this data belongs to.
        pub fn id(id) -> MarkerId { MarkerId(id) }
        /// Returns the marker's colour as `0xAARRGGBB`, if it has one.
        pub fn color(flags, color) -> Option<u32> {
            (flags & CUPTI_ACTIVITY_FLAG_MARKER_COLOR_ARGB.0 != 0).then_some(color)
        }
        /// Returns the marker's category. 0 is none.
        pub fn category(category) -> u32 { category }
        /// Returns the number attached to the marker. CUPTI gives 0 if there was none, and a
        /// [structured payload](Self::structured_payload) is `None`.
        pub fn payload(payloadKind, payload) -> Option<MarkerPayload> {
            match CUpti_MetricValueKind(payloadKind) {
                CUPTI_METRIC_VALUE_KIND_UINT64 => Some(MarkerPayload::Unsigned(payload)),
                CUPTI_METRIC_VALUE_KIND_INT64 => Some(MarkerPayload::Signed(payload as i64)),
                CUPTI_METRIC_VALUE_KIND_DOUBLE => Some(MarkerPayload::Float(f64::from_bits(payload))),
                _ => None,
            }
        }
    }
}

impl<'a> MarkerData<'a> {
    /// Returns the named values that are attached to the marker. If the program has attached several
    /// payloads, this is the first. CUPTI records them from 13.0 on.
    pub fn structured_payload(&self) -> Option<&'a Payload> {
        let (kind, address) = self.raw_payload();
        // SAFETY: a record of this kind points to a payload that lives as long as its strings.
        (kind == DECODED_PAYLOAD).then(|| unsafe { &*std::ptr::with_exposed_provenance(address) })
    }

    /// Returns the payload's kind, and its bits as an address.
    pub(super) fn raw_payload(&self) -> (CUpti_MetricValueKind, usize) {
        let kind = offset_of!(CUpti_ActivityMarkerData2, payloadKind);
        let payload = offset_of!(CUpti_ActivityMarkerData2, payload);
        // SAFETY: the view reads both fields, so the record has them.
        unsafe {
            let kind = self.0.read(kind, |kind: &u32| *kind);
            (
                CUpti_MetricValueKind(kind),
                self.0.read(payload, |bits: &u64| *bits) as usize,
            )
        }
    }
}

/// The number attached to a mark or range.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MarkerPayload {
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A floating-point number.
    Float(f64),
}

view! {
    /// A thread, GPU, context or stream was given a name through NVTX.
    #[doc(alias = "CUpti_ActivityName")]
    pub struct ObjectName: CUpti_ActivityName {
        /// Returns what was named.
        pub fn object(objectKind, objectId) -> Option<Object> { Object::new(objectKind, objectId) }
        /// Returns the object's name.
        pub fn name(name) -> Name<'a> { name }
    }
}

/// What a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "CUpti_ActivityObjectKindId")]
#[non_exhaustive]
pub enum Object {
    /// The process with this id.
    Process(u32),
    /// A thread of this process.
    Thread(ThreadId),
    /// A GPU.
    Device(DeviceId),
    /// A context.
    Context(ContextId),
    /// A stream.
    Stream(StreamId),
}

impl Object {
    /// Picks the object's id from `ids`, which are a process and a thread, or a GPU, a context and
    /// a stream.
    pub(super) fn new(kind: u32, ids: [u32; 3]) -> Option<Self> {
        Some(match CUpti_ActivityObjectKind(kind) {
            CUPTI_ACTIVITY_OBJECT_PROCESS => Self::Process(ids[0]),
            CUPTI_ACTIVITY_OBJECT_THREAD => Self::Thread(ThreadId(ids[1])),
            CUPTI_ACTIVITY_OBJECT_DEVICE => Self::Device(DeviceId(ids[0])),
            CUPTI_ACTIVITY_OBJECT_CONTEXT => Self::Context(ContextId(ids[1])),
            CUPTI_ACTIVITY_OBJECT_STREAM => Self::Stream(StreamId(ids[2])),
            _ => return None,
        })
    }
}
