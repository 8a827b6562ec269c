//! What all processes add to.

use std::collections::BTreeSet;

use super::calls::Calls;
use super::findings::GapCauses;
use super::graphs::Graphs;
use super::kernels::Kernels;
use super::measurements::Measurements;
use super::ranges::Ranges;
use super::transfers::Transfers;
use super::{limits, model};

#[derive(Debug)]
pub struct Totals {
    /// Under `--duty`, windows start and end in the middle of things.
    pub has_duty: bool,
    pub kernels: Kernels,
    pub measurements: Measurements,
    pub graphs: Graphs,
    pub transfers: Transfers,
    pub calls: Calls,
    pub ranges: Ranges,
    pub gaps: Vec<model::Gap>,
    pub causes: GapCauses,
    pub untimed: u64,
    /// A sentence for each limit that a pass over a process met.
    pub limits_met: BTreeSet<String>,
    table_bytes: usize,
}

impl Totals {
    pub fn new(table_bytes: usize) -> Self {
        Self {
            has_duty: false,
            kernels: Kernels::new(table_bytes),
            measurements: Measurements::new(table_bytes),
            graphs: Graphs::new(table_bytes),
            transfers: Transfers::default(),
            calls: Calls::new(table_bytes),
            ranges: Ranges::new(table_bytes),
            gaps: Vec::new(),
            causes: GapCauses::default(),
            untimed: 0,
            limits_met: BTreeSet::new(),
            table_bytes,
        }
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
    pub fn for_second_reading(self) -> Self {
        let mut next = Self::new(self.table_bytes);
        next.kernels.rows = self.kernels.rows.for_second_reading();
        next.measurements.rows = self.measurements.rows.for_second_reading();
        next.graphs.rows = self.graphs.rows.for_second_reading();
        next.calls.rows = self.calls.rows.for_second_reading();
        next.ranges.rows = self.ranges.rows.for_second_reading();
        next
    }

    /// Returns a warning for each limit that was met.
    pub fn warnings(&self) -> Vec<String> {
        let tables = [
            ("kernels", self.kernels.rows.limit_met()),
            ("calls", self.calls.rows.limit_met()),
            ("NVTX ranges", self.ranges.rows.limit_met()),
        ];
        let tables = tables.map(|(things, kept)| Some(limits::of_table(things, kept?)));
        let others = [
            self.kernels.limit_met(),
            self.measurements.limit_met(),
            self.graphs.limit_met(),
        ];
        let warnings = tables.into_iter().chain(others).flatten();
        warnings.chain(self.limits_met.iter().cloned()).collect()
    }
}
