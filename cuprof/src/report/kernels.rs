//! Kernels, by their name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{model, occupancy};
use crate::format::{Device, Kernel};
use crate::scan::rows::{Rows, add, percent, sum};
use crate::symbol;

/// Durations are counted to three digits. Once all kernels have this many different ones, to one.
const MAX_DURATIONS: usize = 1 << 20;

#[derive(Debug, Default)]
struct Row {
    count: u64,
    untimed: u64,
    total: u64,
    /// How often it took each time.
    durations: BTreeMap<u64, u64>,
    longest: Option<(Option<u64>, Kernel, Option<model::Occupancy>)>,
    small_grids: SmallGrids,
}

/// A kernel's launches that leave half of the GPU's SMs without a block, or more.
#[derive(Clone, Copy, Debug, Default)]
pub struct SmallGrids {
    pub count: u64,
    pub total: u64,
    pub most_blocks: u64,
    pub sms: u32,
}

#[derive(Debug, Default)]
pub struct Kernels {
    rows: Rows<Row>,
    durations: usize,
}

impl Kernels {
    pub fn row_of(&mut self, symbol: &str) -> usize {
        self.rows.index(symbol)
    }

    pub fn symbol(&self, row: usize) -> &str {
        self.rows.name(row)
    }

    pub fn add(
        &mut self,
        row: usize,
        kernel: Kernel,
        duration: Option<u64>,
        device: Option<&Device>,
    ) {
        let row = self.rows.at(row);
        row.count += 1;
        if row.longest.is_none_or(|(longest, ..)| duration > longest) {
            let occupancy = device.and_then(|device| occupancy::of(&kernel, device));
            row.longest = Some((duration, kernel, occupancy));
        }
        let Some(duration) = duration else {
            row.untimed += 1;
            return;
        };
        add(&mut row.total, duration);

        let digits = if self.durations < MAX_DURATIONS { 3 } else { 1 };
        let count = row.durations.entry(rounded(duration, digits)).or_default();
        self.durations += usize::from(*count == 0);
        *count += 1;

        let blocks = occupancy::count(kernel.grid);
        if let Some(device) = device.filter(|device| blocks <= (device.sms / 2).into()) {
            let small = &mut row.small_grids;
            (small.most_blocks, small.sms) = (small.most_blocks.max(blocks), device.sms);
            small.count += 1;
            add(&mut small.total, duration);
        }
    }

    /// By their total time.
    pub fn finish(self) -> (Vec<model::Kernel>, Vec<SmallGrids>) {
        let mut rows = self.rows.into_rows();
        rows.sort_by_key(|(_, row)| Reverse(row.total));
        let all = sum(rows.iter().map(|(_, row)| row.total));
        let rows = rows.into_iter().filter_map(|(symbol, row)| {
            let (_, longest, occupancy) = row.longest?;
            let (name, declaration) = symbol::readable(&symbol);
            let kernel = model::Kernel {
                name,
                declaration,
                symbol,
                count: row.count,
                untimed: row.untimed,
                total_ns: row.total,
                percent: percent(row.total, all),
                median_ns: row.percentile(50),
                p99_ns: row.percentile(99),
                grid: longest.grid,
                block: longest.block,
                registers: longest.registers,
                shared_bytes: longest.shared_bytes,
                occupancy,
            };
            Some((kernel, row.small_grids))
        });
        rows.unzip()
    }
}

impl Row {
    /// The shortest duration that this share of the launches did not pass.
    fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = (((self.count - self.untimed) * percent).div_ceil(100), 0);
        let reached = self.durations.iter().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map(|(&duration, _)| duration)
    }
}

fn rounded(number: u64, digits: u32) -> u64 {
    let unit = 10u64.pow((number.max(1).ilog10() + 1).saturating_sub(digits));
    number.saturating_add(unit / 2) / unit * unit
}
