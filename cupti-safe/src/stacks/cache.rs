//! Finds a stack that has been seen before, with no lock.
//!
//! A program repeats the same few stacks. So each launch only hashes the addresses in its frames,
//! and their names are looked up the first time that the hash is seen.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Stack, forks};

/// An entry has a stack's number in these low bits, and a fingerprint's high bits above them.
const NUMBER_MASK: u64 = (1 << Stack::BITS) - 1;
const SETS: usize = 1 << 14;
const WAYS: usize = 4;

/// A fingerprint's low bits choose its set, so 58 of its bits have to match.
static ENTRIES: [[AtomicU64; WAYS]; SETS] = [const { [const { AtomicU64::new(0) }; WAYS] }; SETS];

/// What a fingerprint is of. Equal numbers from different sources mean different things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    OwnThread,
    OtherThread,
    Native,
    Join,
}

/// A hash of a stack's addresses.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn new(source: Source) -> Self {
        let mut fingerprint = Self(0);
        fingerprint.add(source as u64, 0);
        fingerprint
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes))
    }

    /// Mixes two words in. One wide multiplication spreads each of their bits over the hash.
    #[inline]
    pub fn add(&mut self, first: u64, second: u64) {
        let product = u128::from(self.0 ^ first ^ 0x9e37_79b9_7f4a_7c15)
            * u128::from(second ^ 0xd6e8_feb8_6659_fd93);
        self.0 = product as u64 ^ (product >> 64) as u64;
    }
}

/// Returns the stack that has this fingerprint. `look_up` runs if that is new, or has been evicted.
#[inline]
pub fn get_or_insert_with(fingerprint: Fingerprint, look_up: impl FnOnce() -> Stack) -> Stack {
    let set = &ENTRIES[fingerprint.0 as usize % SETS];
    let tag = fingerprint.0 & !NUMBER_MASK;
    for entry in set {
        let entry = entry.load(Relaxed);
        if entry & !NUMBER_MASK == tag {
            return Stack((entry & NUMBER_MASK) as u32);
        }
    }
    if forks::is_child() {
        return Stack::EMPTY;
    }
    let stack = look_up();
    // The oldest entry is evicted. A race between threads only evicts another.
    for way in (1..WAYS).rev() {
        set[way].store(set[way - 1].load(Relaxed), Relaxed);
    }
    set[0].store(tag | u64::from(stack.0), Relaxed);
    stack
}
