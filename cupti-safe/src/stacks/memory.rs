//! Ways to read the process's memory: a quick one, and two that cannot crash.

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::ptr;

/// This is the smallest size of a page, which divides the others.
const PAGE_BYTES: usize = 4096;

pub trait Memory {
    /// Fills `bytes` from `address`. Returns `None` if that memory cannot be read.
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()>;

    #[inline]
    fn array<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    #[inline]
    fn word(&self, address: usize) -> Option<usize> {
        self.array(address).map(usize::from_ne_bytes)
    }

    #[inline]
    fn int(&self, address: usize) -> Option<i32> {
        self.array(address).map(i32::from_ne_bytes)
    }
}

/// Reads memory directly.
#[derive(Debug)]
pub struct Direct(());

impl Direct {
    /// # Safety
    ///
    /// Each address that is read through the result is valid.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    #[inline]
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        let source = ptr::with_exposed_provenance::<u8>(address);
        // SAFETY: the caller of `new` has promised that the address is valid.
        unsafe { source.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }
}

/// Reads memory through the kernel, which checks each address.
#[derive(Debug)]
pub struct Checked {
    process: libc::pid_t,
}

impl Checked {
    pub fn new() -> Self {
        let process = std::process::id() as libc::pid_t;
        Self { process }
    }

    /// Returns the C string at `address`, or `None` if unreadable memory comes before its end.
    pub fn c_string(&self, address: usize) -> Option<CString> {
        let mut bytes = Vec::new();
        loop {
            // A read ends with its page, since the next one may not exist.
            let (start, next) = (bytes.len(), address.checked_add(bytes.len())?);
            bytes.resize(start + PAGE_BYTES - next % PAGE_BYTES, 0);
            self.read(next, &mut bytes[start..])?;
            if bytes[start..].contains(&0) {
                return CStr::from_bytes_until_nul(&bytes).ok().map(CString::from);
            }
        }
    }
}

impl Memory for Checked {
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        let local = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        let remote = libc::iovec {
            iov_base: ptr::without_provenance_mut(address),
            iov_len: bytes.len(),
        };
        // SAFETY: the call writes only to `bytes`, and fails for a bad address.
        let count = unsafe { libc::process_vm_readv(self.process, &local, 1, &remote, 1, 0) };
        (count == bytes.len() as isize).then_some(())
    }
}

/// Reads memory through the kernel a page at a time, and keeps each page as it first was. A thread's
/// frames lie close together, so a walk needs only a few system calls.
#[derive(Debug)]
pub struct Snapshot {
    memory: Checked,
    /// Each page that has been read, with its address.
    pages: RefCell<Vec<(usize, Box<[u8; PAGE_BYTES]>)>>,
}

impl Snapshot {
    pub fn new() -> Self {
        Self {
            memory: Checked::new(),
            pages: RefCell::default(),
        }
    }
}

impl Memory for Snapshot {
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        let (start, offset) = (address / PAGE_BYTES * PAGE_BYTES, address % PAGE_BYTES);
        let mut pages = self.pages.borrow_mut();
        let index = match pages.iter().rposition(|(known, _)| *known == start) {
            Some(index) => index,
            None => {
                pages.push((start, Box::new(self.memory.array(start)?)));
                pages.len() - 1
            }
        };
        // A field of a frame is aligned, so it never crosses the end of a page.
        bytes.copy_from_slice(pages[index].1.get(offset..offset + bytes.len())?);
        Some(())
    }
}
