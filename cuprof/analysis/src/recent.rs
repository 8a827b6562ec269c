//! A cache whose memory does not grow with a recording's length.

use std::hash::Hash;
use std::mem;

use rustc_hash::FxHashMap;

/// A map that forgets all but its latest entries, of which it keeps at least `KEEP`.
#[derive(Clone, Debug)]
pub struct Recent<K, V, const KEEP: usize = 10_000> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
}

impl<K, V, const KEEP: usize> Default for Recent<K, V, KEEP> {
    fn default() -> Self {
        Self {
            newer: FxHashMap::default(),
            older: FxHashMap::default(),
        }
    }
}

impl<K: Hash + Eq, V, const KEEP: usize> Recent<K, V, KEEP> {
    pub fn insert(&mut self, key: K, value: V) {
        self.make_room();
        self.newer.insert(key, value);
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    /// Returns the value of `key`, and calls `make` only if there is none.
    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.make_room();
        let Self { newer, older } = self;
        let entry = newer.entry(key);
        entry.or_insert_with_key(|key| older.remove(key).unwrap_or_else(make))
    }

    fn make_room(&mut self) {
        if self.newer.len() >= KEEP {
            mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
    }
}
