//! Finds each collective on all its ranks, and tells its wait from its transfer.
//!
//! A collective's kernel starts when its own rank is ready, and then spins until the last rank is.
//! So once the ranks' clocks agree, the time before the last start is a wait.

mod clocks;
mod late_ranks;
mod log;
mod rows;
mod votes;

use std::collections::{BTreeMap, BTreeSet};

use cuprof_format::MICROSECOND;

use crate::model::{Process, Report};
use clocks::Reference;
use late_ranks::LateRanks;
pub use log::{Log, Logger, operation_name};
use rows::Rows;

/// The ends of one collective can differ by half of its shorter run, and by this much more.
const END_TOLERANCE: u64 = 100 * MICROSECOND;
/// Times are kept within this, so that their sums and differences fit.
const MAX_TIME: i64 = i64::MAX / 4;

/// A run of a collective, on a clock that ranks can share.
#[derive(Clone, Copy, Debug)]
struct Interval {
    start: i64,
    end: i64,
    signature: u64,
    is_symmetric: bool,
    rank: u32,
    /// The indexes of the process, and of the run in that process's log.
    process: u32,
    run: u32,
}

impl Interval {
    fn shift(&mut self, offset: i64) {
        let shifted = |time: i64| time.saturating_add(offset).clamp(-MAX_TIME, MAX_TIME);
        (self.start, self.end) = (shifted(self.start), shifted(self.end));
    }

    fn duration(&self) -> u64 {
        self.end.abs_diff(self.start)
    }

    /// Returns whether the two end so nearly together that they can be one collective.
    fn ends_with(&self, other: &Self) -> bool {
        self.end.abs_diff(other.end) <= self.duration().min(other.duration()) / 2 + END_TOLERANCE
    }
}

/// Cuts the logs to equal shares if they are too long together.
pub fn limit(processes: &mut [Process]) {
    let lengths = processes
        .iter()
        .map(|process| process.collectives.runs.len());
    if lengths.clone().sum::<usize>() > log::MAX_RUNS {
        let share = log::MAX_RUNS / lengths.filter(|&length| length > 0).count();
        for process in processes {
            process.collectives.truncate(share);
        }
    }
}

/// Fills in the report's collectives, late ranks and clock offsets, its steady steps' collectives,
/// and its recordings' places on a timeline. The processes have their ranks by now.
pub fn fill(report: &mut Report) {
    let mut intervals = line_up_ranks(report);
    place_recordings(report);
    intervals.sort_unstable_by_key(|run| (run.signature, run.end, run.rank));

    // The rows have a wait for each run that is found on another rank.
    let (mut rows, mut late_ranks) = (Rows::new(report), LateRanks::new(report));
    let mut rest = &intervals[..];
    while !rest.is_empty() {
        let collective;
        (collective, rest) = rest.split_at(first_collective_length(rest));
        if collective.len() > 1 {
            rows.set_waits(collective);
            late_ranks.add(report, collective);
        }
    }
    report.late_ranks = late_ranks.finish();
    report.collectives = rows.whole_run(report);
    let of_steady_steps = report.steady.is_some().then(|| rows.steady_steps(report));
    if let Some((steady, collectives)) = report.steady.as_mut().zip(of_steady_steps) {
        steady.collectives = collectives;
    }
    if (report.processes.iter()).any(|process| process.collectives.is_cut) {
        let warning = "there are too many collectives to compare, so the tables of collectives and late ranks have only the first\n\
            Choose a shorter part with --from, --to or --steps.";
        report.warnings.push(warning.into());
    }
}

/// Returns how many of the runs, from the first, are one collective on different ranks.
fn first_collective_length(runs: &[Interval]) -> usize {
    let (first, mut ranks) = (&runs[0], BTreeSet::new());
    let is_part = |run: &&Interval| {
        run.signature == first.signature && run.ends_with(first) && ranks.insert(run.rank)
    };
    runs.iter().take_while(is_part).count()
}

/// Returns the runs of all ranks on the lowest rank's clock, and sets each rank's offset from that.
fn line_up_ranks(report: &mut Report) -> Vec<Interval> {
    let (mut reference, mut lined_up) = (Reference::default(), Vec::new());
    let mut first_recording = None;
    for (rank, mut runs) in runs_by_rank(report) {
        runs.sort_by_key(|run| run.end);
        // The processes of one recording share its clock.
        let recording = report.processes[runs[0].process as usize].recording;
        let offset = if *first_recording.get_or_insert(recording) == recording {
            Some(0)
        } else {
            reference.line_up(&mut runs)
        };
        if let Ok(index) = report.ranks.binary_search_by_key(&rank, |row| row.rank) {
            report.ranks[index].clock_offset_ns = offset;
        }
        reference.extend(&runs);
        lined_up.append(&mut runs);
    }
    lined_up
}

/// Returns each rank's runs, by its own wall clock and from the start of the earliest recording.
fn runs_by_rank(report: &Report) -> BTreeMap<u32, Vec<Interval>> {
    let mut ranks = BTreeMap::<_, Vec<_>>::new();
    let starts = starts_of_recordings(report);
    for (process, row) in (0..).zip(&report.processes) {
        let Some(rank) = row.rank else {
            continue;
        };
        let wall_time = |time| {
            starts[row.recording]
                .saturating_add_unsigned(time)
                .min(MAX_TIME)
        };
        for (index, run) in (0..).zip(&row.collectives.runs) {
            ranks.entry(rank).or_default().push(Interval {
                start: wall_time(run.start),
                end: wall_time(run.end),
                signature: run.signature(),
                is_symmetric: run.operation.is_symmetric(),
                rank,
                process,
                run: index,
            });
        }
    }
    ranks
}

/// Returns how long after the earliest recording each one started, by their own wall clocks.
fn starts_of_recordings(report: &Report) -> Vec<i64> {
    let starts = report.recordings.iter().map(|file| file.start_unix_ns);
    let earliest = starts.clone().flatten().min().unwrap_or(0);
    let after_earliest = |start: u64| (start - earliest).min(MAX_TIME as u64) as i64;
    (starts.map(|start| start.map_or(0, after_earliest))).collect()
}

/// Sets each recording's place on a timeline. The first of its ranks that has an offset moves it.
fn place_recordings(report: &mut Report) {
    let (mut starts, mut moved) = (starts_of_recordings(report), BTreeSet::new());
    for process in &report.processes {
        if let Some(rank) = process.rank
            && let Ok(index) = report.ranks.binary_search_by_key(&rank, |row| row.rank)
            && let Some(offset) = report.ranks[index].clock_offset_ns
            && moved.insert(process.recording)
        {
            starts[process.recording] = starts[process.recording].saturating_add(offset);
        }
    }
    let earliest = starts.iter().copied().min().unwrap_or(0);
    for (recording, start) in report.recordings.iter_mut().zip(starts) {
        recording.timeline_offset = start.abs_diff(earliest);
    }
}
