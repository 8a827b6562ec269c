//! Reading the texts that NVTX's functions are given.

use std::ffi::c_char;
use std::slice;

use cupti_safe::sys::*;
use nix::libc;

use crate::ranges;
use cuprof_format::{MAX_LABEL_BYTES, text_within};

pub type Attributes = *const nvtxEventAttributes_t;
pub type Narrow = *const c_char;
pub type Wide = *const u32;

/// The ways in which NVTX passes a text. A long one is cut.
pub trait Message {
    /// # Safety
    ///
    /// The pointer is null or valid.
    unsafe fn text(self) -> String;
}

impl Message for Narrow {
    unsafe fn text(self) -> String {
        if self.is_null() {
            return String::new();
        }
        // SAFETY: the string has at least this many bytes.
        let bytes =
            unsafe { slice::from_raw_parts(self.cast(), libc::strnlen(self, MAX_LABEL_BYTES + 1)) };
        text_within(bytes, MAX_LABEL_BYTES)
    }
}

impl Message for Wide {
    unsafe fn text(self) -> String {
        let most = if self.is_null() {
            0
        } else {
            MAX_LABEL_BYTES + 1
        };
        // SAFETY: nothing is read after the zero at its end.
        let codes = (0..most).map(|index| unsafe { *self.add(index) });
        let characters = codes.take_while(|&code| code != 0).map(char::from_u32);
        let text: String = characters
            .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        text_within(text.as_bytes(), MAX_LABEL_BYTES)
    }
}

impl Message for Attributes {
    unsafe fn text(self) -> String {
        // SAFETY: the struct says how large it is, and which member of the union it holds.
        unsafe {
            if self.is_null() || usize::from((*self).size) < size_of::<nvtxEventAttributes_t>() {
                return String::new();
            }
            let message = &(*self).message;
            match nvtxMessageType_t((*self).messageType as u32) {
                NVTX_MESSAGE_TYPE_ASCII => message.ascii.text(),
                NVTX_MESSAGE_TYPE_UNICODE => message.unicode.text(),
                NVTX_MESSAGE_TYPE_REGISTERED => {
                    ranges::with(|it| it.text_of(message.registered.addr()))
                }
                _ => String::new(),
            }
        }
    }
}
