//! What `--metrics` read, by kernel and by size.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::model::{Measurement, Reading};
use crate::bound::{self, Bound};
use crate::format::{Kernel, Metric};
use crate::scan::rows::{Mean, add};
use crate::scan::top_rows::{self, TopRows};
use crate::symbol::KernelNames;

/// Of all rows together. Later ones are left out.
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelSize {
    symbol: Rc<str>,
    grid: [u32; 3],
    block: [u32; 3],
}

impl top_rows::Key for KernelSize {}

impl KernelSize {
    fn of(symbol: &Rc<str>, kernel: &Kernel) -> Self {
        Self {
            symbol: symbol.clone(),
            grid: kernel.grid,
            block: kernel.block,
        }
    }
}

#[derive(Debug, Default)]
pub struct Row {
    count: u64,
    total: u64,
    measured: u64,
    /// By the metric's index.
    means: BTreeMap<usize, Mean>,
}

impl top_rows::Row for Row {
    /// A size that was never measured is not shown.
    fn weight(&self) -> u64 {
        if self.measured > 0 {
            self.total.max(1)
        } else {
            0
        }
    }
}

#[derive(Debug)]
pub struct Measurements {
    pub rows: TopRows<KernelSize, Row>,
    metrics: Vec<Metric>,
    metric_indexes: BTreeMap<String, usize>,
    values: usize,
    has_left_out: bool,
    /// Whether the current recording was made with `--metrics`. Only then do its launches count.
    pub are_expected: bool,
}

impl Measurements {
    pub fn new(table_bytes: usize) -> Self {
        Self {
            rows: TopRows::new(table_bytes),
            metrics: Vec::new(),
            metric_indexes: BTreeMap::new(),
            values: 0,
            has_left_out: false,
            are_expected: false,
        }
    }

    /// Only a kernel's first launches are measured. So those count even if they are outside the
    /// report's part, which would otherwise have no counters.
    pub fn add<'a>(
        &mut self,
        symbol: &Rc<str>,
        kernel: &Kernel,
        readings: impl Iterator<Item = (&'a Metric, Option<f64>)>,
    ) {
        let row = self.rows.get(&KernelSize::of(symbol, kernel));
        let Some(row) = row.filter(|row| row.measured > 0 || self.values < MAX_VALUES) else {
            self.has_left_out = true;
            return;
        };
        row.measured += 1;
        for (metric, value) in readings {
            let index = self.metric_indexes.entry(metric.name.clone());
            let index = *index.or_insert(self.metrics.len());
            if index == self.metrics.len() {
                self.metrics.push(metric.clone());
            }
            self.values += usize::from(!row.means.contains_key(&index));
            row.means.entry(index).or_default().add(value);
        }
    }

    /// One that is in the report's part.
    pub fn add_launch(&mut self, symbol: &Rc<str>, kernel: &Kernel, duration: Option<u64>) {
        if self.are_expected
            && let Some(row) = self.rows.get(&KernelSize::of(symbol, kernel))
        {
            row.count += 1;
            add(&mut row.total, duration.unwrap_or(0));
        }
    }

    pub fn limit_met(&self) -> Option<String> {
        let warning = "too many kernels and sizes were measured for one table, and some have no row\n\
            An export has them all.";
        self.has_left_out.then(|| warning.into())
    }

    /// By their total time.
    pub fn finish(self, names: &KernelNames) -> Vec<Measurement> {
        let mut rows = self.rows.into_rows();
        rows.retain(|(_, row)| row.count > 0 && row.measured > 0);
        rows.sort_by_key(|(_, row)| Reverse(row.total));
        let rows = rows.into_iter().map(|(size, row)| {
            let readings = row.means.iter().map(|(&index, mean)| Reading {
                name: self.metrics[index].name.clone(),
                unit: self.metrics[index].unit.clone(),
                mean: mean.get(),
            });
            let readings: Vec<_> = readings.collect();
            let mean_of = |name| readings.iter().find(|it| it.name == name)?.mean;
            let (compute, memory) = (mean_of(bound::COMPUTE), mean_of(bound::MEMORY));
            Measurement {
                name: names.name(&size.symbol),
                symbol: size.symbol.to_string(),
                grid: size.grid,
                block: size.block,
                count: row.count,
                total_ns: row.total,
                measured: row.measured,
                compute_percent: compute,
                memory_percent: memory,
                bound: compute.zip(memory).map(|it| Bound::of(it.0, it.1)),
                metrics: readings,
            }
        });
        rows.collect()
    }
}
