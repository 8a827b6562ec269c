//! Reads the records in a buffer that CUPTI still holds.
//!
//! CUPTI keeps a buffer until all the work in it has finished, and a forced flush costs the unfinished
//! work its times. So a buffer is read through a copy. The kernel makes that copy, since CUPTI may be
//! writing to the buffer. Nothing in a copy is trusted.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Instant;

use cupti_sys::Cupti;

use super::record::{OwnedRecord, OwnedStrings, RawRecord, Record};
use super::stepping::RecordSizes;
use crate::Version;
use crate::stacks::memory::{Checked, Memory};

/// CUPTI sets this bit in a record's kind until the record is finished. NVIDIA does not document the
/// bit, which has been seen in releases from 11.8 to 13.5.
///
/// A release that marks such records in another way has kinds that cannot be read.
const UNFINISHED: u32 = 1 << 31;

/// A buffer that CUPTI holds.
#[derive(Clone, Debug)]
pub(super) struct HeldBuffer {
    pub address: usize,
    pub size: usize,
    /// The number of the trace that allocated the buffer.
    pub trace: u64,
    /// CUPTI had been given this many buffers when it requested this one.
    pub request_number: u64,
    pub requested: Instant,
    /// The offsets of the records that the trace's handler has had.
    pub handed_over: BTreeSet<usize>,
}

/// The records of GPU work and of calls in a copy of a buffer. Other records can point to more than
/// strings, and are left for the buffer's return.
#[derive(Debug)]
pub(super) struct HeldRecords {
    bytes: Vec<u8>,
    version: Version,
    strings: OwnedStrings,
    finished: Vec<Range<usize>>,
    unfinished: Vec<Range<usize>>,
    /// This is false if a record of an unknown kind hid the rest.
    pub is_whole: bool,
}

impl HeldRecords {
    /// Reads the records that have not been handed over. Returns `None` if the system does not let a
    /// process copy its own memory.
    pub fn read(cupti: &Cupti, buffer: &HeldBuffer, sizes: &mut RecordSizes) -> Option<Self> {
        let memory = Checked::new();
        let copy = || {
            let mut bytes = vec![0; buffer.size];
            memory.read(buffer.address, &mut bytes).map(|()| bytes)
        };
        // A record that is finished in the first copy has all its fields in the second.
        let (first, bytes) = (copy()?, copy()?);
        let mut records = Self {
            bytes,
            version: cupti.version(),
            strings: OwnedStrings::default(),
            finished: Vec::new(),
            unfinished: Vec::new(),
            is_whole: true,
        };
        let mut start = 0;
        // Zeroes follow the last record.
        while let Some(word @ 1..) = first[start..]
            .first_chunk()
            .copied()
            .map(u32::from_ne_bytes)
        {
            let kind = word & !UNFINISHED;
            let end = sizes.of(cupti, kind).map(|size| start + size);
            let Some(end) = end.filter(|&end| end <= first.len()) else {
                records.is_whole = false;
                break;
            };
            if !buffer.handed_over.contains(&start) {
                records.add(start..end, kind, word == kind, &memory);
            }
            start = end;
        }
        Some(records)
    }

    fn add(&mut self, place: Range<usize>, kind: u32, is_finished: bool, memory: &Checked) {
        let bytes = &mut self.bytes[place.clone()];
        bytes[..size_of::<u32>()].copy_from_slice(&kind.to_ne_bytes());
        // SAFETY: no pointer of the record is followed.
        let list = match Record::decode(unsafe { RawRecord::new(bytes, self.version) }) {
            Record::ApiCall(call) if is_finished && call.duration().is_some() => &mut self.finished,
            work if is_gpu_work(work) && is_finished => &mut self.finished,
            work if is_gpu_work(work) => &mut self.unfinished,
            _ => return,
        };
        self.strings.copy_checked(bytes, self.version, memory);
        list.push(place);
    }

    /// Returns each finished record, with its offset in the buffer.
    pub fn finished(&self) -> impl Iterator<Item = (usize, OwnedRecord)> {
        (self.finished.iter()).map(|place| (place.start, self.record(place).into()))
    }

    pub fn unfinished(&self) -> impl Iterator<Item = Record<'_>> {
        self.unfinished.iter().map(|place| self.record(place))
    }

    fn record(&self, place: &Range<usize>) -> Record<'_> {
        // SAFETY: the only pointers in a record of these kinds are to strings, which `add` has copied.
        Record::decode(unsafe { RawRecord::new(&self.bytes[place.clone()], self.version) })
    }
}

fn is_gpu_work(record: Record) -> bool {
    use Record::{Graph, Kernel, Memcpy, Memset, PeerCopy};
    matches!(
        record,
        Kernel(_) | Memcpy(_) | PeerCopy(_) | Memset(_) | Graph(_)
    )
}
