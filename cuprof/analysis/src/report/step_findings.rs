//! The findings about a loop's steady steps. Each names a line, and the most that its fix could save.

use std::cmp::Reverse;

use super::findings::{self, LAUNCH_LESS, MIN_SHARE_PERCENT, WAIT_LESS};
use crate::model::IdleCause::{self, *};
use crate::model::{Finding, Line, Report, Source};
use crate::sums::{percent, sum};
use crate::totals::kernels::SmallGrids;
use crate::totals::lines::{IdleRow, Lines};
use crate::units::time;

/// The same kernels can run a little faster once the gaps between them are gone. A bound allows for
/// this share of the busy time.
const KERNEL_SPEEDUP_PERCENT: u64 = 3;

/// A fault is a group of causes of idle time that have one kind of fix.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Starved,
    Waits,
    SlowLaunches,
    Allocations,
    Ranks,
}

const FAULTS: [Fault; 5] = [
    Fault::Starved,
    Fault::Waits,
    Fault::SlowLaunches,
    Fault::Allocations,
    Fault::Ranks,
];

impl Fault {
    fn causes(self) -> &'static [IdleCause] {
        match self {
            Self::Starved => &[Host],
            Self::Waits => &[AfterWait],
            Self::SlowLaunches => &[Launches, BetweenGraphs],
            Self::Allocations => &[Allocation, ModuleLoad],
            Self::Ranks => &[OtherRank],
        }
    }
}

/// The steady steps' totals. Times are summed over all steps and GPUs.
struct Steady<'a> {
    report: &'a Report,
    lines: &'a Lines,
    span: u64,
}

/// Returns the findings, from the costliest. `report` is of the steady steps alone.
pub fn of(report: &Report, lines: &Lines, small_grids: &[SmallGrids]) -> Vec<Finding> {
    let span = sum(report
        .gpus
        .iter()
        .flat_map(|gpu| [gpu.busy_ns, gpu.idle_ns]));
    let steady = Steady {
        report,
        lines,
        span,
    };
    let mut faults = steady.costly_faults();
    // Once the host is ahead of the GPU, the small gaps of every other cause close too.
    let idle_of = |fault: &Fault| steady.idle(fault.causes());
    let major = sum(faults.iter().map(idle_of));
    let minor = sum(FAULTS.iter().map(idle_of)).saturating_sub(major);

    // Each entry has what the fault costs, the most that its fix could save, and the finding.
    let mut found = Vec::new();
    // A graph break shows as a wait, as slow launches, or as both.
    let symptoms = [Fault::Waits, Fault::SlowLaunches];
    if symptoms.iter().any(|fault| faults.contains(fault))
        && let Some(source) = steady.graph_break()
    {
        faults.retain(|fault| !symptoms.contains(fault));
        found.push(steady.graph_break_finding(source));
    }
    for fault in faults {
        let cost = idle_of(&fault);
        // So do some of the gaps of the other faults.
        let shared = major.saturating_sub(cost).min(cost / 2);
        let saved = sum([cost, minor, shared, steady.also_saved(fault)]);
        found.push((cost, saved, steady.finding(fault)));
    }
    let busy = sum(report.gpus.iter().map(|gpu| gpu.busy_ns));
    for (_, saved, _) in &mut found {
        *saved = sum([*saved, busy / 100 * KERNEL_SPEEDUP_PERCENT]);
    }
    if let Some((finding, cost)) = findings::pageable_copies(report, span) {
        // The host waits in such a copy, so the gaps around it go too.
        found.push((
            cost,
            sum([cost, steady.idle(&[AfterWait, Launches, Host])]),
            finding,
        ));
    }
    found.extend(
        findings::too_small_grids(report, lines, small_grids, span)
            .map(|(finding, cost)| (cost, cost, finding)),
    );
    found.sort_by_key(|&(cost, ..)| Reverse(cost));

    let with_saving = |(_, saved, finding): (u64, u64, Finding)| Finding {
        most_saved_ns: Some(steady.in_each_step(saved.min(span))),
        ..finding
    };
    found.into_iter().map(with_saving).collect()
}

