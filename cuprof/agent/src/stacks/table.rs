//! A table from numbers to stacks, for threads that must not wait for each other.

use std::sync::atomic::{AtomicU64, Ordering};

use cupti_safe::stacks::Stack;

/// Each key has one slot, and replaces the key that was there. So if keys count up, the table holds
/// the latest `SLOTS` of them. Only the slots that are written take memory.
#[derive(Debug)]
pub struct StackTable<const SLOTS: usize>([AtomicU64; SLOTS]);

impl<const SLOTS: usize> StackTable<SLOTS> {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; SLOTS])
    }

    #[inline]
    pub fn insert(&self, key: u64, stack: Stack) {
        let entry = Self::tag(key) | u64::from(stack.get());
        self.0[key as usize % SLOTS].store(entry, Ordering::Relaxed);
    }

    /// Returns the key's stack, or the empty stack if the key is not there.
    #[inline]
    pub fn get(&self, key: u64) -> Stack {
        let number = self.0[key as usize % SLOTS].load(Ordering::Relaxed) ^ Self::tag(key);
        if number >> Stack::BITS == 0 {
            Stack::from_number(number as u32)
        } else {
            Stack::EMPTY
        }
    }

    /// Returns the part of the key that its slot does not give, above the bits of a stack.
    #[inline]
    fn tag(key: u64) -> u64 {
        (key / SLOTS as u64) << Stack::BITS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_was_replaced_has_no_stack() {
        let (table, [old, new]) = (StackTable::<8>::new(), ["old", "new"].map(Stack::label));
        table.insert(3, old);
        assert_eq!(
            [3, 4, 11].map(|key| table.get(key)),
            [old, Stack::EMPTY, Stack::EMPTY]
        );
        table.insert(11, new);
        assert_eq!([3, 11].map(|key| table.get(key)), [Stack::EMPTY, new]);
    }
}
