//! The memory that CUPTI writes records into, and finding the records in it.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::slice;

use cupti_sys::{CUPTI_ERROR_MAX_LIMIT_REACHED, CUPTI_SUCCESS, Cupti};

use super::record::{RawRecord, Record};
use crate::{Result, Version};

/// Memory to lend to CUPTI. It is a raw allocation, not a `Box`, since CUPTI
/// writes to it while we own it.
#[derive(Debug)]
pub(super) struct Buffer(NonNull<u8>);

// SAFETY: it is plain memory with one owner.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`; nothing writes to it through a shared reference.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// About 5,000 kernels. From CUPTI 13.0 on, each thread takes a buffer of its own.
    pub const SIZE: usize = 1 << 20;

    const LAYOUT: Layout = Layout::new::<[u64; Self::SIZE / 8]>();

    /// Zeroed, since CUPTI does not write every byte of a record.
    pub fn new() -> Self {
        // SAFETY: the layout's size is not zero.
        let memory = unsafe { alloc::alloc_zeroed(Self::LAYOUT) };
        Self(NonNull::new(memory).unwrap_or_else(|| alloc::handle_alloc_error(Self::LAYOUT)))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.as_ptr(), Self::LAYOUT) }
    }
}

/// A buffer that CUPTI has handed back.
#[derive(Debug)]
pub(super) struct Filled {
    buffer: Buffer,
    len: usize,
}

impl Filled {
    /// # Safety
    ///
    /// CUPTI has written `len` bytes of records to `buffer`, and is done with it.
    pub unsafe fn new(buffer: Buffer, len: usize) -> Self {
        let len = len.min(Buffer::SIZE);
        Self { buffer, len }
    }

    /// Asks CUPTI where each record starts. Records do not carry their size, and
    /// only the library that wrote one knows it.
    pub fn index(self) -> Result<Indexed> {
        let cupti = Cupti::load()?;
        let base = self.buffer.as_ptr();
        let mut starts = Vec::new();
        let mut record = ptr::null_mut();
        let is_whole = loop {
            // SAFETY: the buffer holds `len` bytes of records, and `record` is null
            // or what the last call returned.
            let status = unsafe { cupti.cuptiActivityGetNextRecord(base, self.len, &mut record) }?;
            let start = record.addr().wrapping_sub(base.addr());
            let advanced = start < self.len && starts.last().is_none_or(|&last| start > last);
            match status {
                CUPTI_SUCCESS if advanced => starts.push(start),
                CUPTI_ERROR_MAX_LIMIT_REACHED => break true,
                _ => break false,
            }
        };
        starts.push(self.len);
        Ok(Indexed {
            buffer: self.buffer,
            bounds: starts,
            version: cupti.version(),
            is_whole,
        })
    }
}

/// A buffer whose records have been found.
#[derive(Debug)]
pub(super) struct Indexed {
    buffer: Buffer,
    /// Where each record starts, then where the last one ends.
    bounds: Vec<usize>,
    version: Version,
    /// False if CUPTI met something that it could not step over.
    pub is_whole: bool,
}

impl Indexed {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        // SAFETY: the buffer is initialized, and CUPTI no longer writes to it.
        let bytes = unsafe { slice::from_raw_parts(self.buffer.as_ptr(), Buffer::SIZE) };
        self.bounds.windows(2).map(move |bounds| {
            // SAFETY: these bytes are one record, written by a CUPTI of this version.
            // The strings that it points to are CUPTI's, which keeps them until
            // `cuptiFinalize`, and nothing safe calls that.
            Record::decode(unsafe { RawRecord::new(&bytes[bounds[0]..bounds[1]], self.version) })
        })
    }
}
