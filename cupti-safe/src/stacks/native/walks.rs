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
    /// This is `None` if the register points outside the stack, and so holds ordinary data.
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
