//! Estimating the whole run's totals from the windows of `--duty`.

mod share;

use cuprof_format::{Duty, Recording};

use crate::Filter;
use crate::model::{self, Report};
use share::{Interval, Share, Windows};

/// Fewer windows say too little about which kernels run between them.
const MIN_WINDOWS: usize = 5;
/// No estimate is given that can be further off than this share of itself.
const MAX_ERROR: f64 = 0.2;

#[derive(Clone, Debug)]
pub struct Estimate {
    duty: Duty,
    /// One entry for each of the report's processes.
    processes: Vec<SampledProcess>,
}

/// What the windows hold of one process, within the report's selection.
#[derive(Clone, Debug)]
struct SampledProcess {
    kernels: Share,
    time: Share,
    windows: usize,
    windows_with_kernels: usize,
    /// When the process's work is taken to begin and to end.
    extent: Interval,
}

impl Estimate {
    /// Returns `None` for a recording that was made without `--duty`.
    pub fn of(recording: &Recording, filter: &Filter) -> Option<Self> {
        let (duty, mut processes) = (recording.duty()?, Vec::new());
        let (start, end) = recording.bounds();
        let recorded = start as f64..end.unwrap_or(u64::MAX) as f64;
        let selection = filter.from.unwrap_or(0) as f64..filter.to.unwrap_or(u64::MAX) as f64;
        for process in recording.processes.values() {
            let windows = Windows::new(process, duty, recorded.clone(), selection.clone());
            processes.push(SampledProcess {
                kernels: windows.of_kernels(),
                time: windows.of_time(),
                windows: windows.count(),
                windows_with_kernels: windows.count_with_kernels(),
                extent: windows.extent(),
            });
        }
        Some(Self { duty, processes })
    }

    pub fn merge(&mut self, later: Self) {
        self.processes.extend(later.processes);
    }

    fn share_of_time(&self) -> f64 {
        self.duty.window.max(1) as f64 / self.duty.period.max(1) as f64
    }

    fn scale_of(&self, processes: &[SampledProcess]) -> f64 {
        let share = share_of(processes);
        if share.traced > 0.0 {
            share.all / share.traced
        } else {
            1.0 / self.share_of_time()
        }
    }

    pub fn apply(&self, report: &mut Report) {
        let error = supported_error(&self.processes);
        report.estimated = error.is_some();
        let scale = if report.estimated {
            self.scale(report)
        } else {
            1.0
        };
        // A peak needs every allocation.
        report.memory.clear();
        report.duty = Some(model::Duty {
            percent: (self.share_of_time() * 1e6).round() / 1e4,
            scale,
            error_percent: error.map(|share| 100.0 * share),
        });
    }

    /// Scales the counts and totals up, and returns the factor. Medians, shares and rates stay.
    fn scale(&self, report: &mut Report) -> f64 {
        self.scale_each_process(report);
        let scale = self.scale_of(&self.processes);
        for kernel in &mut report.kernels {
            multiply(
                [&mut kernel.count, &mut kernel.untimed, &mut kernel.total_ns],
                scale,
            );
        }
        for copies in &mut report.copies {
            multiply(
                [&mut copies.count, &mut copies.bytes, &mut copies.total_ns],
                scale,
            );
        }
        for range in &mut report.ranges {
            multiply([&mut range.count, &mut range.host_ns], scale);
            let gpu_totals = [
                &mut range.kernels,
                &mut range.gpu_ns,
                &mut range.worker_gpu_ns,
            ];
            multiply(gpu_totals.into_iter().flatten(), scale);
            range.count = range.count.max(1);
        }
        for line in &mut report.lines {
            multiply(line.totals_mut(), scale);
        }
        for module in &mut report.modules {
            multiply(
                [
                    &mut module.kernels,
                    &mut module.gpu_ns,
                    &mut module.backward_gpu_ns,
                ],
                scale,
            );
        }
        for operation in &mut report.operations {
            multiply([&mut operation.kernels, &mut operation.gpu_ns], scale);
        }
        for kind in &mut report.kinds {
            multiply([&mut kind.count, &mut kind.gpu_ns], scale);
        }
        for idle in &mut report.idle {
            multiply([&mut idle.count, &mut idle.idle_ns], scale);
        }
        multiply([&mut report.waits.count, &mut report.waits.wait_ns], scale);
        for calls in &mut report.calls {
            multiply([&mut calls.count, &mut calls.total_ns], scale);
        }
        scale
    }

