//! The causes of each gap, one gap at a time. The report keeps only their totals.

use cuprof_format::{Event, Process, Recording};

use crate::attribution::Attributions;
use crate::join::{Item, Selection};
use crate::kernel_symbols::{KernelSymbol, KernelSymbols};
use crate::totals::gap_finder::{Found, GapFinder};
pub use crate::totals::idle::Charge;
use crate::totals::idle::NextWork;

/// A part of the gap that starts at `gap_start`. The parts of a gap add up to its length.
#[derive(Clone, Copy, Debug)]
pub struct GapCharge {
    pub device: u8,
    pub gap_start: u64,
    pub charge: Charge,
}

/// Follows one process's items with the report's own finder of gaps, so that the two agree.
#[derive(Debug)]
pub struct GapCharges {
    finder: GapFinder,
    kernel_symbols: KernelSymbols,
    attributions: Attributions,
}

impl GapCharges {
    pub fn new(recording: &Recording) -> Self {
        Self {
            finder: GapFinder::new(recording),
            kernel_symbols: KernelSymbols::default(),
            attributions: Attributions::default(),
        }
    }

    /// Takes every item of the join, selected or not. Returns the charges of the gaps that it ends.
    pub fn add(
        &mut self,
        process: &Process,
        selection: &Selection,
        event: &Event,
        item: Item,
    ) -> Vec<GapCharge> {
        let mut charges = Vec::new();
        match item {
            Item::Call { call, .. } => self.finder.accounts.add_call(process, event, call),
            Item::StackSample(sample) => self.finder.accounts.samples.add(event, sample),
            Item::Gpu(activity) => {
                let symbol = self.kernel_symbols.of_task(process, activity.gpu.task);
                let next = NextWork {
                    activity,
                    is_first_run: symbol.is_some_and(KernelSymbol::is_first_use),
                };
                let stacks = (process, &mut self.attributions);
                (self.finder).add_work(stacks, selection, event, next, |found| {
                    if let Found::Charge { gap_start, charge } = found {
                        let device = activity.gpu.device;
                        add_part(
                            &mut charges,
                            GapCharge {
                                device,
                                gap_start,
                                charge,
                            },
                        );
                    }
                });
            }
            _ => {}
        }
        charges
    }
}

/// A gap has one part for each cause and stack.
fn add_part(parts: &mut Vec<GapCharge>, new: GapCharge) {
    let key = |part: &GapCharge| (part.charge.cause, part.charge.stack);
    let of_gap = parts.iter_mut().rev();
    let mut of_gap = of_gap.take_while(|part| part.gap_start == new.gap_start);
    match of_gap.find(|part| key(part) == key(&new)) {
        Some(part) => part.charge.duration += new.charge.duration,
        None => parts.push(new),
    }
}
