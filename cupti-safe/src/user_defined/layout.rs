//! Where CUPTI says that a record's fields are, checked before anything is read.

use std::ops::Range;
use std::slice;

use cupti_sys::{CUpti_ActivityRecordLayout, CUpti_BufferCallbackCompleteInfo};

use super::table::Table;

/// The id of the field that holds a record's kind is the same for every kind.
pub(super) const KIND_ID: u32 = cupti_sys::KERNEL_FIELD_KIND.0;
/// Each record starts with its kind.
pub(super) const KIND_BYTES: Range<usize> = 0..4;

/// The places of a table's fields. They lie within the record, and do not overlap.
#[derive(Debug)]
pub(super) struct Layout {
    pub record_size: usize,
    /// The bytes of each chosen field, in the table's order. None has more than 8.
    pub fields: Vec<Range<usize>>,
}

/// Returns the layout that came with a buffer for records of `kind`, if there is one.
///
/// # Safety
///
/// `info` is what CUPTI has passed to the running "buffer completed" callback.
pub(super) unsafe fn find(
    info: Option<&CUpti_BufferCallbackCompleteInfo>,
    kind: u32,
) -> Option<&CUpti_ActivityRecordLayout> {
    let (info, index) = (info?, kind as usize);
    if info.ppRecordLayouts.is_null() || index >= info.numRecordLayouts {
        return None;
    }
    // SAFETY: the array has that many pointers, and each is null or valid during the callback.
    unsafe { info.ppRecordLayouts.add(index).read().as_ref() }
}

impl Layout {
    /// Returns `None` if `raw` lacks a field of `table`, or cannot be true.
    ///
    /// # Safety
    ///
    /// `raw` comes from [`find`].
    pub unsafe fn check(raw: &CUpti_ActivityRecordLayout, table: &Table) -> Option<Self> {
        if raw.pEntries.is_null() {
            return None;
        }
        // SAFETY: CUPTI's array has that many entries.
        let entries = unsafe { slice::from_raw_parts(raw.pEntries, raw.numFields) };
        // A later release with longer entries would have its array misread.
        if entries.first()?.structSize > size_of_val(&entries[0]) {
            return None;
        }
        let place = |id: u32| {
            let entry = entries.iter().find(|entry| entry.fieldId as u32 == id)?;
            let end = entry.offset.checked_add(entry.size)?;
            let has_right_size = if table.kind.is_string(id) {
                entry.size == size_of::<*const u8>()
            } else {
                matches!(entry.size, 1 | 2 | 4 | 8)
            };
            (has_right_size && end <= raw.recordSize).then_some(entry.offset..end)
        };
        let places = table.field_ids.iter().map(|&id| place(id));
        let fields: Vec<_> = places.collect::<Option<_>>()?;

        let mut sorted = fields.clone();
        sorted.push(KIND_BYTES);
        sorted.sort_by_key(|bytes| bytes.start);
        let are_apart = sorted.windows(2).all(|pair| pair[0].end <= pair[1].start);
        let record_size = raw.recordSize;
        are_apart.then_some(Self {
            record_size,
            fields,
        })
    }
}

/// Reads an unsigned number of at most 8 bytes. CUDA runs only on little-endian machines.
pub(super) fn read_number(bytes: &[u8]) -> u64 {
    let mut number = [0; 8];
    number[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(number)
}
