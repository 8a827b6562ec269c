//! How much memory a process had from the driver. A framework keeps what its program frees.

use std::collections::{BTreeMap, HashMap};

use crate::format::{Allocation, Place};

/// Beyond this many at once, new ones are taken never to be freed.
const MAX_LIVE: usize = 1 << 20;

#[derive(Debug, Default)]
struct Level {
    bytes: u64,
    peak: u64,
    allocations: u64,
}

#[derive(Debug, Default)]
pub struct Memory {
    levels: BTreeMap<Place, Level>,
    /// The size of each allocation by its address, and of each pool by its own.
    live: HashMap<(Place, bool, u64), u64>,
}

impl Memory {
    /// One outside the report's part still adds to the level inside it.
    pub fn allocate(&mut self, allocation: Allocation, is_in_part: bool) {
        self.set(allocation, allocation.bytes);
        if is_in_part {
            self.levels.entry(allocation.place).or_default().allocations += 1;
            self.note_peaks();
        }
    }

    /// What was allocated before the recording began is unknown, and so is not taken off.
    pub fn free(&mut self, allocation: Allocation) {
        self.set(allocation, 0);
    }

    /// A pool counts with all that it holds, and what is taken from it does not.
    fn set(&mut self, allocation: Allocation, bytes: u64) {
        let (key, bytes) = match allocation.pool {
            Some(pool) => ((allocation.place, true, pool.address), pool.bytes),
            None => ((allocation.place, false, allocation.address), bytes),
        };
        let before = self.live.remove(&key).unwrap_or(0);
        if bytes > 0 && self.live.len() < MAX_LIVE {
            self.live.insert(key, bytes);
        }
        let level = self.levels.entry(allocation.place).or_default();
        level.bytes = level.bytes.saturating_sub(before).saturating_add(bytes);
    }

    /// This moment is in the report's part.
    pub fn note_peaks(&mut self) {
        for level in self.levels.values_mut() {
            level.peak = level.peak.max(level.bytes);
        }
    }

    pub fn level(&self, place: Place) -> u64 {
        self.levels.get(&place).map_or(0, |level| level.bytes)
    }

    /// Each place that was used, with its allocations and its peak.
    pub fn peaks(self) -> impl Iterator<Item = (Place, u64, u64)> {
        let used = self.levels.into_iter().filter(|(_, level)| level.peak > 0);
        used.map(|(place, level)| (place, level.allocations, level.peak))
    }
}
