//! A table of totals that keeps its heaviest rows when it cannot keep all.
//!
//! Nearly every table fits, and one reading of the recordings fills it. If it overflows, that
//! reading only finds the heaviest keys, by the Space-Saving algorithm. A second reading then
//! adds up exactly those, so that no row has just a part of its total.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

/// The most memory that one table of a report may take.
pub const MAX_TABLE_BYTES: usize = 16 << 20;
/// The name of the row for all that has no row of its own.
pub const OTHERS: &str = "(others)";

pub trait Row: Default {
    /// Returns how much the row matters. This may only grow as the row is added to.
    fn weight(&self) -> u64;
}

pub trait Key: Clone + Eq + Hash {
    /// Returns the memory that the key holds besides its own size.
    fn text_bytes(&self) -> usize {
        0
    }
}

impl Key for Rc<str> {
    fn text_bytes(&self) -> usize {
        self.len()
    }
}

#[derive(Debug)]
pub struct TopRows<K, T> {
    slots: FxHashMap<K, Slot<T>>,
    /// The total of the keys that have no slot, in the second reading.
    others: Option<T>,
    stage: Stage,
    bytes: usize,
    max_bytes: usize,
    /// How many slots have been made.
    made: u64,
    /// The most that a dropped row can have weighed.
    dropped_weight: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Open,
    /// Rows have been dropped, so the totals serve only to choose keys.
    Overflowed,
    /// The keys are chosen.
    Closed,
}

#[derive(Debug)]
struct Slot<T> {
    row: T,
    number: u64,
    /// The most that the key can have weighed before it got this slot.
    earlier_weight: u64,
}

impl<T: Row> Slot<T> {
    fn weight(&self) -> u64 {
        self.earlier_weight.saturating_add(self.row.weight())
    }
}

impl<K: Key, T: Row> TopRows<K, T> {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            slots: FxHashMap::default(),
            others: None,
            stage: Stage::Open,
            bytes: 0,
            max_bytes,
            made: 0,
            dropped_weight: 0,
        }
    }

    /// Returns the row of `key`, or `None` if the key was not chosen for the second reading.
    pub fn get(&mut self, key: &K) -> Option<&mut T> {
        if self.stage == Stage::Closed {
            return self.slots.get_mut(key).map(|slot| &mut slot.row);
        }
        if self.bytes > self.max_bytes {
            self.drop_lighter_half();
        }
        let slot = match self.slots.entry(key.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.bytes += Self::bytes_of(key);
                self.made += 1;
                entry.insert(Slot {
                    row: T::default(),
                    number: self.made,
                    earlier_weight: self.dropped_weight,
                })
            }
        };
        Some(&mut slot.row)
    }

    /// A hash table keeps about as much room free as it uses.
    fn bytes_of(key: &K) -> usize {
        2 * size_of::<(K, Slot<T>)>() + key.text_bytes()
    }

    fn drop_lighter_half(&mut self) {
        let mut slots: Vec<_> = self.slots.drain().collect();
        slots.sort_unstable_by_key(|(_, slot)| (Reverse(slot.weight()), slot.number));
        (self.stage, self.bytes) = (Stage::Overflowed, 0);
        for (key, slot) in slots {
            if self.bytes < self.max_bytes / 2 {
                self.bytes += Self::bytes_of(&key);
                self.slots.insert(key, slot);
            } else {
                self.dropped_weight = self.dropped_weight.max(slot.weight());
            }
        }
    }

    pub fn needs_second_reading(&self) -> bool {
        self.stage == Stage::Overflowed
    }

    /// Returns an empty table. If this one overflowed, the new one takes only its keys.
    pub fn for_second_reading(mut self) -> Self {
        if !self.needs_second_reading() {
            return Self::new(self.max_bytes);
        }
        for slot in self.slots.values_mut() {
            slot.row = T::default();
        }
        self.stage = Stage::Closed;
        self
    }

    /// Returns the rows in the order in which they came.
    pub fn into_rows(self) -> Vec<(K, T)> {
        let mut slots: Vec<_> = self.slots.into_iter().collect();
        slots.sort_unstable_by_key(|(_, slot)| slot.number);
        slots
            .into_iter()
            .map(|(key, slot)| (key, slot.row))
            .collect()
    }
}

impl<T: Row> TopRows<Rc<str>, T> {
    /// Returns the row of `name`, or else the one that all names without a row share.
    pub fn get_or_others(&mut self, name: &Rc<str>) -> &mut T {
        if self.stage == Stage::Closed && !self.slots.contains_key(name) {
            return self.others.get_or_insert_default();
        }
        self.get(name).expect("only a closed table refuses a key")
    }

    /// Returns how many names have rows of their own, if some do not.
    pub fn limit_met(&self) -> Option<usize> {
        self.others.as_ref().map(|_| self.slots.len())
    }

    /// Returns the rows, and last the shared one.
    pub fn into_rows_and_others(mut self) -> Vec<(Rc<str>, T)> {
        let others = self.others.take().map(|row| (OTHERS.into(), row));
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
    }

    /// The name that matters comes late, and each time weighs less than any other.
    #[test]
    fn a_row_that_grows_in_small_steps_is_kept_and_exact() {
        let read = |mut table: TopRows<Rc<str>, u64>| {
            for step in 0..2000 {
                *table.get_or_others(&format!("once {step}").into()) += 100;
                if step >= 500 {
                    *table.get_or_others(&"often".into()) += 5;
                }
            }
            table
        };
        let first = read(TopRows::new(8000));
        assert!(first.needs_second_reading());
        let rows = read(first.for_second_reading()).into_rows_and_others();
        assert!(rows.len() < 100);
        assert!(rows.contains(&("often".into(), 7500)), "{rows:?}");
        assert_eq!(rows.iter().map(|(_, total)| total).sum::<u64>(), 207_500);
    }
}
