//! Finds the gaps between one process's GPU activities, and has each gap charged.

use std::collections::BTreeMap;

use cuprof_format::{Event, Process, Recording};

use super::coverage::Coverage;
use super::gap_causes::Cause;
use super::idle::{Charge, GpuHistory, IdleAccounts, NextWork};
use crate::attribution::Attributions;
use crate::join::{Selection, Wait};

/// Something that came before a GPU's next work.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    /// The host waited for the GPU.
    Wait(Wait),
    /// The GPU was idle. The charges of this gap follow it.
    Gap {
        start: u64,
        end: u64,
        cause: Option<Cause>,
    },
    Charge {
        gap_start: u64,
        charge: Charge,
    },
}

#[derive(Clone, Debug)]
pub struct GapFinder {
    /// The accounts take every call and every sample of a stack.
    pub accounts: IdleAccounts,
    has_duty: bool,
    gpus: BTreeMap<u8, EarlierWork>,
}

#[derive(Clone, Debug, Default)]
struct EarlierWork {
    /// Activity that is not selected keeps a GPU from being idle too.
    coverage: Coverage,
    /// Which interval of the selection the latest activity belongs to.
    last_interval: Option<usize>,
    history: GpuHistory,
}

impl GapFinder {
    pub fn new(recording: &Recording) -> Self {
        Self {
            accounts: IdleAccounts::default(),
            has_duty: recording.duty().is_some(),
            gpus: BTreeMap::new(),
        }
    }

    /// Takes each activity, selected or not, and tells `found` what the selection has before it.
    pub fn add_work(
        &mut self,
        (process, attributions): (&Process, &mut Attributions),
        selection: &Selection,
        event: &Event,
        next: NextWork,
        mut found: impl FnMut(Found),
    ) {
        if event.duration.is_none() {
            return;
        }
        let (activity, interval) = (next.activity, next.activity.interval);
        let gpu = self.gpus.entry(activity.gpu.device).or_default();
        let is_within_interval = interval.is_some() && gpu.last_interval == interval;
        gpu.last_interval = interval;
        if let Some(wait) = gpu.history.note_wait(activity)
            && interval.is_some()
        {
            found(Found::Wait(wait));
        }
        if let Some(idle_since) = gpu.coverage.add(event.start, event.end()) {
            let cause = Cause::of(activity, (idle_since, event.start));
            let mut add_gap = |(start, end): (u64, u64)| {
                found(Found::Gap { start, end, cause });
                let stacks = (process, &mut *attributions);
                (self.accounts).charge(stacks, &mut gpu.history, (start, end), next, |charge| {
                    found(Found::Charge {
                        gap_start: start,
                        charge,
                    });
                });
            };
            for (start, end) in selection.windows.pieces(idle_since, event.start) {
                // As a window starts, the GPU may be busy with work that was launched before it.
                if self.has_duty && start != idle_since {
                    continue;
                } else if is_within_interval {
                    add_gap((start, end));
                } else {
                    selection.times.pieces(start, end).for_each(&mut add_gap);
                }
            }
        }
        gpu.history.note_work(event, activity);
    }
}
