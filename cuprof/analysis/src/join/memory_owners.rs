//! Which stacks held the driver's memory at its peak.

use std::collections::{BTreeMap, HashMap};

use cuprof_format::{Allocation, PeakShares, Place};

use super::memory::MAX_LIVE;

#[derive(Clone, Debug, Default)]
pub struct MemoryOwners {
    /// The stack and the size of each allocation that has a stack, by its place and its address.
    live: HashMap<(Place, u64), (u32, u64)>,
    places: BTreeMap<Place, Owned>,
}

#[derive(Clone, Debug, Default)]
struct Owned {
    bytes: u64,
    peak: u64,
    shares: PeakShares<u32>,
}

impl MemoryOwners {
    pub fn allocate(&mut self, allocation: Allocation, stack: Option<u32>, is_selected: bool) {
        self.free(allocation);
        // Many chunks of a graph's memory have the address 0 at once.
        let Some(stack) = stack.filter(|_| allocation.address != 0 && self.live.len() < MAX_LIVE)
        else {
            return;
        };
        (self.live).insert(
            (allocation.place, allocation.address),
            (stack, allocation.bytes),
        );
        let owned = self.places.entry(allocation.place).or_default();
        owned.shares.change(stack, 0, allocation.bytes);
        owned.bytes = owned.bytes.saturating_add(allocation.bytes);
        if is_selected && owned.bytes > owned.peak {
            owned.peak = owned.bytes;
            owned.shares.mark_peak();
        }
    }

    pub fn free(&mut self, free: Allocation) {
        if let Some((stack, bytes)) = self.live.remove(&(free.place, free.address)) {
            let owned = self.places.entry(free.place).or_default();
            owned.shares.change(stack, bytes, 0);
            owned.bytes = owned.bytes.saturating_sub(bytes);
        }
    }

    /// Call this method as a window starts that is not the first.
    pub fn forget_allocations(&mut self) {
        self.live.clear();
        for owned in self.places.values_mut() {
            owned.bytes = 0;
            owned.shares.free_all();
        }
    }

    /// Returns the stacks that held memory at each place's peak, with their bytes.
    pub fn shares(&self) -> BTreeMap<Place, Vec<(u32, u64)>> {
        let places = self.places.iter();
        places
            .map(|(&place, owned)| (place, owned.shares.at_peak()))
            .collect()
    }
}
