//! Two ways to read the process's memory: a quick one, and one that cannot crash.

use std::ptr;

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
