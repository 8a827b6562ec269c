//! How much memory a process had from the driver. A framework keeps what its program frees.

use std::collections::{BTreeMap, HashMap};

use crate::format::{Allocation, Place};

/// Beyond this many allocations at once, a new one is added and later taken off by its size alone.
const MAX_LIVE: usize = 1 << 20;

#[derive(Debug, Default)]
struct Level {
    bytes: u64,
    peak: u64,
    allocations: u64,
    /// The part of `bytes` that is known by no address. The driver takes the memory of graphs'
    /// allocation nodes in chunks, and CUPTI gives each chunk the address 0.
    unlisted_bytes: u64,
}

/// A pool counts with all that it holds, and what is taken from it does not count again.
#[derive(Clone, Copy, Debug)]
struct PoolSize {
    place: Place,
    bytes: u64,
}

#[derive(Debug, Default)]
pub struct Memory {
    levels: BTreeMap<Place, Level>,
    /// The size of each allocation that is from no pool, by its address.
    live: HashMap<(Place, u64), u64>,
    /// By each pool's address.
    pools: HashMap<u64, PoolSize>,
    was_too_full: bool,
}

impl Memory {
    /// One outside the report's part still adds to the level inside it.
    pub fn allocate(&mut self, allocation: Allocation, is_in_part: bool) {
        let Allocation {
            place,
            address,
            bytes,
            pool,
        } = allocation;
        if let Some(pool) = pool {
            self.resize_pool(pool.address, place, pool.bytes);
        } else if address != 0 && self.has_room() {
            let before = self.live.insert((place, address), bytes);
            self.change_level(place, before.unwrap_or(0), bytes);
        } else {
            let level = self.change_level(place, 0, bytes);
            level.unlisted_bytes = level.unlisted_bytes.saturating_add(bytes);
        }
        if is_in_part {
            self.levels.entry(place).or_default().allocations += 1;
            self.note_peaks();
        }
    }

    /// What was allocated before the recording began is unknown, and so is not taken off.
    pub fn free(&mut self, allocation: Allocation) {
        let Allocation {
            place,
            address,
            bytes,
            pool,
        } = self.resolve(allocation);
        if let Some(pool) = pool {
            if allocation.bytes > 0 || self.pools.contains_key(&pool.address) {
                self.resize_pool(pool.address, place, pool.bytes);
            }
        } else if let Some(before) = self.live.remove(&(place, address)) {
            self.change_level(place, before, 0);
        } else if address == 0 || self.was_too_full {
            let level = self.levels.entry(place).or_default();
            let freed = bytes.min(level.unlisted_bytes);
            level.unlisted_bytes -= freed;
            self.change_level(place, freed, 0);
        }
    }

    /// A free of no bytes from a pool only gives the pool's new size. This fills in what the pool
    /// gives back, and whether that is a GPU's memory or the host's. Other frees stay as they are.
    pub fn resolve(&self, free: Allocation) -> Allocation {
        let resized = free.pool.filter(|_| free.bytes == 0);
        match resized.and_then(|pool| Some((self.pools.get(&pool.address)?, pool))) {
            Some((before, after)) => Allocation {
                place: before.place,
                bytes: before.bytes.saturating_sub(after.bytes),
                ..free
            },
            None => free,
        }
    }

    /// Call this method as a window starts that is not the first. What was freed since the last window has
    /// no record, so only the pools are kept, whose next record gives their true size.
    pub fn forget_allocations(&mut self) {
        self.live.clear();
        for (&place, level) in &mut self.levels {
            let pools = self.pools.values().filter(|pool| pool.place == place);
            level.bytes = pools.fold(0, |bytes, pool| bytes.saturating_add(pool.bytes));
            level.unlisted_bytes = 0;
        }
    }

    fn has_room(&mut self) -> bool {
        let has_room = self.live.len() + self.pools.len() < MAX_LIVE;
        self.was_too_full |= !has_room;
        has_room
    }

    fn resize_pool(&mut self, address: u64, place: Place, bytes: u64) {
        if let Some(before) = self.pools.remove(&address) {
            self.change_level(before.place, before.bytes, 0);
        }
        if bytes > 0 && self.has_room() {
            self.pools.insert(address, PoolSize { place, bytes });
            self.change_level(place, 0, bytes);
        }
    }

    fn change_level(&mut self, place: Place, less: u64, more: u64) -> &mut Level {
        let level = self.levels.entry(place).or_default();
        level.bytes = level.bytes.saturating_sub(less).saturating_add(more);
        level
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

    /// Returns a sentence for each limit that may have changed a result.
    pub fn limits_met(&self) -> Vec<String> {
        let sentence = format!(
            "over {MAX_LIVE} allocations were live at once, so the peak of memory is approximate"
        );
        self.was_too_full.then_some(sentence).into_iter().collect()
    }

    /// Each place that was used, with its allocations and its peak.
    pub fn peaks(self) -> impl Iterator<Item = (Place, u64, u64)> {
        let used = self.levels.into_iter().filter(|(_, level)| level.peak > 0);
        used.map(|(place, level)| (place, level.allocations, level.peak))
    }
}
