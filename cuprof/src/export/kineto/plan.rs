//! Which processes get a trace, under which rank, and what all the traces have in common.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use cuprof_analysis::model::{Gpu, Report};
use cuprof_format::{ApiDetail, MICROSECOND, PROFILER_STEP_PREFIX, SECOND};

/// Kineto counts time from the last multiple of this period, a quarter of a year, since 1970. HTA
/// takes all ranks to count from the same moment, and so they do even if each is exported alone.
const BASE_TIME_PERIOD: u64 = 7_889_238 * SECOND;
/// HTA's rounding takes half the time off kernels of this length, and can make shorter ones negative.
const SHORT_KERNEL: u64 = 2 * MICROSECOND;

#[derive(Debug)]
pub struct Plan {
    /// The rank of each process that gets a trace, by its index in the report. No two are equal.
    pub ranks: BTreeMap<usize, u32>,
    pub world_size: Option<u32>,
    /// The moment that the traces' times count from, in nanoseconds since 1970.
    pub base_time: u64,
    /// Whether the traces get the steps that cuprof has found.
    pub has_steps: bool,
    pub warnings: Vec<String>,
}

impl Plan {
    /// Gives a trace to each process with GPU activity. HTA fails on a trace that has none.
    pub fn new(report: &Report) -> Result<Self> {
        ensure!(
            !report.gpus.is_empty(),
            "there is no GPU work to export, and Holistic Trace Analysis reads no trace without any"
        );
        let mut warnings = Vec::new();
        let ranks = distinct_ranks(report, &mut warnings);
        let has_steps = has_steps(report, &mut warnings);
        if (ranks.keys()).any(|&index| report.processes[index].windows > 1) {
            warnings.push(
                "tracing was paused, and Holistic Trace Analysis counts the pauses as idle time"
                    .into(),
            );
        }
        if (report.gpus.iter()).any(|gpu| gpu.busy_ns / SHORT_KERNEL < gpu.kernels) {
            warnings.push(
                "Holistic Trace Analysis rounds times to microseconds, and may fail on kernels as short as these\n\
                 Run it with HTA_DISABLE_NS_ROUNDING=1."
                    .into(),
            );
        }
        let starts = (report.recordings.iter()).filter_map(|recording| recording.start_unix_ns);
        Ok(Self {
            ranks,
            world_size: report.world_size,
            base_time: starts.min().unwrap_or(0) / BASE_TIME_PERIOD * BASE_TIME_PERIOD,
            has_steps,
            warnings,
        })
    }
}

/// HTA reads only one trace of each rank. So of the processes that share a rank, the busiest keeps
/// it. The others, and those with no rank, get numbers that are no rank of the job's.
fn distinct_ranks(report: &Report, warnings: &mut Vec<String>) -> BTreeMap<usize, u32> {
    let mut busy_times = BTreeMap::<usize, u128>::new();
    for gpu in &report.gpus {
        *busy_times.entry(gpu.process).or_default() += u128::from(gpu.busy_ns);
    }
    let mut by_busy_time: Vec<usize> = busy_times.keys().copied().collect();
    by_busy_time.sort_by_key(|index| Reverse(busy_times[index]));

    let (mut ranks, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for index in by_busy_time {
        if let Some(rank) = report.processes[index].rank
            && taken.insert(rank)
        {
            ranks.insert(index, rank);
        }
    }

    let first_spare = report.world_size.filter(|_| !taken.is_empty()).unwrap_or(0);
    let numbers = (first_spare..=u32::MAX).chain(0..first_spare);
    let spare_ranks = numbers.filter(|rank| !taken.contains(rank));
    let mut others: Vec<usize> = busy_times.keys().copied().collect();
    others.retain(|index| !ranks.contains_key(index));
    for (index, rank) in others.into_iter().zip(spare_ranks) {
        ranks.insert(index, rank);
        if busy_times.len() > 1 {
            let process = &report.processes[index];
            let pid = process.pid.map_or("?".into(), |pid| pid.to_string());
            let file = &report.recordings[process.recording].file;
            warnings.push(format!(
                "process {pid} of {file:?} has no rank of its own, and is exported as rank {rank}"
            ));
        }
    }
    ranks
}

/// Once any trace has steps, HTA drops all GPU activity that has no call, and all of a rank that has
/// no steps. So either every trace gets steps, or none does.
fn has_steps(report: &Report, warnings: &mut Vec<String>) -> bool {
    let has_own_steps =
        (report.ranges.iter()).any(|range| range.name.starts_with(PROFILER_STEP_PREFIX));
    let is_in_steps = |gpu: &&Gpu| {
        let (process, (start, end)) = (&report.processes[gpu.process], gpu.span);
        report.recordings[process.recording].api != Some(ApiDetail::None)
            && (process.steps.iter()).any(|step| step.start < end && start < step.end)
    };
    let all: BTreeSet<usize> = report.gpus.iter().map(|gpu| gpu.process).collect();
    let in_steps = report.gpus.iter().filter(is_in_steps);
    let with_steps: BTreeSet<usize> = in_steps.map(|gpu| gpu.process).collect();
    if has_own_steps || with_steps.is_empty() {
        return false;
    }
    if with_steps != all {
        warnings.push(format!(
            "only {} of the {} processes have steps, so no trace gets any: Holistic Trace Analysis would drop the other processes",
            with_steps.len(),
            all.len()
        ));
    }
    with_steps == all
}
