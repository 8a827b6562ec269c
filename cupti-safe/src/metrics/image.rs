//! The blobs that CUPTI works on: schedules, counts and cubins.

use std::{fmt, slice};

/// Bytes that are aligned, since CUPTI lays structs over them.
#[derive(Clone, Default)]
pub(crate) struct Image {
    words: Vec<u64>,
    len: usize,
}

impl Image {
    pub fn new(len: usize) -> Self {
        let words = vec![0; len.div_ceil(size_of::<u64>())];
        Self { words, len }
    }

    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut image = Self::new(bytes.len());
        // SAFETY: the new image has room for that many bytes.
        unsafe {
            image
                .as_mut_ptr()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        image
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.words.as_ptr().cast()
    }

    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the words cover `len` bytes.
        unsafe { slice::from_raw_parts(self.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} bytes)", self.len)
    }
}
