//! Recognizes a stack that has been unwound before, without unwinding it again.
//!
//! Unwinding is a chain of lookups, each of which needs the result of the last. But that chain
//! depends only on the first registers and on the words that it reads from the stack. If all of those
//! are as they were in an earlier walk, so is the result, and they can be compared in one quick pass.

use rustc_hash::FxHashMap;

use super::stack_memory::StackMemory;
use crate::stacks::Stack;

/// Stacks of the same depth are told apart one by one, so only the latest few are kept.
const MAX_WALKS_FROM_A_START: usize = 32;
/// Once the walks have this many words in all, which take 4 MiB, they are forgotten.
const MAX_WORDS: usize = 1 << 18;

/// Where a walk starts. Threads have stacks of their own, so no two share a start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Start {
    pub stack_pointer: u64,
    /// This is `None` if the register holds ordinary data.
    pub frame_pointer: Option<u64>,
    pub ends_at_interpreter: bool,
}

/// A return address or a frame pointer that a walk has read.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub address: u64,
    pub value: u64,
}

#[derive(Debug)]
struct Walk {
    words: Box<[Word]>,
    stack: Stack,
}

/// The walks since a module was last loaded or unloaded.
#[derive(Debug, Default)]
pub struct Walks {
    by_start: FxHashMap<Start, Vec<Walk>>,
    word_count: usize,
}

impl Walks {
    /// Returns the result of an earlier walk from `start`, if its words are still in `memory`.
    #[inline]
    pub fn find(&self, start: Start, memory: &StackMemory) -> Option<Stack> {
        let is_unchanged = |word: &Word| memory.word_in_use(word.address) == Some(word.value);
        let mut walks = self.by_start.get(&start)?.iter();
        let walk = walks.rfind(|walk| walk.words.iter().all(is_unchanged))?;
        Some(walk.stack)
    }

    pub fn insert(&mut self, start: Start, words: Box<[Word]>, stack: Stack) {
        if self.word_count > MAX_WORDS {
            *self = Self::default();
        }
        let walks = self.by_start.entry(start).or_default();
        if walks.len() == MAX_WALKS_FROM_A_START {
            self.word_count -= walks.remove(0).words.len();
        }
        self.word_count += words.len();
        walks.push(Walk { words, stack });
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::arch::asm;
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};

    use super::*;

    thread_local! {
        static TAKEN: Cell<Stack> = const { Cell::new(Stack::EMPTY) };
    }

    /// Takes a stack in a signal's handler. The unwinder gets past that only by the frame pointer,
    /// which is combined with `mask`.
    #[inline(never)]
    fn take_in_handler(mask: u64) -> Stack {
        extern "C" fn compare(_: *const c_void, _: *const c_void) -> c_int {
            TAKEN.set(Stack::native());
            0
        }
        extern "C" fn take(_: c_int) {
            // The C library saves `rbp` and uses it, so both walks start with the same registers.
            let mut pair = [0u8; 2];
            // SAFETY: the array has two elements of one byte.
            unsafe { libc::qsort(pair.as_mut_ptr().cast(), 2, 1, Some(compare)) };
        }
        let signal = libc::SIGRTMAX();
        // SAFETY: the signal interrupts only this system call, and the block restores `rbp` and `rsp`.
        unsafe {
            libc::signal(signal, take as *const () as libc::sighandler_t);
            asm!(
                "lea rcx, [rip]", "push rcx", "push rbp", "mov rbp, rsp", "and rbp, r8",
                "syscall",
                "pop rbp", "pop rcx",
                inout("rax") libc::SYS_tgkill => _,
                in("rdi") libc::getpid(), in("rsi") libc::gettid(), in("rdx") signal, in("r8") mask,
                out("rcx") _, out("r11") _,
            );
        }
        TAKEN.get()
    }

    #[test]
    fn a_walk_that_a_zero_has_ended_does_not_stand_for_a_longer_one() {
        let masks = std::hint::black_box(vec![u64::MAX, 0, u64::MAX]);
        let lengths = masks
            .into_iter()
            .map(|mask| take_in_handler(mask).frames().len());
        let lengths: Vec<_> = lengths.collect();
        assert!(lengths[1] < lengths[0], "{lengths:?}");
        assert_eq!(lengths[2], lengths[0]);
    }
}
