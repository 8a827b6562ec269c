//! The texts that NVTX's functions are given.

use std::ffi::c_char;
use std::slice;
use std::sync::Arc;

use super::strings::{self, Handle};
use crate::nvtx::payload::layout::{MAX_TEXT_BYTES, Text, bytes_of};

/// A text in the form in which the program gave it. Only its first 4096 characters are here.
#[derive(Clone, Copy, Debug)]
pub enum Message<'a> {
    /// The bytes should be UTF-8, and have not been checked.
    Narrow(&'a [u8]),
    /// The bytes are those of `wchar_t`s.
    Wide(&'a [u8]),
    /// The text is a registered string.
    Registered(Handle),
}

impl<'a> Message<'a> {
    pub(super) const EMPTY: Self = Self::Narrow(&[]);

    /// # Safety
    ///
    /// `text` is null, or is a C string that lives for `'a`.
    #[inline]
    pub(super) unsafe fn narrow(text: *const c_char) -> Self {
        // SAFETY: the caller's promise.
        Self::Narrow(unsafe { bytes_of(text, usize::MAX) })
    }

    /// # Safety
    ///
    /// `text` is null, or is a string of `wchar_t` that ends in a zero and lives for `'a`.
    pub(super) unsafe fn wide(text: *const u32) -> Self {
        if text.is_null() {
            return Self::EMPTY;
        }
        // SAFETY: nothing is read after the zero at the string's end.
        unsafe {
            let characters = (0..MAX_TEXT_BYTES).take_while(|&index| *text.add(index) != 0);
            let length = characters.count() * size_of::<u32>();
            Self::Wide(slice::from_raw_parts(text.cast(), length))
        }
    }

    /// Returns the text as UTF-8, with U+FFFD for what is not valid.
    pub fn to_text(self) -> Arc<str> {
        match self {
            Self::Narrow(bytes) => String::from_utf8_lossy(bytes).into(),
            Self::Wide(bytes) => {
                let (codes, _) = bytes.as_chunks();
                let text: String = (codes.iter())
                    .map(|&code| char::from_u32(u32::from_ne_bytes(code)))
                    .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect();
                text.into()
            }
            Self::Registered(handle) => strings::text_of(handle),
        }
    }

    pub(super) fn from_payload(text: Text<'a>) -> Self {
        match text {
            Text::Bytes(bytes) => Self::Narrow(bytes),
            Text::Registered(handle) => Self::Registered(handle),
        }
    }
}
