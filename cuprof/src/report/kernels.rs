//! Kernels, by their name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{model, occupancy};
use crate::format::{Device, Kernel};
use crate::scan::rows::{add, percent, sum};
use crate::scan::top_rows::{self, TopRows};
use crate::symbol::{self, KernelNames};

/// How many digits durations are counted to.
const DIGITS: u32 = 3;
/// Each time that all kernels have this many more different durations, new durations lose a digit.
const MAX_DURATIONS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Row {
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

impl top_rows::Row for Row {
    fn weight(&self) -> u64 {
        self.total
    }
}

#[derive(Debug)]
pub struct Kernels {
    pub rows: TopRows<Rc<str>, Row>,
    /// How many different durations all rows have.
    durations: usize,
    /// The fewest digits that a duration was counted to.
    digits: u32,
}

impl Kernels {
    pub fn new(table_bytes: usize) -> Self {
        Self {
            rows: TopRows::new(table_bytes),
            durations: 0,
            digits: DIGITS,
        }
    }

    pub fn limit_met(&self) -> Option<String> {
        let error = match self.digits {
            DIGITS => return None,
            2 => "5%",
            _ => "a third",
        };
        Some(format!(
            "the kernels have over {MAX_DURATIONS} different durations, so a median or a p99 can be off by {error}\n\
             Counts and totals are exact. Choose a shorter part with --from, --to or --range."
        ))
    }

    pub fn add(
        &mut self,
        symbol: &Rc<str>,
        kernel: Kernel,
        duration: Option<u64>,
        device: Option<&Device>,
    ) {
        let row = self.rows.get_or_others(symbol);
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

        self.digits = DIGITS - (self.durations / MAX_DURATIONS).min(2) as u32;
        let count = row
            .durations
            .entry(rounded(duration, self.digits))
            .or_default();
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
    pub fn finish(self, names: &KernelNames) -> (Vec<model::Kernel>, Vec<SmallGrids>) {
        let mut rows = self.rows.into_rows_and_others();
        rows.sort_by_key(|(_, row)| Reverse(row.total));
        let all = sum(rows.iter().map(|(_, row)| row.total));
        let rows = rows.into_iter().filter_map(|(symbol, row)| {
            let (_, longest, occupancy) = row.longest?;
            let (_, declaration) = symbol::readable(&symbol);
            let kernel = model::Kernel {
                name: names.name(&symbol),
                declaration,
                symbol: symbol.to_string(),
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
