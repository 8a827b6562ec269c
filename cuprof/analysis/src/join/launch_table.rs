//! A table of launches by their correlation ids, whose memory does not grow with a recording's length.

use std::collections::VecDeque;
use std::mem;

use rustc_hash::FxHashMap;

/// No launch is kept once this many have followed it. CUDA queues only about a thousand for each stream.
pub const MAX_LAUNCHES: usize = 1 << 17;
/// This many of the latest launches are kept, whether or not they are still needed.
pub const LATEST_LAUNCHES: usize = 1 << 13;
/// Correlation ids count up in steps of any size. Modulo a prime, they still spread evenly.
const BUCKETS: u32 = 8191;

/// The table numbers its launches from 1, in the order in which they are added.
#[derive(Clone, Debug)]
pub struct LaunchTable<T> {
    count: u64,
    /// This ring is a hash table too. Unlike a `HashMap`, it keeps the latest launches side by side in
    /// memory, and those are the ones that are looked up.
    latest: Vec<Slot<T>>,
    /// The number of each bucket's latest launch, or 0.
    buckets: Vec<u64>,
    /// The launches that were still needed as they left the ring, in order.
    older: VecDeque<Slot<T>>,
    older_numbers: FxHashMap<u32, u64>,
}

#[derive(Clone, Debug)]
struct Slot<T> {
    number: u64,
    correlation_id: u32,
    /// The number of the bucket's launch before this one, or 0.
    previous_in_bucket: u64,
    launch: T,
}

impl<T> Default for LaunchTable<T> {
    fn default() -> Self {
        Self {
            count: 0,
            latest: Vec::new(),
            buckets: Vec::new(),
            older: VecDeque::new(),
            older_numbers: FxHashMap::default(),
        }
    }
}

impl<T> LaunchTable<T> {
    /// Returns how many launches have been added.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Adds a launch whose id is not in the table. The launch that then ceases to be one of the latest
    /// stays only if `is_needed` accepts it.
    pub fn add(&mut self, correlation_id: u32, launch: T, is_needed: impl FnOnce(&T) -> bool) {
        self.buckets.resize(BUCKETS as usize, 0);
        self.count += 1;
        let bucket = &mut self.buckets[(correlation_id % BUCKETS) as usize];
        let slot = Slot {
            number: self.count,
            correlation_id,
            previous_in_bucket: mem::replace(bucket, self.count),
            launch,
        };
        let Some(oldest) = self.latest.get_mut(index_in_ring(self.count)) else {
            return self.latest.push(slot);
        };
        let oldest = mem::replace(oldest, slot);
        if let Some(first) = self.older.front()
            && first.number + MAX_LAUNCHES as u64 <= self.count
        {
            self.older_numbers.remove(&first.correlation_id);
            self.older.pop_front();
        }
        if is_needed(&oldest.launch) {
            (self.older_numbers).insert(oldest.correlation_id, oldest.number);
            self.older.push_back(oldest);
        }
    }

    pub fn number_of(&self, correlation_id: u32) -> Option<u64> {
        let mut number = *self.buckets.get((correlation_id % BUCKETS) as usize)?;
        while self.is_in_ring(number) {
            let slot = &self.latest[index_in_ring(number)];
            if slot.correlation_id == correlation_id {
                return Some(number);
            }
            number = slot.previous_in_bucket;
        }
        self.older_numbers.get(&correlation_id).copied()
    }

    pub fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        let slot = if self.is_in_ring(number) {
            &mut self.latest[index_in_ring(number)]
        } else {
            let index = self.older.binary_search_by_key(&number, |slot| slot.number);
            &mut self.older[index.ok()?]
        };
        Some(&mut slot.launch)
    }

    fn is_in_ring(&self, number: u64) -> bool {
        number > self.count - self.latest.len() as u64
    }
}

fn index_in_ring(number: u64) -> usize {
    (number - 1) as usize % LATEST_LAUNCHES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_latest_launches_and_the_needed_ones_up_to_the_limit() {
        let (mut table, count) = (LaunchTable::default(), 3 * MAX_LAUNCHES as u32);
        // The ids wrap around among the launches that are kept.
        let id_of = |number: u32| number.wrapping_sub(count - 20_000).wrapping_mul(3);
        let is_needed = |number: &u32| number.is_multiple_of(64);
        for number in 1..=count {
            table.add(id_of(number), number, is_needed);
        }
        for number in 1..=count + 10 {
            let is_kept = count.checked_sub(number).is_some_and(|followers| {
                followers < LATEST_LAUNCHES as u32
                    || followers < MAX_LAUNCHES as u32 && is_needed(&number)
            });
            let found = table.number_of(id_of(number));
            let launch = found.and_then(|number| table.get_mut(number).copied());
            assert_eq!(launch, is_kept.then_some(number));
        }
        let older = (MAX_LAUNCHES - LATEST_LAUNCHES) / 64;
        assert_eq!(
            (table.older.len(), table.older_numbers.len()),
            (older, older)
        );
    }
}
