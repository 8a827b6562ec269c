//! The memory that CUPTI writes records into.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

/// Memory for CUPTI to write records in. The memory comes from `calloc`, not from Rust's allocator:
/// a profiler that takes over the buffer callbacks gets our buffers, and calls `free` on them.
#[derive(Debug)]
pub(crate) struct Buffer {
    memory: NonNull<u8>,
    size: usize,
    /// This many bytes hold records. The rest are zeroes, unless CUPTI has the buffer.
    used: usize,
    /// The number of the trace that allocated the buffer.
    pub trace: u64,
}

// SAFETY: a buffer is plain memory with one owner.
unsafe impl Send for Buffer {}
// SAFETY: a buffer is plain memory, and nothing writes to it through a shared reference.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(size: usize, trace: u64) -> Self {
        let size = size.next_multiple_of(size_of::<u64>());
        // SAFETY: `calloc` has no preconditions, and aligns to more than CUPTI's 8 bytes.
        let memory = NonNull::new(unsafe { libc::calloc(size, 1) }.cast());
        Self {
            memory: memory.unwrap_or_else(|| handle_alloc_error(Layout::new::<u64>())),
            size,
            used: 0,
            trace,
        }
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// # Safety
    ///
    /// CUPTI has written `used` bytes of records here, and is done with the buffer.
    pub unsafe fn set_used(&mut self, used: usize) {
        self.used = used.min(self.size);
    }

    /// Returns a buffer of the same size with the first `used` bytes, which CUPTI may be writing to.
    pub fn copy(&self, used: usize) -> Self {
        let mut copy = Self::new(self.size, self.trace);
        copy.used = used.min(self.size);
        let words = self.as_ptr().cast::<u64>();
        for (index, bytes) in copy.bytes_mut().chunks_mut(size_of::<u64>()).enumerate() {
            // SAFETY: the buffer is aligned, initialized and a whole number of words long. The load
            // is atomic, so that an aligned pointer that CUPTI is storing is not torn.
            let word = unsafe { AtomicU64::from_ptr(words.add(index)) }.load(Ordering::Relaxed);
            bytes.copy_from_slice(&word.to_ne_bytes()[..bytes.len()]);
        }
        copy
    }

    /// Returns the records' bytes. There are none while CUPTI has the buffer.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are initialized, and CUPTI no longer writes to them.
        unsafe { slice::from_raw_parts(self.as_ptr(), self.used) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.as_ptr(), self.used) }
    }

    /// Zeroes the records. CUPTI does not write every byte of a record, so an old pointer must not
    /// stay.
    pub fn clear(&mut self) {
        self.bytes_mut().fill(0);
        self.used = 0;
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` got the memory from `calloc`.
        unsafe { libc::free(self.as_ptr().cast()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cleared_buffer_holds_nothing_of_its_old_records() {
        let mut buffer = Buffer::new(64, 1);
        // SAFETY: nobody else has the buffer, and its bytes are not read as records.
        unsafe { buffer.set_used(40) };
        buffer.bytes_mut().fill(0xAB);
        buffer.clear();
        // SAFETY: nobody else has the buffer, and a size beyond the buffer's is cut down.
        unsafe { buffer.set_used(1000) };
        assert_eq!(buffer.bytes(), [0; 64]);
    }

    #[test]
    fn a_copy_has_the_used_bytes_and_no_more_than_the_buffer() {
        let mut buffer = Buffer::new(64, 7);
        // SAFETY: nobody else has the buffer, and its bytes are not read as records.
        unsafe { buffer.set_used(64) };
        buffer.bytes_mut().fill(0xAB);
        for (used, expected) in [(0, 0), (20, 20), (64, 64), (1000, 64)] {
            let mut copy = buffer.copy(used);
            assert_eq!(copy.bytes(), vec![0xAB; expected]);
            assert_eq!((copy.size(), copy.trace), (64, 7));
            // SAFETY: nobody else has the copy, and its bytes are not read as records.
            unsafe { copy.set_used(64) };
            assert_eq!(copy.bytes()[expected..], vec![0; 64 - expected]);
        }
    }
}
