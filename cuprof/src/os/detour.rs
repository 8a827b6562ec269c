//! Overwrites the start of a function with a jump, to catch calls through a stored address.
//!
//! The function cannot run while its detour is in place. So the replacement removes the detour
//! before it calls the function.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::redirect::{OwnMemory, Redirection, symbol_of};

/// This is x86-64's `jmp [rip]`, which the target's address follows.
const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
const JUMP_TO_ITSELF: [u8; 2] = [0xeb, 0xfe];
const LENGTH: usize = JUMP.len() + size_of::<usize>();

#[derive(Debug)]
pub struct Detour {
    address: usize,
    original_code: [u8; LENGTH],
    is_removed: AtomicBool,
}

impl Detour {
    /// Returns `None` if the function is too short for a jump, or cannot be written. Its symbol
    /// must not have been redirected yet.
    ///
    /// # Safety
    ///
    /// The original is a function of a library that is never unloaded, and no thread is inside it.
    /// Its replacement has the same type, and can run wherever the original can.
    pub unsafe fn install(redirection: Redirection) -> Option<Self> {
        // SAFETY: the library is never unloaded.
        if unsafe { symbol_of(redirection.original)?.as_ref() }.st_size < LENGTH as u64 {
            return None;
        }
        let detour = Self {
            address: redirection.original.addr(),
            // SAFETY: the function's code is readable, and at least this long.
            original_code: unsafe { redirection.original.cast::<[u8; LENGTH]>().read() },
            is_removed: AtomicBool::new(false),
        };
        let jump = [&JUMP[..], &redirection.replacement.addr().to_ne_bytes()].concat();
        detour.write(&jump).ok()?;
        Some(detour)
    }

    /// Puts the function's own code back. A forked child removes only its own copy of the detour.
    pub fn remove(&self) -> io::Result<()> {
        if !self.is_removed.load(Ordering::Acquire) {
            self.write(&self.original_code)?;
            self.is_removed.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// A thread that enters the function meanwhile spins at its start, and so runs no half-written code.
    fn write(&self, code: &[u8]) -> io::Result<()> {
        let memory = OwnMemory::open()?;
        let (start, rest) = code.split_at(JUMP_TO_ITSELF.len());
        memory.write(self.address, &JUMP_TO_ITSELF)?;
        memory.write(self.address + start.len(), rest)?;
        memory.write(self.address, start)
    }
}