    /// Scales each row that belongs to one process by that process's own factor.
    fn scale_each_process(&self, report: &mut Report) {
        let scale_of = |process: usize| self.scale_of(&self.processes[process..=process]);
        for graph in &mut report.graphs {
            let numbers = [&mut graph.launches, &mut graph.gpu_ns].into_iter();
            multiply(numbers.chain(&mut graph.kernels), scale_of(graph.process));
        }
        let filter = &report.filter;
        for gpu in &mut report.gpus {
            let scale = scale_of(gpu.process);
            multiply([&mut gpu.kernels, &mut gpu.idle_ns], scale);
            let mut times = [
                &mut gpu.busy_ns,
                &mut gpu.compute_ns,
                &mut gpu.collective_ns,
                &mut gpu.nccl_ns,
                &mut gpu.exposed_collective_ns,
            ];
            multiply(times.iter_mut().map(|time| &mut **time), scale);
            if filter.range.is_none() {
                let span = self.whole_span(gpu.process, gpu.span);
                for time in times {
                    *time = span.min(*time);
                }
                // A window cannot tell an idle GPU from one that is busy with earlier work.
                gpu.idle_ns = span - gpu.busy_ns;
            }
        }
    }

    /// Returns how long a GPU was in use, given that its traced work went from `start` to `end`.
    fn whole_span(&self, process: usize, (start, end): (u64, u64)) -> u64 {
        let (start, end) = (start as f64, end as f64);
        let (extent, reach) = (
            &self.processes[process].extent,
            share::longest_gap(self.duty),
        );
        let whole_start = extent.start.max(start - reach).min(start);
        let whole_end = extent.end.min(end + reach).max(end);
        share::length(&(whole_start..whole_end)) as u64
    }

    /// Returns whether some process had too few windows for its own rows, or has a scale that is
    /// far from the others' or from the duty's.
    pub fn is_uneven(&self) -> bool {
        let overall_scale = self.scale_of(&self.processes);
        let is_far = |process: &[SampledProcess]| {
            let scale = self.scale_of(process);
            supported_error(process).is_none()
                || !(0.5..=2.0).contains(&(scale * self.share_of_time()))
                || !(0.8..=1.25).contains(&(scale / overall_scale))
        };
        let each = self.processes.chunks(1);
        each.filter(|process| has_kernels(process)).any(is_far)
    }
}

fn has_kernels(processes: &[SampledProcess]) -> bool {
    processes.iter().any(|process| process.kernels.traced > 0.0)
}

fn share_of(processes: &[SampledProcess]) -> Share {
    if has_kernels(processes) {
        processes.iter().map(|process| process.kernels).sum()
    } else {
        processes.iter().map(|process| process.time).sum()
    }
}

/// Returns how far an estimate for these processes can be off, as a share of itself. Returns
/// `None` if their windows support no estimate.
fn supported_error(processes: &[SampledProcess]) -> Option<f64> {
    let by_kernels = has_kernels(processes);
    let windows_of = |process: &SampledProcess| {
        if by_kernels {
            process.windows_with_kernels
        } else {
            process.windows
        }
    };
    let windows = processes.iter().map(windows_of).max()?;
    let share = share_of(processes);
    let error = share.error / share.all;
    (windows >= MIN_WINDOWS && error <= MAX_ERROR).then_some(error)
}

fn multiply<'a>(numbers: impl IntoIterator<Item = &'a mut u64>, scale: f64) {
    for number in numbers {
        *number = (*number as f64 * scale).round() as u64;
    }
}
