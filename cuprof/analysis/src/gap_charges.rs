//! The causes of each gap, one gap at a time. The report keeps only their totals.

use cuprof_format::{Event, Process, Recording};

use crate::join::{Item, Selection};
use crate::process::ProcessTotals;
use crate::totals::Totals;
use crate::totals::graphs::ProcessKey;
pub use crate::totals::idle::Charge;

/// A part of the gap that starts at `gap_start`. The parts of a gap add up to its length.
#[derive(Clone, Copy, Debug)]
pub struct GapCharge {
    pub device: u8,
    pub gap_start: u64,
    pub charge: Charge,
}

/// Follows one process's items with the report's own accounts, so that the two agree.
#[derive(Debug)]
pub struct GapCharges(ProcessTotals);

impl GapCharges {
    pub fn new(recording: &Recording, process: &Process) -> Self {
        let key = ProcessKey {
            recording: 0,
            number: 0,
        };
        let totals = ProcessTotals::new(recording, process, key, &Totals::default());
        // Like the reading of the steady steps, this one looks for no steps and no collectives.
        Self(totals.for_steady_steps())
    }

    /// Takes every item of the join, selected or not. Returns the charges of the gaps that it ends.
    pub fn add(
        &mut self,
        process: &Process,
        selection: &Selection,
        event: &Event,
        item: Item,
    ) -> Vec<GapCharge> {
        self.0.gap_charges = Some(Vec::new());
        self.0.add(process, selection, event, item);
        self.0.gap_charges.take().unwrap_or_default()
    }
}
