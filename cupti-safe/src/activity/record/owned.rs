//! Records that outlive their trace.

use std::ffi::c_char;
use std::fmt;

use super::{RawRecord, Record};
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
    /// The record, with each string's pointer changed to point into `_strings`.
    bytes: Vec<u8>,
    _strings: Vec<Vec<u8>>,
    version: Version,
}

impl OwnedRecord {
    /// The record, to be read as any other.
    pub fn record(&self) -> Record<'_> {
        // SAFETY: the bytes are a record of this version, and its strings are
        // ours, which never move or change.
        Record::decode(unsafe { RawRecord::new(&self.bytes, self.version) })
    }
}

impl From<Record<'_>> for OwnedRecord {
    fn from(record: Record<'_>) -> Self {
        let (raw, fields) = record.parts();
        let mut bytes = raw.bytes().to_vec();
        let mut strings = Vec::new();
        for field in fields.iter().filter(|f| f.is_string && raw.has(f)) {
            // SAFETY: the record has a string there.
            let name = unsafe { raw.read(field.offset, |string: &*const c_char| *string) };
            let string = name.mangled().to_bytes_with_nul().to_vec();
            let address = string.as_ptr().expose_provenance();
            bytes[field.offset..field.end()].copy_from_slice(&address.to_ne_bytes());
            strings.push(string);
        }
        Self {
            bytes,
            _strings: strings,
            version: raw.version(),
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
