//! NVTX ranges, by their name.

use std::cmp::Reverse;
use std::rc::Rc;

use super::launches::Launch;
use super::model;
use crate::format::Label;
use crate::scan::ranges::name_of;
use crate::scan::rows::add;
use crate::scan::top_rows::{self, TopRows};

/// How many names the error about an unknown `--range` offers.
const MOST_EXAMPLES: usize = 20;

#[derive(Debug, Default)]
pub struct Row {
    count: u64,
    host: u64,
    kernels: u64,
    gpu: u64,
    worker_gpu: u64,
}

impl top_rows::Row for Row {
    /// The time of work counts for more than the host's, since the table is in its order.
    fn weight(&self) -> u64 {
        self.gpu.saturating_mul(100).saturating_add(self.host)
    }
}

#[derive(Debug)]
pub struct Ranges {
    pub rows: TopRows<Rc<str>, Row>,
    /// The first names of the recordings, even if they are outside the report's part.
    pub examples: Vec<Rc<str>>,
}

impl Ranges {
    pub fn new(table_bytes: usize) -> Self {
        Self {
            rows: TopRows::new(table_bytes),
            examples: Vec::new(),
        }
    }

    /// Returns the name of a range that starts. It gets a row only once it counts for something.
    pub fn name(&mut self, label: &Label) -> Rc<str> {
        let name: Rc<str> = name_of(label).into();
        if self.examples.len() < MOST_EXAMPLES && !self.examples.contains(&name) {
            self.examples.push(name.clone());
        }
        name
    }

    pub fn add_range(&mut self, name: &Rc<str>, count: u64, host_time: u64) {
        let row = self.rows.get_or_others(name);
        row.count += count;
        add(&mut row.host, host_time);
    }

    pub fn add_work(&mut self, launch: &Launch, is_kernel: bool, duration: u64) {
        for name in &*launch.ranges {
            let row = self.rows.get_or_others(name);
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
