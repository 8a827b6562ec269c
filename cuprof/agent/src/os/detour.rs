//! Overwrites the start of a function with a jump, to catch calls through a stored address.
//!
//! The function cannot run while its detour is in place. So the replacement removes the detour
//! before it calls the function.

use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use cupti_safe::os::redirect::{Redirection, symbol_of};
use nix::errno::Errno;
use nix::libc;

use instructions::{AtomicInstruction, Instruction, JUMP, JUMP_TO_ITSELF, publish};

#[cfg(target_arch = "x86_64")]
mod instructions {
    pub use std::sync::atomic::AtomicU16 as AtomicInstruction;
    pub type Instruction = u16;

    /// This is `jmp [rip]`, which the target's address follows.
    pub const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
    pub const JUMP_TO_ITSELF: Instruction = 0xfeeb;

    /// Does nothing, since this processor sees changes to its code by itself.
    pub unsafe fn publish(_: std::ops::Range<*mut u8>) {}
}

#[cfg(target_arch = "aarch64")]
mod instructions {
    pub use std::sync::atomic::AtomicU32 as AtomicInstruction;
    pub type Instruction = u32;

    /// These are `ldr x16, . + 8` and `br x16`, which the target's address follows.
    pub const JUMP: [u8; 8] = [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6];
    pub const JUMP_TO_ITSELF: Instruction = 0x1400_0000;

    /// Makes changed code visible to the caches of instructions.
    ///
    /// # Safety
    ///
    /// The code is mapped.
    pub unsafe fn publish(code: std::ops::Range<*mut u8>) {
        unsafe extern "C" {
            fn __clear_cache(start: *mut u8, end: *mut u8);
        }
        // SAFETY: the caller keeps the contract above.
        unsafe { __clear_cache(code.start, code.end) }
    }
}

const LENGTH: usize = JUMP.len() + size_of::<usize>();

#[derive(Debug)]
pub struct Detour {
    address: usize,
    original_code: [u8; LENGTH],
    removal: OnceLock<nix::Result<()>>,
}

impl Detour {
    /// Returns `None` if the function is too short for a jump, is misaligned, or cannot be written.
    /// The function's symbol must not have been redirected yet.
    ///
    /// # Safety
    ///
    /// The original is a function of a library that is never unloaded, and no thread is inside it.
    /// Its replacement has the same type, and can run wherever the original can.
    pub unsafe fn install(redirection: Redirection) -> Option<Self> {
        // SAFETY: the library is never unloaded.
        let bytes = unsafe { symbol_of(redirection.original)?.as_ref() }.st_size;
        if bytes < LENGTH as u64
            || !redirection
                .original
                .cast::<AtomicInstruction>()
                .is_aligned()
        {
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
    /// instruction, and so runs no half-written code. Nothing protects a thread that is just then past
    /// the first instruction, and still within the overwritten bytes.
    fn write(&self, code: &[u8]) -> nix::Result<()> {
        let (first, rest) = code.split_first_chunk().expect("a jump is longer");
        let function = ptr::with_exposed_provenance_mut::<u8>(self.address);
        let whole = || function..function.wrapping_add(LENGTH);
        self.protect(libc::PROT_WRITE)?;
        // SAFETY: the code is writable now, and `install` has checked its length and alignment.
        unsafe {
            let first_instruction = AtomicInstruction::from_ptr(function.cast());
            first_instruction.store(JUMP_TO_ITSELF, Ordering::SeqCst);
            publish(whole());
            function
                .add(first.len())
                .copy_from(rest.as_ptr(), rest.len());
            publish(whole());
            first_instruction.store(Instruction::from_ne_bytes(*first), Ordering::SeqCst);
            publish(whole());
        }
        // The code runs even if it stays writable.
        let _ = self.protect(libc::PROT_NONE);
        Ok(())
    }

    /// Sets the access to the function's pages. Unlike a write to `/proc/self/mem`, `mprotect` still
    /// works after `setuid`, or with no descriptor left.
    fn protect(&self, more_access: c_int) -> nix::Result<()> {
        // SAFETY: the call takes no pointers.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = self.address / page_bytes * page_bytes;
        let (bytes, access) = (
            self.address + LENGTH - page,
            libc::PROT_READ | libc::PROT_EXEC | more_access,
        );
        // SAFETY: the pages hold a library's code, which stays readable and executable.
        Errno::result(unsafe { libc::mprotect(page as _, bytes, access) }).map(drop)
    }
}
