//! Adding up, within limits that no recording can pass.

use std::collections::HashMap;
use std::hash::Hash;

/// How many entries a cache keeps at least.
pub const MAX_ROWS: usize = 10_000;

/// A file's numbers can be anything, so sums stop at the greatest.
pub fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

pub fn sum(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, u64::saturating_add)
}

/// 0 if there is no whole.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// A map that forgets all but its latest entries, of which it keeps at least `KEEP`.
#[derive(Debug)]
pub struct Recent<K, V, const KEEP: usize> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K, V, const KEEP: usize> Default for Recent<K, V, KEEP> {
    fn default() -> Self {
        Self {
            newer: HashMap::new(),
            older: HashMap::new(),
        }
    }
}

impl<K: Hash + Eq, V, const KEEP: usize> Recent<K, V, KEEP> {
    pub fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= KEEP {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    /// It calls `make` only if it has no value for `key`.
    pub fn remember(&mut self, key: K, make: impl FnOnce() -> V) -> V
    where
        V: Clone,
    {
        self.get(&key).cloned().unwrap_or_else(|| {
            let value = make();
            self.insert(key, value.clone());
            value
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    pub count: u64,
    sum: f64,
}

impl Mean {
    /// One that is not available does not count.
    pub fn add(&mut self, value: Option<f64>) {
        self.count += u64::from(value.is_some());
        self.sum += value.unwrap_or(0.0);
    }

    pub fn get(self) -> Option<f64> {
        Some(self.sum / self.count as f64).filter(|it| it.is_finite())
    }
}
