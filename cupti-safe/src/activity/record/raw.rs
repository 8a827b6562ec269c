//! Reads fields out of a record's bytes, whichever CUPTI wrote them.
//!
//! Records grow at the end, so a field lies at the same offset in every release
//! that has it. We take offsets from the newest struct, and never look beyond the
//! bytes of the record in hand.

use cupti_sys::CUpti_ActivityKind;

use super::field::{Field, FieldType};
use crate::Version;

/// One record, not yet told apart from the others.
#[derive(Clone, Copy)]
pub(crate) struct RawRecord<'a> {
    bytes: &'a [u8],
    version: Version,
    /// A call from a capture carries its function's name, since there may be no CUPTI to ask.
    /// That name is empty if it is unknown.
    function: Option<&'static str>,
}

impl<'a> RawRecord<'a> {
    /// # Safety
    ///
    /// `bytes` is a record as a CUPTI of `version` lays it out, and each of its
    /// pointers that a view reads is null or lives for `'a`.
    #[inline]
    pub unsafe fn new(bytes: &'a [u8], version: Version) -> Self {
        Self {
            bytes,
            version,
            function: None,
        }
    }

    #[inline]
    pub fn with_function(self, function: Option<&'static str>) -> Self {
        Self { function, ..self }
    }

    #[inline]
    pub fn function(self) -> Option<&'static str> {
        self.function
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn version(self) -> Version {
        self.version
    }

    /// Returns the kind, with which every record starts. 0 is the invalid kind.
    #[inline]
    pub fn kind(self) -> CUpti_ActivityKind {
        let first_word = self.bytes.first_chunk().copied().unwrap_or_default();
        CUpti_ActivityKind(u32::from_ne_bytes(first_word))
    }

    /// Returns whether this record has `field`. The version counts as well as the size, since some
    /// fields took the place of padding.
    #[inline]
    pub fn has(self, field: &Field) -> bool {
        self.version >= field.since && field.end() <= self.bytes.len()
    }

    /// Returns where `field` lies, if this record has it.
    #[inline]
    pub fn offset_of(self, field: &Field) -> Option<usize> {
        self.has(field).then_some(field.offset)
    }

    /// Reads the field at `offset`. The closure only names the field's type.
    ///
    /// # Safety
    ///
    /// This record [`has`](Self::has) a field of that type there.
    pub unsafe fn read<S, T: FieldType>(self, offset: usize, _: fn(&S) -> T) -> T::Value<'a> {
        // SAFETY: the field is in bounds, any bytes are a valid `T`, and the caller of `new` has
        // vouched for the strings.
        unsafe { (self.bytes.as_ptr().add(offset).cast::<T>().read_unaligned()).value() }
    }

    /// Returns a copy of the whole record as the C struct `S`, if it is long enough.
    pub fn whole<S: FieldType>(self) -> Option<S> {
        let bytes = self.bytes.get(..size_of::<S>())?;
        // SAFETY: there are enough bytes, and any are a valid `S`.
        Some(unsafe { bytes.as_ptr().cast::<S>().read_unaligned() })
    }
}
