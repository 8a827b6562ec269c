//! Reads fields out of a record's bytes, whichever CUPTI wrote them.
//!
//! Records grow at the end, so a field lies at the same offset in every release
//! that has it. We take offsets from the newest struct, and never look beyond the
//! bytes of the record in hand.

use std::ffi::{CStr, c_char};

use cupti_sys::CUpti_ActivityKind;

use crate::{Name, Version};

/// One record, not yet told apart from the others.
#[derive(Clone, Copy)]
pub(crate) struct RawRecord<'a> {
    bytes: &'a [u8],
    version: Version,
}

impl<'a> RawRecord<'a> {
    /// # Safety
    ///
    /// `bytes` is a record as a CUPTI of `version` lays it out, and each of its
    /// strings is null or lives for `'a`.
    pub unsafe fn new(bytes: &'a [u8], version: Version) -> Self {
        Self { bytes, version }
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn version(self) -> Version {
        self.version
    }

    /// Every record starts with its kind. 0 is the invalid one.
    pub fn kind(self) -> CUpti_ActivityKind {
        let first_word = self.bytes.first_chunk().copied().unwrap_or_default();
        CUpti_ActivityKind(u32::from_ne_bytes(first_word))
    }

    /// Whether this record has `field`. The version counts as well as the size,
    /// since some fields took the place of padding.
    pub fn has(self, field: &Field) -> bool {
        self.version >= field.since && field.end() <= self.bytes.len()
    }

    /// Reads the field at `offset`. The closure only names the field's type.
    ///
    /// # Safety
    ///
    /// This record [`has`](Self::has) a field of that type there.
    pub unsafe fn read<S, T: FieldType>(self, offset: usize, _: fn(&S) -> T) -> T::Value<'a> {
        // SAFETY: the field is in bounds, any bytes are a valid `T`, and `new` has
        // the promise about strings.
        unsafe { (self.bytes.as_ptr().add(offset).cast::<T>().read_unaligned()).value() }
    }
}

/// Where a field that we read lies.
#[derive(Debug)]
pub(crate) struct Field {
    #[cfg_attr(not(test), expect(dead_code, reason = "the layout test reads it"))]
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
    pub since: Version,
    pub is_string: bool,
}

impl Field {
    pub const fn new<S, T: FieldType>(
        name: &'static str,
        offset: usize,
        since: Version,
        _: fn(&S) -> T,
    ) -> Self {
        Self {
            name,
            offset,
            size: size_of::<T>(),
            since,
            is_string: T::IS_STRING,
        }
    }

    pub const fn end(&self) -> usize {
        self.offset + self.size
    }

    /// The size of the shortest record that has all of `fields`.
    pub const fn end_of_all(mut fields: &[Self]) -> usize {
        let mut end = 0;
        while let [field, rest @ ..] = fields {
            if field.end() > end {
                end = field.end();
            }
            fields = rest;
        }
        end
    }
}

/// The C type of a field, and what accessors see in its place.
///
/// # Safety
///
/// Any bytes are a valid value of the type.
pub(crate) unsafe trait FieldType: Copy {
    type Value<'a>;
    const IS_STRING: bool = false;

    /// # Safety
    ///
    /// If it is a string, it is null or lives for `'a`.
    unsafe fn value<'a>(self) -> Self::Value<'a>;
}

macro_rules! plain_field_types {
    ($($type:ty),*) => {$(
        // SAFETY: it is an integer, or a transparent wrapper of one.
        unsafe impl FieldType for $type {
            type Value<'a> = Self;

            unsafe fn value<'a>(self) -> Self::Value<'a> {
                self
            }
        }
    )*};
}

plain_field_types!(u8, u16, u32, u64, i32, CUpti_ActivityKind);

// SAFETY: any bytes are a valid raw pointer.
unsafe impl FieldType for *const c_char {
    type Value<'a> = Name<'a>;
    const IS_STRING: bool = true;

    unsafe fn value<'a>(self) -> Name<'a> {
        if self.is_null() {
            return Name(c"");
        }
        // SAFETY: the caller's promise.
        Name(unsafe { CStr::from_ptr(self) })
    }
}
