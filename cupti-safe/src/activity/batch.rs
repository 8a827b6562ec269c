//! A completed buffer, with an index of its records and copies of their strings.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use cupti_sys::Cupti;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::buffer::Buffer;
use super::loss::Loss;
use super::record::{OwnedRecord, OwnedStrings, RawRecord, Record};
use super::stepping::for_each_record;
use crate::{Timestamp, Version};

/// This is a little under the mean size of a kernel's record and its call's.
const USUAL_RECORD_BYTES: usize = 120;

/// One buffer's worth of records, as a [`StreamingTrace`](super::StreamingTrace)
/// hands them over. For a test, `collect` makes a batch of records that were
/// [made up](super::RecordBuilder) or [loaded](crate::capture).
pub struct Batch {
    buffer: Buffer,
    /// Each range says where a record lies in the buffer.
    bounds: Vec<Range<usize>>,
    version: Version,
    _strings: OwnedStrings,
    /// A batch that does not come from CUPTI has its records here, and none in the buffer.
    collected: Vec<OwnedRecord>,
    /// This many records should have a duration, and have none.
    untimed: u64,
    /// This is false if CUPTI met bytes that it could not step over.
    is_whole: bool,
}

impl Batch {
    /// Leaves out the records at the offsets of `handed_over`.
    ///
    /// # Safety
    ///
    /// CUPTI is returning the records in `buffer` just now, so what they point to is live.
    pub(super) unsafe fn new(
        cupti: &Cupti,
        mut buffer: Buffer,
        handed_over: &BTreeSet<usize>,
    ) -> Self {
        let version = cupti.version();
        let mut bounds = Vec::with_capacity(buffer.bytes().len() / USUAL_RECORD_BYTES);
        let mut strings = OwnedStrings::default();
        let (mut to_free, mut untimed) = (BTreeSet::new(), 0);
        // SAFETY: each `record` is one record of this CUPTI, and the caller has promised the rest.
        let is_whole = unsafe {
            for_each_record(cupti, buffer.bytes_mut(), |record, place| {
                if handed_over.contains(&place.start) {
                    return;
                }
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
            collected: Vec::new(),
            untimed,
            is_whole,
        }
    }

    /// Returns the records, in the order that CUPTI stored them, which is not that of their times.
    #[doc(alias = "cuptiActivityGetNextRecord")]
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        let in_buffer = self.bounds.iter().map(|bounds| {
            let bytes = &self.buffer.bytes()[bounds.clone()];
            // SAFETY: these bytes are one record of this version, and point into `_strings`.
            unsafe { RawRecord::new(bytes, self.version) }
        });
        let collected = self.collected.iter().map(OwnedRecord::raw);
        in_buffer.chain(collected).map(Record::decode)
    }

    /// Returns how many records the batch has.
    pub fn len(&self) -> usize {
        self.bounds.len() + self.collected.len()
    }

    pub(super) fn bytes(&self) -> usize {
        let in_buffer = self.bounds.iter().map(Range::len);
        let collected = self.collected.iter().map(|owned| owned.raw().bytes().len());
        in_buffer.chain(collected).sum()
    }

    /// Returns whether the batch has no record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets the records that were over before `time`. A record that has no time goes with its
    /// neighbours: CUPTI only appends, so such a record is old unless it follows a new one.
    pub(super) fn forget_records_before(&mut self, time: Timestamp) {
        let mut has_seen_new = false;
        self.retain(|record| {
            let last_time = record.end().or(record.start());
            let is_new = last_time.map_or(has_seen_new, |last| last >= time);
            has_seen_new |= is_new;
            is_new
        });
    }

    /// Keeps the records of the buffer that `is_kept` accepts, and asks about each in turn.
    pub(super) fn retain(&mut self, is_kept: impl FnMut(Record) -> bool) {
        let verdicts: Vec<bool> = self.records().map(is_kept).collect();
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

impl<R: Into<OwnedRecord>> FromIterator<R> for Batch {
    fn from_iter<I: IntoIterator<Item = R>>(records: I) -> Self {
        let collected: Vec<OwnedRecord> = records.into_iter().map(R::into).collect();
        let records = collected.iter().map(OwnedRecord::record);
        Self {
            // The buffer stays empty. Its size is not 0, which `calloc` may refuse.
            buffer: Buffer::new(1, 0),
            bounds: Vec::new(),
            version: Version::NEWEST,
            _strings: OwnedStrings::default(),
            untimed: records.filter(Record::is_untimed).count() as u64,
            collected,
            is_whole: true,
        }
    }
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.records())
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<OwnedRecord>::deserialize(deserializer).map(Self::from_iter)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.records()).finish()
    }
}
