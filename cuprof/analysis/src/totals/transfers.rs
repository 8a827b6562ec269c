//! Copies and memsets, by their kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuprof_format::Task;

use crate::model::Copies;
use crate::sums::add;

/// The rows are by their kind, and by whether the memory is pageable.
#[derive(Clone, Debug, Default)]
pub struct Transfers(BTreeMap<(&'static str, bool), Row>);

#[derive(Clone, Copy, Debug, Default)]
struct Row {
    count: u64,
    bytes: u64,
    total: u64,
    /// The bytes of the transfers that have a time.
    timed_bytes: u64,
}

impl Transfers {
    pub fn add(&mut self, task: Task, duration: Option<u64>) {
        let (key, bytes) = match task {
            Task::Copy {
                direction,
                is_pageable,
                bytes,
            } => ((direction.name(), is_pageable), bytes),
            Task::Memset { bytes } => (("memset", false), bytes),
            _ => return,
        };
        self.0.entry(key).or_default().merge(Row {
            count: 1,
            bytes,
            total: duration.unwrap_or(0),
            timed_bytes: duration.map_or(0, |_| bytes),
        });
    }

    pub fn merge(&mut self, later: Self) {
        for (key, row) in later.0 {
            self.0.entry(key).or_default().merge(row);
        }
    }

    /// Returns the rows by their total time.
    pub fn finish(self) -> Vec<Copies> {
        let rows = self.0.into_iter().map(|((kind, pageable), row)| Copies {
            kind,
            pageable,
            count: row.count,
            bytes: row.bytes,
            total_ns: row.total,
            bytes_per_second: (row.total > 0)
                .then(|| row.timed_bytes as f64 * 1e9 / row.total as f64),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}

impl Row {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        add(&mut self.bytes, other.bytes);
        add(&mut self.total, other.total);
        add(&mut self.timed_bytes, other.timed_bytes);
    }
}