impl Steady<'_> {
    fn idle(&self, causes: &[IdleCause]) -> u64 {
        let rows = self
            .report
            .idle
            .iter()
            .filter(|row| causes.contains(&row.cause));
        sum(rows.map(|row| row.idle_ns))
    }

    fn is_costly(&self, time: u64) -> bool {
        percent(time, self.span) >= MIN_SHARE_PERCENT
    }

    /// Returns the faults that are costly by themselves. If they are only together, it returns the worst.
    fn costly_faults(&self) -> Vec<Fault> {
        let cost = |fault: &Fault| self.idle(fault.causes());
        let mut faults: Vec<Fault> = FAULTS
            .into_iter()
            .filter(|fault| self.is_costly(cost(fault)))
            .collect();
        if faults.is_empty() && self.is_costly(sum(FAULTS.iter().map(cost))) {
            faults.extend(FAULTS.into_iter().max_by_key(cost));
        }
        faults
    }

    /// Returns the same share of one step that `total` is of all the steps.
    fn in_each_step(&self, total: u64) -> u64 {
        (total as f64 / self.span.max(1) as f64 * self.report.step_ns() as f64).ceil() as u64
    }

    fn describe(&self, total: u64) -> String {
        format!(
            "{} of each step ({:.0}%)",
            time(self.in_each_step(total)),
            percent(total, self.span)
        )
    }

    /// Returns the line that has most of the fault's idle time, and that time.
    fn worst_line(&self, fault: Fault) -> (Source, IdleRow) {
        let source = self.lines.most_idle(fault.causes());
        let row = self.lines.idle_by_line(fault.causes()).remove(&source);
        (source, row.unwrap_or_default())
    }

    fn loads_more_than_it_allocates(&self) -> bool {
        self.idle(&[ModuleLoad]) > self.idle(&[Allocation])
    }

    fn finding(&self, fault: Fault) -> Finding {
        let (source, at_line) = self.worst_line(fault);
        let (kind, title, reason, advice) = match fault {
            Fault::Starved if at_line.in_data_loader > at_line.total.time / 2 => (
                "starved",
                "Starved",
                "while the host waits for its DataLoader.".into(),
                "Give the DataLoader more workers, or do less for each sample, such as by augmenting on the GPU.",
            ),
            Fault::Starved => (
                "starved",
                "Starved",
                "while the host is busy outside CUDA.".into(),
                "Speed that work up, move it to another process, or do it after a launch and before any wait.",
            ),
            Fault::Waits => (
                "waits_in_a_loop",
                "Waits in a loop",
                "since the host waits for it before it launches more.".into(),
                WAIT_LESS,
            ),
            Fault::SlowLaunches => (
                "launch_bound",
                "Launch-bound",
                self.describe_launches(),
                LAUNCH_LESS,
            ),
            Fault::Allocations if self.loads_more_than_it_allocates() => (
                "loads_in_a_loop",
                "Loads in a loop",
                "while the host loads code or prepares a graph.".into(),
                "Load modules and instantiate graphs once. If the shapes keep changing, pad them to a few sizes.",
            ),
            Fault::Allocations => (
                "allocates_in_a_loop",
                "Allocation in a loop",
                "while the driver allocates or frees memory.".into(),
                "Allocate once and reuse the memory, or use cudaMallocAsync. In PyTorch, leave out empty_cache().",
            ),
            Fault::Ranks => (
                "waits_for_a_rank",
                "Waits for another rank",
                "while the host is in a collective.".into(),
                "Find out what holds up the slowest rank, or have the ranks meet less often.",
            ),
        };
        let idle = self.describe(self.idle(fault.causes()));
        Finding {
            kind,
            source,
            most_saved_ns: None,
            evidence: format!("{title}: the GPU is idle for {idle}, {reason}"),
            advice,
        }
    }

    fn describe_launches(&self) -> String {
        let steps = self.report.step_count().max(1);
        let kernels = sum(self.report.gpus.iter().map(|gpu| gpu.kernels)) / steps;
        let mut reason = format!("waiting for the next of the step's {kernels} kernels.");
        let lines = self
            .report
            .lines
            .iter()
            .filter(|line| line.source.is_known());
        if let Some(line) = lines
            .max_by_key(|line| line.waits)
            .filter(|line| line.waits > steps / 2)
        {
            reason += &format!(
                " To capture them in a CUDA graph, first remove the wait at {}.",
                line.source
            );
        }
        reason
    }

    /// Returns what the fault's fix could save besides the idle time that the host causes.
    fn also_saved(&self, fault: Fault) -> u64 {
        match fault {
            // The copies that the host waited for go, or run beside other work. A batch that is
            // prepared on the GPU is smaller to upload.
            Fault::Waits | Fault::Starved => {
                sum(self.report.copies.iter().map(|copies| copies.total_ns))
            }
            // A graph's kernels follow each other more closely than a stream's.
            Fault::SlowLaunches => self.idle(&[Queued]),
            // Code that is loaded in a loop has mostly just been compiled.
            Fault::Allocations if self.loads_more_than_it_allocates() => self.idle(&[Host]),
            _ => 0,
        }
    }

    fn line(&self, source: &Source) -> Option<&Line> {
        self.report.lines.iter().find(|line| line.source == *source)
    }

    /// Returns the line of the step's graph break, if it has one. With no stacks, a wait in a step of
    /// several graphs and Inductor's kernels is taken for one.
    fn graph_break(&self) -> Option<Source> {
        let (wait, at_wait) = self.worst_line(Fault::Waits);
        let steps = self.report.step_count();
        let waits_each_step = self.line(&wait).is_some_and(|line| line.waits > steps / 2);
        if waits_each_step && at_wait.in_compiled_function > at_wait.total.time / 2 {
            return Some(wait);
        } else if self.report.lines.is_empty() {
            let graphs = sum(self.report.graphs.iter().map(|graph| graph.launches));
            let mut kernels = self.report.kernels.iter();
            let has_inductor = kernels.any(|kernel| kernel.symbol.starts_with("triton_"));
            let has_waits = self.report.waits.count > steps / 2;
            return (has_inductor && has_waits && graphs > 2 * steps).then(Source::default);
        } else if self.idle(&[AfterWait]) > self.idle(Fault::SlowLaunches.causes()) {
            // The main fault is a wait outside the compiled code.
            return None;
        }
        let (place, _) = self
            .lines
            .graph_breaks
            .iter()
            .max_by_key(|&(_, time)| time)?;
        // The table of lines has the line's text.
        Some(self.line(place).map_or(place, |line| &line.source).clone())
    }

    /// Returns the cost, the most that joining the graphs could save, and the finding. Besides the gaps,
    /// that saves the copies of each graph's inputs. The gaps between queued kernels stay.
    fn graph_break_finding(&self, source: Source) -> (u64, u64, Finding) {
        let idle = self.idle(&[AfterWait, Launches, BetweenGraphs]);
        let copies = sum(self.report.copies.iter().map(|copies| copies.total_ns));
        let saved = sum([idle, self.idle(&[Host]), copies]);
        let finding = Finding {
            kind: "graph_break",
            source,
            most_saved_ns: None,
            evidence: format!(
                "Graph break: the GPU is idle for {}, since the compiled code returns to Python halfway.",
                self.describe(idle)
            ),
            advice: "Move the check, print or .item() out of the compiled function. fullgraph=True names each break.",
        };
        (idle, saved, finding)
    }
}
