//! Sums up any amount of unfinished work, in memory that does not grow with it.

use std::collections::BTreeMap;

use super::Work;

/// A list of work has at most this many entries.
pub const MAX_LISTED: usize = 16;

/// The work of one GPU that has not finished, or that has no times.
#[derive(Clone, Debug, Default)]
pub struct Unfinished {
    first_by_stream: BTreeMap<u32, Work>,
    /// The latest launches, from the earliest of them.
    latest: Vec<Work>,
    pub count: u64,
}

impl Unfinished {
    /// Takes work in any order, but a graph's nodes in the order of their records.
    pub fn add(&mut self, work: Work) {
        self.count += 1;
        let first = (self.first_by_stream.entry(work.launched.stream)).or_insert(work);
        if work.precedes(first) {
            *first = work;
        }
        let place = self.latest.partition_point(|other| !work.precedes(other));
        self.latest.insert(place, work);
        if self.latest.len() > MAX_LISTED {
            self.latest.remove(0);
        }
    }

    /// Returns the first work of each stream. The stream's other work waits for that.
    pub fn first_of_streams(&self) -> impl Iterator<Item = Work> {
        self.first_by_stream.values().copied()
    }

    pub fn latest(&self) -> impl Iterator<Item = Work> {
        self.latest.iter().copied()
    }
}
