//! NVTX ranges, by their name.

use std::cmp::Reverse;

use super::top_rows::{self, TopRows};
use crate::join::Launch;
use crate::model;
use crate::name::Name;
use crate::sums::add;

/// How many names the error about an unknown `--range` offers.
const MOST_EXAMPLES: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Row {
    count: u64,
    host: u64,
    kernels: u64,
    gpu: u64,
    worker_gpu: u64,
    /// The number of the latest activity that counted for this row.
    last_activity: u64,
}

impl top_rows::Row for Row {
    /// The time of work counts for more than the host's, since the table is in its order.
    fn weight(&self) -> u64 {
        self.gpu.saturating_mul(100).saturating_add(self.host)
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.kernels += later.kernels;
        add(&mut self.host, later.host);
        add(&mut self.gpu, later.gpu);
        add(&mut self.worker_gpu, later.worker_gpu);
    }
}

#[derive(Clone, Debug)]
pub struct Ranges {
    pub rows: TopRows<Name, Row>,
    /// The first names of the recordings, even if they are outside the report's part.
    pub examples: Vec<Name>,
    activities: u64,
}

impl Ranges {
    pub fn new(rows: TopRows<Name, Row>) -> Self {
        Self {
            rows,
            activities: 0,
            examples: Vec::new(),
        }
    }

    /// Takes the name of a range that starts. It gets a row only once it counts for something.
    pub fn add_example(&mut self, name: &Name) {
        if self.examples.len() < MOST_EXAMPLES && !self.examples.contains(name) {
            self.examples.push(name.clone());
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.rows.merge(later.rows);
        for name in &later.examples {
            self.add_example(name);
        }
    }

    pub fn add_range(&mut self, name: &Name, count: u64, host_time: u64) {
        let row = self.rows.get_or_others(name);
        row.count += count;
        add(&mut row.host, host_time);
    }

    pub fn add_activity(&mut self, launch: &Launch, is_kernel: bool, duration: u64) {
        self.activities += 1;
        for range in &*launch.ranges {
            let row = self.rows.get_or_others(&range.name);
            // A range inside one of the same name counts once.
            if std::mem::replace(&mut row.last_activity, self.activities) == self.activities {
                continue;
            }
            row.kernels += u64::from(is_kernel);
            add(&mut row.gpu, duration);
            if launch.is_by_worker {
                add(&mut row.worker_gpu, duration);
            }
        }
    }

    /// Returns the rows by their GPU time. Without calls, no work is tied to a range.
    pub fn finish(self, has_calls: bool) -> Vec<model::Range> {
        let mut rows = self.rows.into_rows_and_others();
        rows.retain(|(_, row)| row.count > 0 || row.host > 0);
        rows.sort_by_key(|(_, row)| Reverse((row.gpu, row.host)));
        let rows = rows.into_iter().map(|(name, row)| model::Range {
            name: name.to_string(),
            count: row.count,
            host_ns: row.host,
            kernels: has_calls.then_some(row.kernels),
            gpu_ns: has_calls.then_some(row.gpu),
            worker_gpu_ns: has_calls.then_some(row.worker_gpu),
        });
        rows.collect()
    }
}
