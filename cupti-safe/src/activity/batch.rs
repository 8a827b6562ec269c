//! A completed buffer, with an index of its records and copies of their strings.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use cupti_sys::Cupti;

use super::buffer::Buffer;
use super::loss::Loss;
use super::record::{OwnedStrings, RawRecord, Record};
use super::stepping::for_each_record;
use crate::{Timestamp, Version};

/// This is a little under the mean size of a kernel's record and its call's.
const USUAL_RECORD_BYTES: usize = 120;

/// One buffer's worth of records, as a [`StreamingTrace`](super::StreamingTrace)
/// hands them over.
pub struct Batch {
    buffer: Buffer,
    /// Each range says where a record lies in the buffer.
    bounds: Vec<Range<usize>>,
    version: Version,
    _strings: OwnedStrings,
    /// This many records should have a duration, and have none.
    untimed: u64,
    /// This is false if CUPTI met bytes that it could not step over.
    is_whole: bool,
}

impl Batch {
    /// # Safety
    ///
    /// CUPTI is returning `buffer` just now, so what its records point to is live.
    pub(super) unsafe fn new(cupti: &Cupti, mut buffer: Buffer) -> Self {
        let version = cupti.version();
        let mut bounds = Vec::with_capacity(buffer.bytes().len() / USUAL_RECORD_BYTES);
        let mut strings = OwnedStrings::default();
        let (mut to_free, mut untimed) = (BTreeSet::new(), 0);
        // SAFETY: each `record` is one record of this CUPTI, and the caller has promised the rest.
        let is_whole = unsafe {
            for_each_record(cupti, buffer.bytes_mut(), |record, place| {
                bounds.push(place);
                untimed += u64::from(Record::decode(RawRecord::new(record, version)).is_untimed());
                strings.copy_for(record, version, |pointer| to_free.extend([pointer]));
            })
        };
        for pointer in to_free {
            // SAFETY: CUPTI got the pointer from `malloc` and left it to us. No view reads it now.
            unsafe { libc::free(pointer) };
        }
        Self {
            buffer,
            bounds,
            version,
            _strings: strings,
            untimed,
            is_whole,
        }
    }

    /// Returns the records, in the order that CUPTI stored them, which is not that of their times.
    #[doc(alias = "cuptiActivityGetNextRecord")]
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.bounds.iter().map(|bounds| {
            let bytes = &self.buffer.bytes()[bounds.clone()];
            // SAFETY: these bytes are one record of this version, and point into `_strings`.
            Record::decode(unsafe { RawRecord::new(bytes, self.version) })
        })
    }

    /// Returns how many records the batch has.
    pub fn len(&self) -> usize {
        self.bounds.len()
    }

    /// Returns whether the batch has no record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets the records that were over before `time`. A record that has no time goes with its
    /// neighbours: CUPTI only appends, so such a record is old unless it follows a new one.
    pub(super) fn forget_records_before(&mut self, time: Timestamp) {
        let mut has_seen_new = false;
        let mut verdicts = Vec::with_capacity(self.len());
        for record in self.records() {
            let last_time = record.end().or(record.start());
            let is_new = last_time.map_or(has_seen_new, |last| last >= time);
            has_seen_new |= is_new;
            verdicts.push(is_new);
        }
        let mut verdicts = verdicts.into_iter();
        self.bounds.retain(|_| verdicts.next() == Some(true));
        self.untimed = self.records().filter(Record::is_untimed).count() as u64;
    }

    /// Returns what is missing from this batch's records.
    pub(super) fn loss(&self) -> Loss {
        Loss::of_buffer(self.untimed, !self.is_whole)
    }

    /// Returns the number of the trace that allocated the buffer.
    pub(super) fn trace(&self) -> u64 {
        self.buffer.trace
    }

    /// Discards the records, and returns the buffer ready to be given to CUPTI again.
    pub(super) fn into_buffer(mut self) -> Buffer {
        self.buffer.clear();
        self.buffer
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.records()).finish()
    }
}
