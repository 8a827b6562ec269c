//! What `--metrics` read, by kernel and by size.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::top_rows::{self, TopRows};
use crate::KernelNames;
use crate::bound::{self, Bound};
use crate::model::{Measurement, Reading};
use crate::name::Name;
use crate::sums::{Mean, add};
use cuprof_format::{Kernel, Metric};

/// How many values all rows may have together. Later rows are left out.
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelSize {
    symbol: Name,
    grid: [u32; 3],
    block: [u32; 3],
}

impl top_rows::Key for KernelSize {}

impl KernelSize {
    fn of(symbol: &Name, kernel: &Kernel) -> Self {
        Self {
            symbol: symbol.clone(),
            grid: kernel.grid,
            block: kernel.block,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    count: u64,
    total: u64,
    measured: u64,
    /// The means are by the index of their metric.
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

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        add(&mut self.total, later.total);
        self.measured += later.measured;
        for (index, mean) in later.means {
            self.means.entry(index).or_default().merge(mean);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Measurements {
    pub rows: TopRows<KernelSize, Row>,
    metrics: MetricList,
    values: usize,
    has_left_out: bool,
}

/// The metrics of all rows, in the order in which they came.
#[derive(Clone, Debug, Default)]
struct MetricList {
    list: Vec<Metric>,
    indexes: BTreeMap<String, usize>,
}

impl MetricList {
    fn index_of(&mut self, metric: &Metric) -> usize {
        *self.indexes.entry(metric.name.clone()).or_insert_with(|| {
            self.list.push(metric.clone());
            self.list.len() - 1
        })
    }
}

impl Measurements {
    pub fn new(rows: TopRows<KernelSize, Row>) -> Self {
        Self {
            rows,
            metrics: MetricList::default(),
            values: 0,
            has_left_out: false,
        }
    }

    /// Only a kernel's first launches are measured. So those count even if they are outside the
    /// report's part, which would otherwise have no counters.
    pub fn add<'a>(
        &mut self,
        symbol: &Name,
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
            let index = self.metrics.index_of(metric);
            self.values += usize::from(!row.means.contains_key(&index));
            row.means.entry(index).or_default().add(value);
        }
    }

    /// Adds a selected launch, whether it was measured or not.
    pub fn add_launch(&mut self, symbol: &Name, kernel: &Kernel, duration: Option<u64>) {
        if let Some(row) = self.rows.get(&KernelSize::of(symbol, kernel)) {
            row.count += 1;
            add(&mut row.total, duration.unwrap_or(0));
        }
    }

    pub fn merge(&mut self, mut later: Self) {
        let metrics = later.metrics.list.iter();
        let indexes: Vec<usize> = metrics
            .map(|metric| self.metrics.index_of(metric))
            .collect();
        for row in later.rows.rows_mut() {
            let means = std::mem::take(&mut row.means).into_iter();
            row.means = means.map(|(index, mean)| (indexes[index], mean)).collect();
        }
        self.rows.merge(later.rows);
        self.has_left_out |= later.has_left_out;
        if later.values > 0 {
            self.leave_out_excess_values();
        }
    }

    fn leave_out_excess_values(&mut self) {
        self.values = 0;
        for row in self.rows.rows_mut() {
            if self.values >= MAX_VALUES && row.measured > 0 {
                (row.measured, self.has_left_out) = (0, true);
                row.means.clear();
            }
            self.values += row.means.len();
        }
    }

    pub fn limit_met(&self) -> Option<String> {
        let warning = "too many kernels and sizes were measured for one table, and some have no row\n\
            An export has them all.";
        self.has_left_out.then(|| warning.into())
    }

    /// Returns the rows by their total time.
    pub fn finish(self, names: &KernelNames) -> Vec<Measurement> {
        let mut rows = self.rows.into_rows();
        rows.retain(|(_, row)| row.count > 0 && row.measured > 0);
        rows.sort_by_key(|(_, row)| Reverse(row.total));
        let rows = rows.into_iter().map(|(size, row)| {
            let readings = row.means.iter().map(|(&index, mean)| Reading {
                name: self.metrics.list[index].name.clone(),
                unit: self.metrics.list[index].unit.clone(),
                mean: mean.get(),
            });
            let readings: Vec<_> = readings.collect();
            let mean_of = |name| readings.iter().find(|reading| reading.name == name)?.mean;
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
                bound: compute
                    .zip(memory)
                    .map(|(compute, memory)| Bound::of(compute, memory)),
                metrics: readings,
            }
        });
        rows.collect()
    }
}
