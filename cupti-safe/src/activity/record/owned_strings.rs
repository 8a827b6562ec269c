//! Copies of the strings and arrays that records point to.
//!
//! Most strings are CUPTI's, and any code in the process can make CUPTI free them, as PyTorch's
//! profiler may when it stops. A few things are the reader's to free. So each record is made to
//! point at copies of ours as CUPTI returns it.

use std::ffi::{CStr, c_char, c_void};
use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;

use cupti_sys::*;
use rustc_hash::FxHashMap;

use super::link::{NvLinkLayout, ports_at};
use super::marker::DECODED_PAYLOAD;
use super::{MarkerData, RawRecord, Record};
use crate::Version;
use crate::nvtx::Payload;
use crate::nvtx::payload::from_cupti;
use crate::stacks::memory::Checked;

pub(super) const PORTS: [usize; 2] = [
    offset_of!(CUpti_ActivityNvLink5, portDev0),
    offset_of!(CUpti_ActivityNvLink5, portDev1),
];

/// The copies for some records. The contents of a copy never move or change.
#[derive(Debug, Default)]
pub(crate) struct OwnedStrings {
    /// The strings are keyed by the original's address, since thousands of kernel records share one
    /// name.
    strings: FxHashMap<usize, Vec<u8>>,
    ports: Vec<Vec<u32>>,
    payloads: Vec<Arc<Payload>>,
}

impl OwnedStrings {
    /// Makes `record` point at copies that live as long as `self`. Gives `free_later` each pointer
    /// that CUPTI leaves to the reader to `free`.
    ///
    /// # Safety
    ///
    /// `record` is fit for [`RawRecord::new`], and nothing that the records given to `self` point
    /// to is changed or freed between the first call and the last, other than what `free_later` was
    /// given in an earlier call.
    #[inline]
    pub unsafe fn copy_for(
        &mut self,
        record: &mut [u8],
        version: Version,
        free_later: impl FnMut(*mut c_void),
    ) {
        // SAFETY: the caller keeps the contract above.
        let decoded = Record::decode(unsafe { RawRecord::new(record, version) });
        let strings = decoded.string_offsets();
        let mut port_count = None;
        let to_free = match decoded {
            Record::Overhead(overhead) if version >= Version::new(12, 4) => {
                let whole = overhead.0.whole::<CUpti_ActivityOverhead3>();
                [
                    whole.map_or(ptr::null_mut(), |record| record.overheadData),
                    ptr::null_mut(),
                ]
            }
            Record::DeviceInfo(_) if version >= Version::new(13, 0) => {
                let name = offset_of!(CUpti_ActivityDevice6, name);
                [pointer_at(record, name), ptr::null_mut()]
            }
            Record::NvLink(link)
                if matches!(NvLinkLayout::of(link.0), Some(NvLinkLayout::Pointers(_))) =>
            {
                port_count = Some(link.link_count() as usize);
                PORTS.map(|offset| pointer_at(record, offset))
            }
            Record::MarkerData(data) => {
                // SAFETY: the caller keeps the contract above.
                let (payload, to_free) = unsafe { payload_of(data) };
                if let Some(payload) = payload {
                    self.payloads.push(set_payload(record, payload));
                }
                to_free
            }
            _ => [ptr::null_mut(); 2],
        };

        for offset in strings.into_iter().flatten() {
            let original = pointer_at(record, offset).cast::<c_char>();
            if !original.is_null() {
                let copy = || {
                    // SAFETY: the caller keeps the contract above.
                    let text = unsafe { CStr::from_ptr(original) };
                    text.to_bytes_with_nul().to_vec()
                };
                let copy = self.strings.entry(original.addr()).or_insert_with(copy);
                point(record, offset, copy.as_ptr());
            }
        }
        if let Some(count) = port_count {
            for (offset, original) in PORTS
                .into_iter()
                .zip(to_free)
                .filter(|(_, ports)| !ports.is_null())
            {
                // SAFETY: the caller keeps the contract above.
                let copy = unsafe { ports_at(original.cast(), count) }.to_vec();
                point(record, offset, copy.as_ptr());
                self.ports.push(copy);
            }
        }
        to_free
            .into_iter()
            .filter(|pointer| !pointer.is_null())
            .for_each(free_later);
    }

    /// Makes `record` point at copies of its strings, whatever its pointers are. A string that cannot
    /// be read becomes empty.
    pub fn copy_checked(&mut self, record: &mut [u8], version: Version, memory: &Checked) {
        // SAFETY: no pointer of the record is followed.
        let offsets = Record::decode(unsafe { RawRecord::new(record, version) }).string_offsets();
        for offset in offsets.into_iter().flatten() {
            let original = pointer_at(record, offset).addr();
            let copy = || {
                memory
                    .c_string(original)
                    .unwrap_or_default()
                    .into_bytes_with_nul()
            };
            let copy = self.strings.entry(original).or_insert_with(copy);
            point(record, offset, copy.as_ptr());
        }
    }
}

/// Returns a copy of the record's structured payload, and what CUPTI leaves to the reader to free.
///
/// # Safety
///
/// If the record has CUPTI's copy of a payload, that copy has not been freed.
unsafe fn payload_of(data: MarkerData) -> (Option<Payload>, [*mut c_void; 2]) {
    let (kind, address) = data.raw_payload();
    let copy = ptr::with_exposed_provenance_mut::<nvtxPayloadData_t>(address);
    if kind != CUPTI_METRIC_VALUE_KIND_NVTX_EXTENDED_PAYLOAD || copy.is_null() {
        return (data.structured_payload().cloned(), [ptr::null_mut(); 2]);
    }
    let whole = data.0.whole::<CUpti_ActivityMarkerData2>();
    // SAFETY: the caller's promise.
    unsafe {
        let payload = whole.map(|whole| from_cupti::read(whole.cuptiDomainId, &*copy));
        (
            Some(payload.unwrap_or_default()),
            [(*copy).payload.cast_mut(), copy.cast()],
        )
    }
}

/// Makes a `MarkerData` record point to `payload`, for as long as the result lives.
pub(super) fn set_payload(record: &mut [u8], payload: Payload) -> Arc<Payload> {
    let (payload, kind) = (Arc::new(payload), DECODED_PAYLOAD.0.to_ne_bytes());
    record[offset_of!(CUpti_ActivityMarkerData2, payloadKind)..][..kind.len()]
        .copy_from_slice(&kind);
    point(
        record,
        offset_of!(CUpti_ActivityMarkerData2, payload),
        Arc::as_ptr(&payload),
    );
    payload
}

fn pointer_at(record: &[u8], offset: usize) -> *mut c_void {
    let bytes = record[offset..].first_chunk().copied().unwrap_or_default();
    ptr::with_exposed_provenance_mut(usize::from_ne_bytes(bytes))
}

pub(super) fn point<T>(record: &mut [u8], offset: usize, to: *const T) {
    let bytes = to.expose_provenance().to_ne_bytes();
    record[offset..][..bytes.len()].copy_from_slice(&bytes);
}
