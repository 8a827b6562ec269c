//! Adding up, within limits that no recording can pass.

use std::collections::HashMap;
use std::hash::Hash;

pub const MAX_ROWS: usize = 10_000;
/// The name of the row for all that came after the table was full.
pub const OTHERS: &str = "(others)";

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

/// A row for each name, in the order in which they came.
#[derive(Debug)]
pub struct Rows<T> {
    indexes: HashMap<String, usize>,
    rows: Vec<(String, T)>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self {
            indexes: HashMap::new(),
            rows: Vec::new(),
        }
    }
}

impl<T: Default> Rows<T> {
    pub fn index(&mut self, name: &str) -> usize {
        let is_new = !self.indexes.contains_key(name);
        let name = if is_new && self.rows.len() >= MAX_ROWS {
            OTHERS
        } else {
            name
        };
        self.indexes.get(name).copied().unwrap_or_else(|| {
            self.indexes.insert(name.into(), self.rows.len());
            self.rows.push((name.into(), T::default()));
            self.rows.len() - 1
        })
    }

    pub fn at(&mut self, index: usize) -> &mut T {
        &mut self.rows[index].1
    }

    pub fn name(&self, index: usize) -> &str {
        &self.rows[index].0
    }

    pub fn into_rows(self) -> Vec<(String, T)> {
        self.rows
    }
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
