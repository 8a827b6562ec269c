//! How much memory a process had from the driver. A framework keeps what its program frees.

use std::collections::{BTreeMap, HashMap};

use cuprof_format::{Allocation, Place, Pool};

/// Beyond this many allocations at once, a new one is added and later taken off by its size alone.
pub const MAX_LIVE: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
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
    /// The size in the pool's latest record, which is 0 once the pool is destroyed.
    reported: u64,
    in_use: u64,
}

impl PoolSize {
    /// A destroyed pool keeps the memory that is still in use.
    fn bytes(self) -> u64 {
        self.reported.max(self.in_use)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    levels: BTreeMap<Place, Level>,
    /// The size of each allocation that is from no pool, by its address.
    live: HashMap<(Place, u64), u64>,
    /// The allocations that are from pools, by their addresses.
    pooled: HashMap<u64, Allocation>,
    /// By each pool's address.
    pools: HashMap<u64, PoolSize>,
    was_too_full: bool,
    /// Whether a level has changed since the peaks were noted.
    has_changed: bool,
}

/// The most memory that a process held at once in one place.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    pub place: Place,
    pub allocations: u64,
    pub bytes: u64,
}

impl Memory {
    /// An allocation that is not selected still adds to the level of what is.
    pub fn allocate(&mut self, allocation: Allocation, is_selected: bool) {
        let Allocation {
            place,
            address,
            bytes,
            pool,
            ..
        } = allocation;
        if let Some(pool) = pool {
            self.release_to_pool(address);
            let is_listed = self.has_room();
            if is_listed {
                self.pooled.insert(address, allocation);
            }
            self.change_pool(pool.address, place, |size| {
                size.reported = pool.bytes;
                size.in_use = size.in_use.saturating_add(u64::from(is_listed) * bytes);
            });
        } else if address != 0 && self.has_room() {
            let before = self.live.insert((place, address), bytes);
            self.change_level(place, before.unwrap_or(0), bytes);
        } else {
            let level = self.change_level(place, 0, bytes);
            level.unlisted_bytes = level.unlisted_bytes.saturating_add(bytes);
        }
        if is_selected {
            self.levels.entry(place).or_default().allocations += 1;
            self.note_peaks();
        }
    }

    /// Returns the free with its true size and place, or `None` if it gives nothing back.
    pub fn free(&mut self, free: Allocation) -> Option<Allocation> {
        match (free.pool, free.bytes) {
            (Some(pool), 0) => self.shrink_pool(pool, free),
            (Some(pool), _) => {
                self.release_to_pool(free.address);
                self.change_pool(pool.address, free.place, |size| size.reported = pool.bytes);
                Some(free)
            }
            (None, 0) => self.free_from_destroyed_pool(free.address),
            (None, _) => {
                self.free_unpooled(free);
                Some(free)
            }
        }
    }

    /// A pool's own record does not say whether its memory is a GPU's or the host's.
    fn shrink_pool(&mut self, pool: Pool, free: Allocation) -> Option<Allocation> {
        let before = *self.pools.get(&pool.address)?;
        let after = self.change_pool(pool.address, before.place, |size| {
            size.reported = pool.bytes;
        });
        let (place, bytes) = (before.place, before.bytes().saturating_sub(after));
        (bytes > 0).then(|| Allocation::new(place, free.address, bytes, free.pool))
    }

    /// Any other memory at `address` has a record of its free, and is left to that.
    fn free_from_destroyed_pool(&mut self, address: u64) -> Option<Allocation> {
        let pool = self.pooled.get(&address)?.pool?;
        if self.pools.get(&pool.address)?.reported > 0 {
            return None;
        }
        self.release_to_pool(address)
    }

    /// What was allocated before the recording began is unknown, and so is not taken off.
    fn free_unpooled(&mut self, free: Allocation) {
        if let Some(before) = self.live.remove(&(free.place, free.address)) {
            self.change_level(free.place, before, 0);
        } else if free.address == 0 || self.was_too_full {
            let level = self.levels.entry(free.place).or_default();
            let freed = free.bytes.min(level.unlisted_bytes);
            level.unlisted_bytes -= freed;
            self.change_level(free.place, freed, 0);
        }
    }

    /// Returns the pool's allocation that was at `address`.
    fn release_to_pool(&mut self, address: u64) -> Option<Allocation> {
        let allocation = self.pooled.remove(&address)?;
        self.change_pool(allocation.pool?.address, allocation.place, |size| {
            size.in_use = size.in_use.saturating_sub(allocation.bytes);
        });
        Some(allocation)
    }

    /// Call this method as a window starts that is not the first. What was freed since the last window has
    /// no record, so only the pools are kept, whose next record gives their true size.
    pub fn forget_allocations(&mut self) {
        self.has_changed = true;
        self.live.clear();
        self.pooled.clear();
        self.pools.values_mut().for_each(|pool| pool.in_use = 0);
        for (&place, level) in &mut self.levels {
            let pools = self.pools.values().filter(|pool| pool.place == place);
            level.bytes = pools.fold(0, |bytes, pool| bytes.saturating_add(pool.bytes()));
            level.unlisted_bytes = 0;
        }
    }

    fn has_room(&mut self) -> bool {
        let has_room = self.live.len() + self.pooled.len() + self.pools.len() < MAX_LIVE;
        self.was_too_full |= !has_room;
        has_room
    }

    /// Returns the bytes that the pool holds after `change`.
    fn change_pool(
        &mut self,
        address: u64,
        place: Place,
        change: impl FnOnce(&mut PoolSize),
    ) -> u64 {
        let before = self.pools.remove(&address);
        let mut size = before.unwrap_or(PoolSize {
            place,
            reported: 0,
            in_use: 0,
        });
        if let Some(before) = before {
            self.change_level(before.place, before.bytes(), 0);
        }
        size.place = place;
        change(&mut size);
        if size.bytes() > 0 && (before.is_some() || self.has_room()) {
            self.pools.insert(address, size);
            self.change_level(place, 0, size.bytes());
        }
        size.bytes()
    }

    fn change_level(&mut self, place: Place, less: u64, more: u64) -> &mut Level {
        self.has_changed = true;
        let level = self.levels.entry(place).or_default();
        level.bytes = level.bytes.saturating_sub(less).saturating_add(more);
        level
    }

    /// Call this method at each moment that is selected.
    pub fn note_peaks(&mut self) {
        if !std::mem::take(&mut self.has_changed) {
            return;
        }
        for level in self.levels.values_mut() {
            level.peak = level.peak.max(level.bytes);
        }
    }

    pub fn level(&self, place: Place) -> u64 {
        self.levels.get(&place).map_or(0, |level| level.bytes)
    }

    pub fn limit_met(&self) -> Option<String> {
        self.was_too_full.then(|| {
            format!("over {MAX_LIVE} allocations were live at once, so the peak of memory is approximate")
        })
    }

    /// Returns the peak of each place that was used.
    pub fn peaks(self) -> impl Iterator<Item = Peak> {
        let used = self.levels.into_iter().filter(|(_, level)| level.peak > 0);
        used.map(|(place, level)| Peak {
            place,
            allocations: level.allocations,
            bytes: level.peak,
        })
    }
}
