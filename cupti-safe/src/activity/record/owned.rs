//! Records that outlive their trace.

use std::fmt;

use super::{OwnedStrings, RawRecord, Record};
use crate::Version;

/// A copy of a [`Record`] that owns its bytes and its strings.
///
/// ```no_run
/// # use cupti_safe::activity::*;
/// # let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
/// let log = trace.finish()?;
/// let slowest = log.records().max_by_key(Record::duration).map(OwnedRecord::from);
/// drop(log);
/// println!("{:?}", slowest.as_ref().map(OwnedRecord::record));
/// # Ok::<(), cupti_safe::Error>(())
/// ```
pub struct OwnedRecord {
    bytes: Vec<u8>,
    _strings: OwnedStrings,
    version: Version,
    function: Option<&'static str>,
}

impl OwnedRecord {
    /// Returns the record, to be read as any other.
    pub fn record(&self) -> Record<'_> {
        Record::decode(self.raw())
    }

    pub(in crate::activity) fn raw(&self) -> RawRecord<'_> {
        // SAFETY: the bytes are a record of this version, and point into `_strings`.
        unsafe { RawRecord::new(&self.bytes, self.version) }.with_function(self.function)
    }
}

impl From<Record<'_>> for OwnedRecord {
    fn from(record: Record<'_>) -> Self {
        let raw = record.raw();
        let (mut bytes, mut strings) = (raw.bytes().to_vec(), OwnedStrings::default());
        // SAFETY: the bytes are those of a live record. What that record points to is its owner's,
        // so nothing is ours to free.
        unsafe { strings.copy_for(&mut bytes, raw.version(), |_| {}) };
        Self {
            bytes,
            _strings: strings,
            version: raw.version(),
            function: raw.function(),
        }
    }
}

impl Clone for OwnedRecord {
    fn clone(&self) -> Self {
        self.record().into()
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record().fmt(f)
    }
}
