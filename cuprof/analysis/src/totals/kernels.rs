//! Kernels, by their name and variant.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::top_rows::{self, TopRows};
use crate::KernelNames;
use crate::kernel_symbols::KernelSymbol;
use crate::name::Name;
use crate::sums::{add, percent, sum};
use crate::{model, occupancy, units};
use cuprof_format::symbol::{self, Demangled, Kind};
use cuprof_format::{Device, Kernel};

/// How many digits durations are counted to.
const DIGITS: u32 = 3;
/// Each time that all kernels have this many more different durations, new durations lose a digit.
const MAX_DURATIONS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelKey {
    symbol: Name,
    /// The registers, the threads of a block and the shared bytes, as far as they mark a variant.
    variant: [u32; 3],
}

impl KernelKey {
    /// Triton gives each variant of a function the same name, and fixes its block and its shared memory.
    /// Another kernel's can change from launch to launch, and only its registers show other code.
    #[inline]
    pub fn of(symbol: &KernelSymbol, kernel: &Kernel, is_in_triton: bool) -> Self {
        let variant = if !symbol.is_plain {
            [0; 3]
        } else if is_in_triton || symbol.symbol.starts_with("triton_") {
            [kernel.registers, kernel.block[0], kernel.shared_bytes]
        } else {
            [kernel.registers, 0, 0]
        };
        let symbol = symbol.symbol.clone();
        Self { symbol, variant }
    }

    pub fn symbol(&self) -> &str {
        &self.symbol
    }
}

impl From<Name> for KernelKey {
    fn from(symbol: Name) -> Self {
        let variant = [0; 3];
        Self { symbol, variant }
    }
}

impl top_rows::Key for KernelKey {
    fn text_bytes(&self) -> usize {
        self.symbol.len()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    count: u64,
    untimed: u64,
    total: u64,
    /// How often the kernel took each time, rounded.
    durations: FxHashMap<u64, u64>,
    longest: Option<LongestLaunch>,
    small_grids: SmallGrids,
}

#[derive(Clone, Copy, Debug)]
struct LongestLaunch {
    duration: Option<u64>,
    kernel: Kernel,
    occupancy: Option<model::Occupancy>,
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

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.untimed += later.untimed;
        add(&mut self.total, later.total);
        for (duration, count) in later.durations {
            *self.durations.entry(duration).or_default() += count;
        }
        if let Some(launch) = later.longest
            && self.is_longest(launch.duration)
        {
            self.longest = Some(launch);
        }
        self.small_grids.merge(later.small_grids);
    }
}

impl SmallGrids {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        add(&mut self.total, later.total);
        self.most_blocks = self.most_blocks.max(later.most_blocks);
        if later.count > 0 {
            self.sms = later.sms;
        }
    }
}

#[derive(Clone, Debug)]
pub struct Kernels {
    pub rows: TopRows<KernelKey, Row>,
    /// How many different durations all rows have.
    durations: usize,
    /// The fewest digits that a duration was counted to.
    digits: u32,
}

impl Kernels {
    pub fn new(rows: TopRows<KernelKey, Row>) -> Self {
        Self {
            rows,
            durations: 0,
            digits: DIGITS,
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.rows.merge(later.rows);
        self.durations += later.durations;
        self.digits = self.digits.min(later.digits);
        if self.durations > MAX_DURATIONS {
            // The count has each duration twice that both tables had.
            self.durations = self.rows.rows_mut().map(|row| row.durations.len()).sum();
        }
        while self.durations > (DIGITS + 1 - self.digits) as usize * MAX_DURATIONS
            && self.digits > 1
        {
            self.digits -= 1;
            self.durations = self.rows.rows_mut().map(|row| row.round(self.digits)).sum();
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
        key: &KernelKey,
        kernel: Kernel,
        duration: Option<u64>,
        device: Option<&Device>,
    ) {
        let row = self.rows.get_or_others(key);
        row.count += 1;
        if row.is_longest(duration) {
            let occupancy = device.and_then(|device| occupancy::of(&kernel, device));
            row.longest = Some(LongestLaunch {
                duration,
                kernel,
                occupancy,
            });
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
            row.small_grids.merge(SmallGrids {
                count: 1,
                total: duration,
                most_blocks: blocks,
                sms: device.sms,
            });
        }
    }

    /// Returns the rows by their total time, and the small grids of each.
    pub fn finish(self, names: &KernelNames) -> (Vec<model::Kernel>, Vec<SmallGrids>) {
        let mut rows = self.rows.into_rows_and_others();
        rows.sort_by_key(|(_, row)| Reverse(row.total));
        let all = sum(rows.iter().map(|(_, row)| row.total));
        let mut variant_counts = FxHashMap::<Name, usize>::default();
        for (key, _) in &rows {
            *variant_counts.entry(key.symbol.clone()).or_default() += 1;
        }
        let rows = rows.into_iter().filter_map(|(key, row)| {
            let symbol = key.symbol.clone();
            let LongestLaunch {
                kernel: longest,
                occupancy,
                ..
            } = row.longest?;
            let kernel = model::Kernel {
                name: names.name(&symbol),
                label: symbol::label(&symbol),
                kind: Kind::of(&symbol),
                variant: (variant_counts[&symbol] > 1).then(|| describe_variant(&longest)),
                operation: None,
                declaration: Demangled::of(&symbol).declaration,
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
                key,
            };
            Some((kernel, row.small_grids))
        });
        rows.unzip()
    }
}

impl Row {
    fn is_longest(&self, duration: Option<u64>) -> bool {
        (self.longest.as_ref()).is_none_or(|longest| duration > longest.duration)
    }

    /// Rounds the durations to fewer digits, and returns how many different ones are left.
    fn round(&mut self, digits: u32) -> usize {
        for (duration, count) in std::mem::take(&mut self.durations) {
            *self.durations.entry(rounded(duration, digits)).or_default() += count;
        }
        self.durations.len()
    }

    /// Returns the shortest duration that this share of the launches did not pass.
    fn percentile(&self, percent: u64) -> Option<u64> {
        let mut left = ((self.count - self.untimed) * percent).div_ceil(100);
        let mut durations: Vec<_> = self.durations.iter().collect();
        durations.sort_unstable();
        for (&duration, &count) in durations {
            if count >= left {
                return Some(duration);
            }
            left -= count;
        }
        None
    }
}

fn describe_variant(kernel: &Kernel) -> String {
    format!(
        "{} warps, {} registers, {} shared",
        occupancy::count(kernel.block).div_ceil(32),
        kernel.registers,
        units::bytes(kernel.shared_bytes.into())
    )
}

fn rounded(number: u64, digits: u32) -> u64 {
    let unit = 10u64.pow((number.max(1).ilog10() + 1).saturating_sub(digits));
    number.saturating_add(unit / 2) / unit * unit
}
