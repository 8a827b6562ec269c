//! Adds collectives up into the report's rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Interval;
use super::log::Run;
use crate::model::{Collective, Process, Report};
use crate::steps::number_at;
use crate::sums::add;

/// An all-to-all can have another size each time. Beyond this many rows, new sizes share one.
const MAX_ROWS_WITH_SIZES: usize = 1000;

#[derive(Debug)]
pub struct Rows {
    /// The wait in each run of each process's log, if that is known.
    waits: Vec<Vec<Option<u64>>>,
}

impl Rows {
    pub fn new(report: &Report) -> Self {
        let unknown = |process: &Process| vec![None; process.collectives.runs.len()];
        let waits = report.processes.iter().map(unknown).collect();
        Self { waits }
    }

    /// Takes the runs of one collective on several ranks.
    pub fn set_waits(&mut self, collective: &[Interval]) {
        let last_start = collective.iter().map(|run| run.start).max().unwrap_or(0);
        for run in collective {
            let wait = last_start.abs_diff(run.start).min(run.duration());
            self.waits[run.process as usize][run.run as usize] = Some(wait);
        }
    }

    pub fn whole_run(&self, report: &Report) -> Vec<Collective> {
        self.of(report, |_, _| true)
    }

    pub fn steady_steps(&self, report: &Report) -> Vec<Collective> {
        self.of(report, |process, run| {
            number_at(&process.steps, run.start)
                .is_some_and(|number| report.filter.chooses(number, &process.steps[number]))
        })
    }

    fn of(&self, report: &Report, is_wanted: impl Fn(&Process, &Run) -> bool) -> Vec<Collective> {
        let mut rows = BTreeMap::new();
        for (process, waits) in report.processes.iter().zip(&self.waits) {
            let runs = process.collectives.runs.iter().zip(waits);
            for (run, &wait) in runs.filter(|(run, _)| is_wanted(process, run)) {
                let operation = &*run.operation;
                let has_room =
                    rows.len() < MAX_ROWS_WITH_SIZES || rows.contains_key(&(operation, run.bytes));
                let bytes = run.bytes.filter(|_| has_room);
                let row = rows
                    .entry((operation, bytes))
                    .or_insert_with(|| Collective {
                        operation: operation.name.clone(),
                        group: operation.group.clone(),
                        bytes,
                        ..Collective::default()
                    });
                add_run(row, run.end - run.start, wait);
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}

fn add_run(row: &mut Collective, duration: u64, wait: Option<u64>) {
    row.count += 1;
    add(&mut row.total_ns, duration);
    if let Some(wait) = wait {
        row.matched += 1;
        add(row.wait_ns.get_or_insert(0), wait);
        add(row.transfer_ns.get_or_insert(0), duration - wait);
    }
}
