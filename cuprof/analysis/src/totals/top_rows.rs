//! A table of totals that keeps its heaviest rows when it cannot keep all.
//!
//! Nearly every table fits, and one reading of the recordings fills it. If it overflows, that
//! reading only finds the heaviest keys, by the Space-Saving algorithm. A second reading then
//! adds up exactly those, so that no row has just a part of its total.

use std::cmp::Reverse;
use std::hash::Hash;
use std::mem;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::name::Name;

/// The most memory that one table of a report may take.
pub const MAX_TABLE_BYTES: usize = 16 << 20;
/// The name of the row for all that has no row of its own.
pub const OTHERS: &str = "(others)";

pub trait Row: Default {
    /// Returns how much the row matters. This may only grow as the row is added to.
    fn weight(&self) -> u64;

    /// Adds the same key's row from a later process.
    fn merge(&mut self, later: Self);
}

pub trait Key: Clone + Eq + Hash {
    /// Returns the memory that the key holds besides its own size.
    fn text_bytes(&self) -> usize {
        0
    }
}

impl Key for Name {
    fn text_bytes(&self) -> usize {
        self.len()
    }
}

#[derive(Clone, Debug)]
pub struct TopRows<K, T> {
    /// The rows, in the order in which their keys came.
    slots: Vec<Slot<K, T>>,
    indexes: FxHashMap<K, usize>,
    /// In the second reading, the only keys that get rows.
    chosen: Option<Arc<FxHashSet<K>>>,
    /// The total of the keys that were not chosen.
    others: Option<T>,
    bytes: usize,
    max_bytes: usize,
    /// The most that a dropped row can have weighed. After a drop, the totals serve only to choose keys.
    dropped_weight: Option<u64>,
}

#[derive(Clone, Debug)]
struct Slot<K, T> {
    key: K,
    row: T,
    /// The most that the key can have weighed while it had no slot.
    missed_weight: u64,
}

impl<K: Key, T: Row> Slot<K, T> {
    fn weight(&self) -> u64 {
        self.missed_weight.saturating_add(self.row.weight())
    }

    /// A vector and a hash table each keep about as much room free as they use.
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.key.text_bytes()
    }
}

impl<K: Key, T: Row> TopRows<K, T> {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            slots: Vec::new(),
            indexes: FxHashMap::default(),
            chosen: None,
            others: None,
            bytes: 0,
            max_bytes,
            dropped_weight: None,
        }
    }

    /// Returns the row of `key`, or `None` if the key was not chosen for the second reading.
    pub fn get(&mut self, key: &K) -> Option<&mut T> {
        let index = self.index_of(key)?;
        Some(&mut self.slots[index].row)
    }

    /// Returns the row of `key`, or else the one that all keys without a row share.
    pub fn get_or_others(&mut self, key: &K) -> &mut T {
        match self.index_of(key) {
            Some(index) => &mut self.slots[index].row,
            None => self.others.get_or_insert_default(),
        }
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let rows = self.slots.iter_mut().map(|slot| &mut slot.row);
        rows.chain(&mut self.others)
    }

    /// Returns the rows that have keys of their own.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut T)> {
        self.slots.iter_mut().map(|slot| (&slot.key, &mut slot.row))
    }

    pub fn merge(&mut self, later: Self) {
        if let Some(missed) = later.dropped_weight {
            for slot in &mut self.slots {
                if !later.indexes.contains_key(&slot.key) {
                    slot.missed_weight = slot.missed_weight.saturating_add(missed);
                }
            }
        }
        for theirs in later.slots {
            let index = self.index_of(&theirs.key);
            let slot = &mut self.slots[index.expect("both tables have the same chosen keys")];
            slot.missed_weight = slot.missed_weight.saturating_add(theirs.missed_weight);
            slot.row.merge(theirs.row);
        }
        if let Some(missed) = later.dropped_weight {
            self.dropped_weight = Some(self.dropped_weight.unwrap_or(0).saturating_add(missed));
        }
        if let Some(others) = later.others {
            self.others.get_or_insert_default().merge(others);
        }
    }

    pub fn needs_second_reading(&self) -> bool {
        self.dropped_weight.is_some()
    }

    /// Returns an empty table. If this one overflowed, the new one takes only its keys.
    pub fn for_second_reading(&self) -> Self {
        let keys = || Arc::new(self.indexes.keys().cloned().collect());
        Self {
            chosen: self.needs_second_reading().then(keys),
            ..Self::new(self.max_bytes)
        }
    }

    /// Returns how many keys have rows of their own, if some do not.
    pub fn limit_met(&self) -> Option<usize> {
        self.others.as_ref().map(|_| self.slots.len())
    }

    /// Returns the rows in the order in which they came.
    pub fn into_rows(self) -> Vec<(K, T)> {
        let slots = self.slots.into_iter();
        slots.map(|slot| (slot.key, slot.row)).collect()
    }

    fn index_of(&mut self, key: &K) -> Option<usize> {
        if let Some(&index) = self.indexes.get(key) {
            return Some(index);
        }
        match &self.chosen {
            Some(chosen) if !chosen.contains(key) => return None,
            None if self.bytes > self.max_bytes => self.drop_lighter_half(),
            _ => {}
        }
        self.push(Slot {
            key: key.clone(),
            row: T::default(),
            missed_weight: self.dropped_weight.unwrap_or(0),
        });
        Some(self.slots.len() - 1)
    }

    fn push(&mut self, slot: Slot<K, T>) {
        self.bytes += slot.bytes();
        self.indexes.insert(slot.key.clone(), self.slots.len());
        self.slots.push(slot);
    }

    fn drop_lighter_half(&mut self) {
        let mut slots = mem::take(&mut self.slots);
        slots.sort_by_key(|slot| Reverse(slot.weight()));
        self.indexes.clear();
        self.bytes = 0;
        for slot in slots {
            if self.bytes < self.max_bytes / 2 {
                self.push(slot);
            } else {
                self.dropped_weight = self.dropped_weight.max(Some(slot.weight()));
            }
        }
    }
}

impl<K: Key + From<Name>, T: Row> TopRows<K, T> {
    /// Returns the rows, and last the shared one.
    pub fn into_rows_and_others(mut self) -> Vec<(K, T)> {
        let others = self
            .others
            .take()
            .map(|row| (Name::new(OTHERS).into(), row));
        self.into_rows().into_iter().chain(others).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Row for u64 {
        fn weight(&self) -> u64 {
            *self
        }

        fn merge(&mut self, later: Self) {
            *self += later;
        }
    }

    /// The name that matters comes late, and each time weighs less than any other.
    #[test]
    fn a_row_that_grows_in_small_steps_is_kept_and_exact_across_merges() {
        for steps_per_process in [2000, 250] {
            let read = |empty: TopRows<Name, u64>| {
                let (mut all, mut table) = (empty.clone(), empty.clone());
                for step in 0..2000 {
                    *table.get_or_others(&Name::new(format!("once {step}"))) += 100;
                    if step >= 500 {
                        *table.get_or_others(&Name::new("often")) += 5;
                    }
                    if (step + 1) % steps_per_process == 0 {
                        all.merge(mem::replace(&mut table, empty.clone()));
                    }
                }
                all
            };
            let first = read(TopRows::new(8000));
            assert!(first.needs_second_reading());
            let rows = read(first.for_second_reading()).into_rows_and_others();
            assert!(rows.len() < 100);
            assert!(rows.contains(&(Name::new("often"), 7500)), "{rows:?}");
            assert_eq!(rows.iter().map(|(_, total)| total).sum::<u64>(), 207_500);
        }
    }
}
