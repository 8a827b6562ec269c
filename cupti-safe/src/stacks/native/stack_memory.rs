//! Reads the calling thread's stack for the unwinder, which a wrong table can lead to any address.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crate::stacks::memory::{Checked, Memory};

thread_local! {
    /// The lowest address of the thread's stack, and the end.
    static BOUNDS: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub struct StackMemory {
    /// The part of the thread's stack that is in use. It is empty while a coroutine runs on another.
    in_use: Range<u64>,
}

impl StackMemory {
    /// Returns the memory from `stack_pointer` up, which must be in a frame that has not returned.
    pub fn above(stack_pointer: u64) -> Self {
        let (start, end) = BOUNDS.get().unwrap_or_else(own_bounds);
        BOUNDS.set(Some((start, end)));
        let is_on_stack = (start..end).contains(&stack_pointer);
        let in_use = if is_on_stack {
            stack_pointer..end
        } else {
            0..0
        };
        Self { in_use }
    }

    #[inline]
    pub fn is_in_use(&self, address: u64) -> bool {
        self.in_use.contains(&address) && address.is_multiple_of(8)
    }

    /// Reads a word from the thread's stack, or returns `None` if `address` is elsewhere.
    #[inline]
    pub fn word_in_use(&self, address: u64) -> Option<u64> {
        let word = ptr::with_exposed_provenance::<u64>(address as usize);
        // SAFETY: the word is aligned, and is in the part of this thread's stack that is in use.
        (self.is_in_use(address)).then(|| unsafe { word.read_volatile() })
    }

    /// Reads a word from anywhere.
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let checked = || Some(Checked::new().word(address as usize)? as u64);
        self.word_in_use(address).or_else(checked)
    }
}

fn own_bounds() -> (u64, u64) {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they have been filled in, and are then destroyed.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (start.addr() as u64, (start.addr() + size) as u64)
}
