//! The tables that all processes add to. Each can be added to, merged, cloned and finished.

pub mod calls;
pub mod coverage;
pub mod explanations;
pub mod gap_causes;
pub mod gap_finder;
pub mod gaps;
pub mod gpus;
pub mod graphs;
pub mod idle;
pub mod kernels;
pub mod lines;
pub mod measurements;
pub mod ranges;
pub mod samples;
mod stack_samples;
pub mod stack_times;
pub mod top_rows;
pub mod transfers;

use std::collections::BTreeSet;

use calls::Calls;
use explanations::Explanations;
use gap_causes::GapCauses;
use graphs::Graphs;
use kernels::Kernels;
use lines::Lines;
use measurements::Measurements;
use ranges::Ranges;
use top_rows::{MAX_TABLE_BYTES, OTHERS, TopRows};
use transfers::Transfers;

#[derive(Clone, Debug)]
pub struct Totals {
    pub kernels: Kernels,
    pub measurements: Measurements,
    pub explanations: Explanations,
    pub graphs: Graphs,
    pub transfers: Transfers,
    pub calls: Calls,
    pub ranges: Ranges,
    pub gap_causes: GapCauses,
    pub lines: Lines,
    pub untimed: u64,
    /// A sentence for each limit that the join of a process met.
    pub limits_met: BTreeSet<String>,
    /// The most memory that each table may take.
    table_bytes: usize,
}

impl Default for Totals {
    fn default() -> Self {
        Self::new(MAX_TABLE_BYTES)
    }
}

impl Totals {
    pub fn new(table_bytes: usize) -> Self {
        Self {
            kernels: Kernels::new(TopRows::new(table_bytes)),
            measurements: Measurements::new(TopRows::new(table_bytes)),
            explanations: Explanations::default(),
            graphs: Graphs::new(TopRows::new(table_bytes)),
            transfers: Transfers::default(),
            calls: Calls::new(TopRows::new(table_bytes)),
            ranges: Ranges::new(TopRows::new(table_bytes)),
            gap_causes: GapCauses::default(),
            lines: Lines::default(),
            untimed: 0,
            limits_met: BTreeSet::new(),
            table_bytes,
        }
    }

    /// Adds the totals of later processes.
    pub fn merge(&mut self, later: Self) {
        self.kernels.merge(later.kernels);
        self.measurements.merge(later.measurements);
        self.explanations.merge(later.explanations);
        self.graphs.merge(later.graphs);
        self.transfers.merge(later.transfers);
        self.calls.rows.merge(later.calls.rows);
        self.ranges.merge(later.ranges);
        self.gap_causes.merge(later.gap_causes);
        self.lines.merge(later.lines);
        self.untimed += later.untimed;
        self.limits_met.extend(later.limits_met);
    }

    /// Returns whether a table overflowed, so that its totals are not exact.
    pub fn needs_second_reading(&self) -> bool {
        self.kernels.rows.needs_second_reading()
            || self.measurements.rows.needs_second_reading()
            || self.graphs.rows.needs_second_reading()
            || self.calls.rows.needs_second_reading()
            || self.ranges.rows.needs_second_reading()
    }

    /// Returns empty totals, whose tables keep the rows that these found to be the heaviest.
    pub fn for_second_reading(&self) -> Self {
        Self {
            kernels: Kernels::new(self.kernels.rows.for_second_reading()),
            measurements: Measurements::new(self.measurements.rows.for_second_reading()),
            graphs: Graphs::new(self.graphs.rows.for_second_reading()),
            calls: Calls::new(self.calls.rows.for_second_reading()),
            ranges: Ranges::new(self.ranges.rows.for_second_reading()),
            ..Self::new(self.table_bytes)
        }
    }

    /// Returns a warning for each limit that was met. The book's page on the format lists them all.
    pub fn warnings(&self) -> Vec<String> {
        let tables = [
            ("kernels", self.kernels.rows.limit_met()),
            ("calls", self.calls.rows.limit_met()),
            ("NVTX ranges", self.ranges.rows.limit_met()),
        ];
        let tables = tables.map(|(things, kept)| {
            let kept = kept?;
            Some(format!(
                "the {things} have too many names for one table. The {kept} that took the most time have rows, and the rest share the row {OTHERS}\n\
                 Choose a shorter part with --from, --to or --range, or query an export, which has every name."
            ))
        });
        let others = [
            self.kernels.limit_met(),
            self.measurements.limit_met(),
            self.graphs.limit_met(),
        ];
        let warnings = tables.into_iter().chain(others).flatten();
        warnings.chain(self.limits_met.iter().cloned()).collect()
    }
}
