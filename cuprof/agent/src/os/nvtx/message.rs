//! Reads the texts that NVTX's functions are given.

use std::ffi::c_char;
use std::slice;

use cupti_safe::sys::*;
use nix::libc;

use crate::ranges::Text;

pub type Attributes = *const nvtxEventAttributes_t;
pub type Narrow = *const c_char;
pub type Wide = *const u32;

/// One of the ways in which NVTX passes a text.
pub trait Message {
    /// Returns the text, or only the start of a long one.
    ///
    /// # Safety
    ///
    /// The pointer is null, or it and the text are valid for `'a`.
    unsafe fn text<'a>(self) -> Text<'a>;
}

/// Returns the bytes of a C string, but no more than `max_bytes`, and no more than a [`Text`] needs.
///
/// # Safety
///
/// `string` is null, or is valid for `'a` up to its zero or for `max_bytes`.
pub unsafe fn bytes_of<'a>(string: Narrow, max_bytes: usize) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe {
        let length = libc::strnlen(string, max_bytes.min(Text::MAX_CHARACTERS));
        slice::from_raw_parts(string.cast(), length)
    }
}

impl Message for Narrow {
    unsafe fn text<'a>(self) -> Text<'a> {
        // SAFETY: the caller's promise.
        Text::narrow(unsafe { bytes_of(self, usize::MAX) })
    }
}

impl Message for Wide {
    unsafe fn text<'a>(self) -> Text<'a> {
        if self.is_null() {
            return Text::EMPTY;
        }
        // SAFETY: nothing is read after the zero at the string's end.
        unsafe {
            let characters = (0..Text::MAX_CHARACTERS).take_while(|&index| *self.add(index) != 0);
            let length = characters.count() * size_of::<u32>();
            Text::wide(slice::from_raw_parts(self.cast(), length))
        }
    }
}

impl Message for Attributes {
    unsafe fn text<'a>(self) -> Text<'a> {
        // SAFETY: the struct says how large it is, and which member of the union it holds.
        unsafe {
            if self.is_null() || usize::from((*self).size) < size_of::<nvtxEventAttributes_t>() {
                return Text::EMPTY;
            }
            let message = &(*self).message;
            match nvtxMessageType_t((*self).messageType as u32) {
                NVTX_MESSAGE_TYPE_ASCII => message.ascii.text(),
                NVTX_MESSAGE_TYPE_UNICODE => message.unicode.text(),
                NVTX_MESSAGE_TYPE_REGISTERED => Text::registered(message.registered.addr()),
                _ => Text::EMPTY,
            }
        }
    }
}
