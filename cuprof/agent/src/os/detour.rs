//! Overwrites the start of a function with a jump, to catch calls through a stored address.
//!
//! The function cannot run while its detour is in place. So the replacement removes the detour
//! before it calls the function.

use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU16, Ordering};

use cupti_safe::os::redirect::{Redirection, symbol_of};
use nix::errno::Errno;
use nix::libc;

const PAGE_BYTES: usize = 4096;
/// This is x86-64's `jmp [rip]`, which the target's address follows.
const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
const JUMP_TO_ITSELF: [u8; 2] = [0xeb, 0xfe];
const LENGTH: usize = JUMP.len() + size_of::<usize>();

#[derive(Debug)]
pub struct Detour {
    address: usize,
    original_code: [u8; LENGTH],
    removal: OnceLock<nix::Result<()>>,
}

impl Detour {
    /// Returns `None` if the function is too short for a jump, is at an odd address, or cannot be written.
    /// The function's symbol must not have been redirected yet.
    ///
    /// # Safety
    ///
    /// The original is a function of a library that is never unloaded, and no thread is inside it.
    /// Its replacement has the same type, and can run wherever the original can.
    pub unsafe fn install(redirection: Redirection) -> Option<Self> {
        // SAFETY: the library is never unloaded.
        let bytes = unsafe { symbol_of(redirection.original)?.as_ref() }.st_size;
        if bytes < LENGTH as u64 || !redirection.original.cast::<u16>().is_aligned() {
            return None;
        }
        let detour = Self {
            address: redirection.original.expose_provenance(),
            // SAFETY: the function's code is readable, and at least this long.
            original_code: unsafe { redirection.original.cast::<[u8; LENGTH]>().read() },
            removal: OnceLock::new(),
        };
        let jump = [&JUMP[..], &redirection.replacement.addr().to_ne_bytes()].concat();
        detour.write(&jump).ok()?;
        Some(detour)
    }

    /// Puts the function's own code back. A forked child removes only its own copy of the detour.
    pub fn remove(&self) -> nix::Result<()> {
        *self.removal.get_or_init(|| self.write(&self.original_code))
    }

    /// Overwrites the function's start. A thread that enters the function meanwhile spins at its first
    /// instruction, and so runs no half-written code.
    fn write(&self, code: &[u8]) -> nix::Result<()> {
        let (start, rest) = code.split_at(size_of_val(&JUMP_TO_ITSELF));
        let function = ptr::with_exposed_provenance_mut::<u8>(self.address);
        self.protect(libc::PROT_WRITE)?;
        // SAFETY: the code is writable now, and `install` has checked its length and alignment.
        unsafe {
            let first_bytes = AtomicU16::from_ptr(function.cast());
            first_bytes.store(u16::from_ne_bytes(JUMP_TO_ITSELF), Ordering::SeqCst);
            function
                .add(start.len())
                .copy_from(rest.as_ptr(), rest.len());
            first_bytes.store(u16::from_ne_bytes([start[0], start[1]]), Ordering::SeqCst);
        }
        // The code runs even if it stays writable.
        let _ = self.protect(libc::PROT_NONE);
        Ok(())
    }

    /// Sets the access to the function's pages. Unlike a write to `/proc/self/mem`, `mprotect` still
    /// works after `setuid`, or with no descriptor left.
    fn protect(&self, more_access: c_int) -> nix::Result<()> {
        let page = self.address / PAGE_BYTES * PAGE_BYTES;
        let (bytes, access) = (
            self.address + LENGTH - page,
            libc::PROT_READ | libc::PROT_EXEC | more_access,
        );
        // SAFETY: the pages hold a library's code, which stays readable and executable.
        Errno::result(unsafe { libc::mprotect(page as _, bytes, access) }).map(drop)
    }
}
