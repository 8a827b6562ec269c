//! Finds the rank that comes late to each step's collectives.

use std::collections::{BTreeMap, HashMap};

use cuprof_format::MICROSECOND;

use super::Interval;
use crate::model::{LateRank, Report};
use crate::steps::number_at;
use crate::sums::add;

/// A rank that is late by less than this in a whole step is as punctual as the clocks can tell.
const MIN_LATENESS: u64 = 100 * MICROSECOND;

/// How late one rank was in one step.
#[derive(Clone, Copy, Debug, Default)]
struct Lateness {
    time: u64,
    last_in: u64,
}

/// A step's number counts within its trace, and a rank can have several traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct StepKey {
    trace: usize,
    step: Option<usize>,
}

#[derive(Debug)]
pub struct LateRanks {
    /// For each process, how many earlier processes with collectives its rank has.
    traces: Vec<usize>,
    steps: BTreeMap<StepKey, BTreeMap<u32, Lateness>>,
}

impl LateRanks {
    pub fn new(report: &Report) -> Self {
        let processes = &report.processes;
        let mut indexes: Vec<_> = (0..processes.len()).collect();
        indexes.retain(|&index| !processes[index].collectives.runs.is_empty());
        indexes.sort_by_key(|&index| report.recordings[processes[index].recording].start_unix_ns);
        let (mut traces, mut counts) = (vec![0; processes.len()], HashMap::new());
        for index in indexes {
            let count = counts.entry(processes[index].rank).or_default();
            traces[index] = *count;
            *count += 1;
        }
        let steps = BTreeMap::new();
        Self { traces, steps }
    }

    /// Takes the runs of one collective on several ranks. Its step is that of its lowest rank.
    pub fn add(&mut self, report: &Report, collective: &[Interval]) {
        let runs = || collective.iter();
        let (Some(lowest), Some(first), Some(last)) = (
            runs().min_by_key(|run| run.rank),
            runs().min_by_key(|run| run.start),
            runs().max_by_key(|run| run.start),
        ) else {
            return;
        };
        let process = &report.processes[lowest.process as usize];
        let start = process.collectives.runs[lowest.run as usize].start;
        let key = StepKey {
            trace: self.traces[lowest.process as usize],
            step: number_at(&process.steps, start),
        };
        let ranks = self.steps.entry(key).or_default();
        for run in collective {
            let lateness = ranks.entry(run.rank).or_default();
            add(&mut lateness.time, run.start.abs_diff(first.start));
            lateness.last_in += u64::from(run.rank == last.rank);
        }
    }

    pub fn finish(self) -> Vec<LateRank> {
        let row = |(key, ranks): (StepKey, BTreeMap<u32, Lateness>)| {
            let (&rank, latest) = ranks.iter().max_by_key(|(_, lateness)| lateness.time)?;
            Some(LateRank {
                trace: key.trace,
                step: key.step,
                rank: (latest.time >= MIN_LATENESS).then_some(rank),
                late_ns: latest.time,
                last_in: latest.last_in,
                collectives: ranks.values().map(|lateness| lateness.last_in).sum(),
            })
        };
        self.steps.into_iter().filter_map(row).collect()
    }
}
