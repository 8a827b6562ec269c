//! Comparing ranks, to find the one that the others wait for.
//!
//! Naming the wrong rank is worse than naming none, so each rule needs a clear lead.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Gpu, Rank, Report};
use crate::sums::{add, percent, sum};

/// The least lead over the next rank, in percent of the time that kernels ran.
const MIN_LEAD_PERCENT: f64 = 5.0;
/// How far the ranks' counts of collectives may differ, in percent. A rank that was traced for
/// less time, or that has another task, spends less time in collectives without being slow.
const COUNT_TOLERANCE_PERCENT: f64 = 10.0;
/// A rank is slower throughout only if at least this many different kernels take longer there.
const MIN_SLOWER_KERNELS: usize = 3;

/// What is known of one rank, summed over its processes and GPUs.
#[derive(Clone, Debug, Default)]
struct Evidence<'a> {
    row: Rank,
    collectives: u64,
    /// The time from the rank's first work to its last.
    span: u64,
    /// When the rank's last work ended, by the wall clock.
    end: u64,
    kernel_times: HashMap<&'a str, u64>,
}

impl<'a> Evidence<'a> {
    fn add(&mut self, gpu: &'a Gpu, recording_start: u64) {
        add(&mut self.row.compute_ns, gpu.compute_ns);
        add(&mut self.row.collective_ns, gpu.collective_ns);
        add(
            &mut self.row.exposed_collective_ns,
            gpu.exposed_collective_ns,
        );
        add(&mut self.row.nccl_ns, gpu.nccl_ns);
        add(&mut self.row.idle_ns, gpu.idle_ns);
        add(&mut self.collectives, gpu.collectives);
        add(&mut self.span, sum([gpu.busy_ns, gpu.idle_ns]));
        self.end = self.end.max(recording_start.saturating_add(gpu.span.1));
        for (symbol, time) in &gpu.longest_kernels {
            add(self.kernel_times.entry(symbol).or_default(), *time);
        }
    }

    /// Returns the evidence as if the rank had done `factor` times as much.
    fn scaled(&self, factor: f64) -> Self {
        let mut scaled = self.clone();
        let Rank {
            compute_ns,
            collective_ns,
            ..
        } = &mut scaled.row;
        let totals = [
            compute_ns,
            collective_ns,
            &mut scaled.collectives,
            &mut scaled.span,
        ];
        for total in totals.into_iter().chain(scaled.kernel_times.values_mut()) {
            *total = (*total as f64 * factor) as u64;
        }
        scaled
    }

    fn kernel_time(&self) -> u64 {
        sum([self.row.compute_ns, self.row.collective_ns])
    }
}

/// Fills in the report's ranks, and its slowest rank. In a report of steady steps, ranks can have
/// different numbers of those, and so are compared step for step.
pub fn compare_ranks(report: &mut Report, is_steady: bool) {
    let mut ranks: BTreeMap<u32, Evidence> = BTreeMap::new();
    for gpu in &report.gpus {
        let process = &report.processes[gpu.process];
        if let Some(rank) = process.rank {
            let evidence = ranks.entry(rank).or_default();
            let start = report.recordings[process.recording].start_unix_ns;
            evidence.row.rank = rank;
            evidence.add(gpu, start.unwrap_or(0));
        }
    }
    let step_counts = report.step_counts_by_rank();
    let most_steps = step_counts.values().copied().max().unwrap_or(0);
    let factor = |rank| match step_counts.get(rank) {
        Some(&steps) if is_steady => most_steps as f64 / steps as f64,
        _ => 1.0,
    };
    let scaled = ranks
        .iter()
        .map(|(rank, evidence)| evidence.scaled(factor(rank)));
    let scaled: Vec<_> = scaled.collect();
    let all: Vec<&Evidence> = scaled.iter().collect();
    report.slowest_rank = if all.iter().all(|rank| rank.collectives > 0) {
        waits_least(all)
    } else {
        computes_longest(all)
    };
    report.ranks = ranks.into_values().map(|rank| rank.row).collect();
}

/// Returns the rank that clearly waits least in collectives. The last rank to reach a collective
/// waits least in it, whether its GPU or its host held it up.
fn waits_least(mut ranks: Vec<&Evidence>) -> Option<u32> {
    ranks.sort_by_key(|rank| rank.row.collective_ns);
    let [slowest, next, ..] = ranks[..] else {
        return None;
    };
    let lead = next.row.collective_ns - slowest.row.collective_ns;
    let fewer_collectives = next.collectives.saturating_sub(slowest.collectives);
    let is_comparable = percent(fewer_collectives, next.collectives) <= COUNT_TOLERANCE_PERCENT;
    // The lead must not come from those fewer collectives either.
    let explained = fewer_collectives as f64 / next.collectives as f64;
    let lead = lead.saturating_sub((explained * next.row.collective_ns as f64) as u64);
    let is_clear = percent(lead, next.kernel_time()) >= MIN_LEAD_PERCENT;
    (is_comparable && is_clear).then_some(slowest.row.rank)
}

/// Returns the rank that clearly computes longest, which is the slowest if no collectives are
/// known. But a collective of an unknown name also counts as computing, and is longest on the
/// fastest rank. So the lead has to show in a way that waiting cannot explain.
fn computes_longest(mut ranks: Vec<&Evidence>) -> Option<u32> {
    ranks.sort_by_key(|rank| rank.row.compute_ns);
    let [.., next, slowest] = ranks[..] else {
        return None;
    };
    let lead = slowest.row.compute_ns - next.row.compute_ns;
    let is_clear = percent(lead, slowest.kernel_time()) >= MIN_LEAD_PERCENT;
    // Ranks that wait for each other end together.
    let ends_later = ranks[..ranks.len() - 1].iter().all(|other| {
        let later = slowest.end.saturating_sub(other.end);
        later.min(slowest.span.saturating_sub(other.span)) > lead / 2
    });
    (is_clear && (ends_later || is_slower_throughout(slowest, next))).then_some(slowest.row.rank)
}

/// Returns whether most of the kernels that both ranks run take a tenth longer on the first.
fn is_slower_throughout(rank: &Evidence, other: &Evidence) -> bool {
    let (mut shared, mut slower) = (0, 0);
    for (symbol, &time) in &rank.kernel_times {
        if let Some(&other_time) = other.kernel_times.get(symbol) {
            shared += 1;
            slower += usize::from(percent(time, other_time) >= 110.0);
        }
    }
    slower >= MIN_SLOWER_KERNELS && 2 * slower > shared
}
