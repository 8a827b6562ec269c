//! What `--metrics` read, by kernel and by size.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::kernels::Kernels;
use super::model::{Measurement, Reading};
use crate::bound::{self, Bound};
use crate::format::{Kernel, Metric};
use crate::scan::rows::{MAX_ROWS, Mean, Rows, add};
use crate::symbol;

/// Of all rows together. Later ones are left out.
const MAX_VALUES: usize = 100 * MAX_ROWS;

/// The kernel's row, its grid and its block.
type Key = (usize, [u32; 3], [u32; 3]);

#[derive(Debug, Default)]
struct Row {
    count: u64,
    total: u64,
    measured: u64,
    /// By the metric's row.
    means: BTreeMap<usize, Mean>,
}

#[derive(Debug, Default)]
pub struct Measurements {
    rows: BTreeMap<Key, Row>,
    /// Each metric's unit.
    metrics: Rows<Option<String>>,
    values: usize,
    /// Whether the current recording was made with `--metrics`. Only then do its launches count.
    pub are_expected: bool,
}

impl Measurements {
    /// Only a kernel's first launches are measured. So those count even if they are outside the
    /// report's part, which would otherwise have no counters.
    pub fn add<'a>(
        &mut self,
        row: usize,
        kernel: &Kernel,
        readings: impl Iterator<Item = (&'a Metric, Option<f64>)>,
    ) {
        let key = (row, kernel.grid, kernel.block);
        let is_full = self.rows.len() >= 2 * MAX_ROWS || self.values >= MAX_VALUES;
        if is_full && !self.rows.contains_key(&key) {
            return;
        }
        let row = self.rows.entry(key).or_default();
        row.measured += 1;
        for (metric, value) in readings {
            let index = self.metrics.index(&metric.name);
            self.metrics.at(index).clone_from(&metric.unit);
            self.values += usize::from(!row.means.contains_key(&index));
            row.means.entry(index).or_default().add(value);
        }
    }

    /// One that is in the report's part.
    pub fn add_launch(&mut self, row: usize, kernel: &Kernel, duration: Option<u64>) {
        if !self.are_expected {
            return;
        }
        let key = (row, kernel.grid, kernel.block);
        if self.rows.len() < MAX_ROWS {
            self.rows.entry(key).or_default();
        }
        if let Some(row) = self.rows.get_mut(&key) {
            row.count += 1;
            add(&mut row.total, duration.unwrap_or(0));
        }
    }

    /// By their total time.
    pub fn finish(self, kernels: &Kernels) -> Vec<Measurement> {
        let metrics = self.metrics.into_rows();
        let launched = self
            .rows
            .into_iter()
            .filter(|(_, row)| row.count > 0 && row.measured > 0);
        let mut rows = Vec::from_iter(launched.map(|((kernel, grid, block), row)| {
            let readings = Vec::from_iter(row.means.iter().map(|(&index, mean)| Reading {
                name: metrics[index].0.clone(),
                unit: metrics[index].1.clone(),
                mean: mean.get(),
            }));
            let mean_of = |name| readings.iter().find(|it| it.name == name)?.mean;
            let (compute, memory) = (mean_of(bound::COMPUTE), mean_of(bound::MEMORY));
            Measurement {
                name: symbol::readable(kernels.symbol(kernel)).0,
                symbol: kernels.symbol(kernel).into(),
                grid,
                block,
                count: row.count,
                total_ns: row.total,
                measured: row.measured,
                compute_percent: compute,
                memory_percent: memory,
                bound: compute.zip(memory).map(|it| Bound::of(it.0, it.1)),
                metrics: readings,
            }
        }));
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
