//! Steps from record to record of a buffer.
//!
//! Records do not carry their size, and only the library that wrote one knows it. But each kind
//! is one C struct. So once CUPTI has stepped over a kind, we take that step ourselves.

use std::ops::Range;
use std::{ptr, slice};

use cupti_sys::{CUPTI_ACTIVITY_KIND_COUNT, CUPTI_ERROR_MAX_LIMIT_REACHED, CUPTI_SUCCESS, Cupti};

use crate::Version;

/// No kind of record is nearly as large as this.
const MAX_RECORD_BYTES: usize = 4096;

/// Gives `visit` each record and its place. Returns whether the records went up to the end of
/// `bytes`.
///
/// # Safety
///
/// `bytes` is what CUPTI has written to a buffer.
#[inline]
pub(super) unsafe fn for_each_record(
    cupti: &Cupti,
    bytes: &mut [u8],
    mut visit: impl FnMut(&mut [u8], Range<usize>),
) -> bool {
    let mut sizes = RecordSizes::default();
    // What a later release does with its kinds is not known.
    let may_learn = cupti.version() <= Version::NEWEST;
    // SAFETY: the caller keeps the contract above.
    let mut step = unsafe { ask(cupti, bytes, None) };
    while let Step::To(start) = step {
        let known = sizes.step(bytes, start);
        // SAFETY: the caller keeps the contract above, and a step led to `start`.
        step = known.unwrap_or_else(|| unsafe { ask(cupti, bytes, Some(start)) });
        let mut place = start..bytes.len();
        if let Step::To(next) = step {
            place.end = next;
            if known.is_none() && may_learn {
                sizes.learn(&bytes[place.clone()]);
            }
        }
        visit(&mut bytes[place.clone()], place);
    }
    matches!(step, Step::End)
}

/// Looks up `cuptiActivityGetNextRecord` now. The lookup takes the loader's lock, whose holder may
/// be waiting for the lock under which CUPTI returns a buffer.
pub(super) fn prepare(cupti: &Cupti) {
    // SAFETY: an empty buffer has no record to read.
    unsafe { ask(cupti, &mut [0; 8][..0], None) };
}

#[derive(Clone, Copy)]
enum Step {
    To(usize),
    End,
    Damage,
}

/// Asks CUPTI for the record after the one at `last`, or for the first.
///
/// # Safety
///
/// `bytes` is what CUPTI has written to a buffer, and a record starts at `last`.
unsafe fn ask(cupti: &Cupti, bytes: &mut [u8], last: Option<usize>) -> Step {
    let (base, len) = (bytes.as_mut_ptr(), bytes.len());
    let mut record = last.map_or(ptr::null_mut(), |last| base.wrapping_add(last).cast());
    // SAFETY: the caller keeps the contract above.
    let status = unsafe { cupti.cuptiActivityGetNextRecord(base, len, &mut record) };
    let start = record.addr().wrapping_sub(base.addr());
    match status {
        Ok(CUPTI_SUCCESS) if start < len && last < Some(start) => Step::To(start),
        Ok(CUPTI_ERROR_MAX_LIMIT_REACHED) => Step::End,
        _ => Step::Damage,
    }
}

/// The size of each kind's records. 0 stands for a kind that CUPTI has not stepped over yet.
#[derive(Debug)]
pub(super) struct RecordSizes([usize; CUPTI_ACTIVITY_KIND_COUNT.0 as usize]);

impl Default for RecordSizes {
    fn default() -> Self {
        Self([0; _])
    }
}

impl RecordSizes {
    /// Returns the size of a kind's records, or `None` if CUPTI does not know the kind.
    pub fn of(&mut self, cupti: &Cupti, kind: u32) -> Option<usize> {
        let size = self.0.get_mut(kind as usize).filter(|_| kind != 0)?;
        if *size == 0 {
            // Each word starts with the kind, so CUPTI finds a second record wherever the first ends.
            let mut words = vec![u64::from(kind); 2 * MAX_RECORD_BYTES / size_of::<u64>()];
            // SAFETY: the bytes are those of `words`. CUPTI reads only a record's kind to step over it.
            let step = unsafe {
                let bytes =
                    slice::from_raw_parts_mut(words.as_mut_ptr().cast(), 2 * MAX_RECORD_BYTES);
                ask(cupti, bytes, Some(0))
            };
            if let Step::To(next @ 8..) = step {
                *size = next;
            }
        }
        Some(*size).filter(|&size| size > 0)
    }

    fn learn(&mut self, record: &[u8]) {
        if let Some(size) = kind_of(record).and_then(|kind| self.0.get_mut(kind)) {
            *size = record.len();
        }
    }

    /// Steps to the next record, if that is a whole record of a known kind. CUPTI judges all
    /// others.
    #[inline]
    fn step(&self, bytes: &[u8], start: usize) -> Option<Step> {
        let next = self.end_of(bytes, start)?;
        self.end_of(bytes, next).and(Some(Step::To(next)))
    }

    #[inline]
    fn end_of(&self, bytes: &[u8], start: usize) -> Option<usize> {
        let end = start + self.0.get(kind_of(&bytes[start..])?)?;
        (start < end && end <= bytes.len()).then_some(end)
    }
}

#[inline]
fn kind_of(record: &[u8]) -> Option<usize> {
    Some(u32::from_ne_bytes(*record.first_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_step_leads_only_to_a_whole_record_of_a_known_kind() {
        let record = |kind: u32| [kind, 0].map(u32::to_ne_bytes).concat();
        let mut sizes = RecordSizes::default();
        sizes.learn(&record(1));
        sizes.learn(&record(u32::MAX));
        let step = |bytes: &[u8]| sizes.step(bytes, 0);

        let two = [record(1), record(1)].concat();
        assert!(matches!(step(&two), Some(Step::To(8))));
        assert!((0..two.len()).all(|length| step(&two[..length]).is_none()));
        for other in [0, 2, u32::MAX] {
            assert!(step(&[record(1), record(other)].concat()).is_none());
            assert!(step(&[record(other), record(1)].concat()).is_none());
        }
    }
}
