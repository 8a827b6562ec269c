//! Under `--duty`: from what the windows hold to the whole run.

mod share;

use crate::Filter;
use crate::model::{self, Report};
use cuprof_format::{Duty, Recording};
use share::{Share, Times, Windows};

/// Fewer windows say too little about which kernels run between them.
const FEWEST_WINDOWS: usize = 5;
/// No estimate is given that can be further off than this share of itself.
const LARGEST_ERROR: f64 = 0.2;

#[derive(Clone, Debug)]
pub struct Estimate {
    duty: Duty,
    /// For each of the report's processes.
    processes: Vec<Sampled>,
}

/// What the windows hold of one process, within the report's part.
#[derive(Clone, Debug)]
struct Sampled {
    kernels: Share,
    time: Share,
    windows: usize,
    windows_with_kernels: usize,
    /// When its work is taken to begin and to end.
    extent: Times,
}

impl Estimate {
    /// Returns `None` for a recording that was made without `--duty`.
    pub fn of(recording: &Recording, filter: &Filter) -> Option<Self> {
        let (duty, mut processes) = (recording.duty()?, Vec::new());
        let (start, end) = recording.bounds();
        let recorded = start as f64..end.unwrap_or(u64::MAX) as f64;
        let part = filter.from.unwrap_or(0) as f64..filter.to.unwrap_or(u64::MAX) as f64;
        for process in recording.processes.values() {
            let windows = Windows::new(process, duty, recorded.clone(), part.clone());
            processes.push(Sampled {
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

    fn scale_of(&self, processes: &[Sampled]) -> f64 {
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

    /// Counts and totals grow, by what it returns. Medians, shares and rates stay.
    fn scale(&self, report: &mut Report) -> f64 {
        self.scale_each_process(report);
        let scale = self.scale_of(&self.processes);
        for it in &mut report.kernels {
            grow([&mut it.count, &mut it.untimed, &mut it.total_ns], scale);
        }
        for it in &mut report.copies {
            grow([&mut it.count, &mut it.bytes, &mut it.total_ns], scale);
        }
        for it in &mut report.ranges {
            grow([&mut it.count, &mut it.host_ns], scale);
            let of_work = [&mut it.kernels, &mut it.gpu_ns, &mut it.worker_gpu_ns];
            grow(of_work.into_iter().flatten(), scale);
            it.count = it.count.max(1);
        }
        for it in &mut report.calls {
            grow([&mut it.count, &mut it.total_ns], scale);
        }
        scale
    }

    /// The rows that are of one process have its own scale.
    fn scale_each_process(&self, report: &mut Report) {
        let scale_of = |process: usize| self.scale_of(&self.processes[process..=process]);
        for it in &mut report.graphs {
            let numbers = [&mut it.launches, &mut it.gpu_ns].into_iter();
            grow(numbers.chain(&mut it.kernels), scale_of(it.process));
        }
        let filter = &report.filter;
        for it in &mut report.gpus {
            let scale = scale_of(it.process);
            grow([&mut it.kernels, &mut it.idle_ns], scale);
            let mut times = [
                &mut it.busy_ns,
                &mut it.compute_ns,
                &mut it.collective_ns,
                &mut it.nccl_ns,
            ];
            grow(times.iter_mut().map(|time| &mut **time), scale);
            if filter.range.is_none() {
                let span = self.whole_span(it.process, it.span);
                for time in times {
                    *time = span.min(*time);
                }
                // A window cannot tell an idle GPU from one that is busy with earlier work.
                it.idle_ns = span - it.busy_ns;
            }
        }
    }

    /// Returns how long a GPU was worked on, whose traced work went from `start` to `end`.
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

    /// Whether the reader has to know that some process had too few windows for its own rows, or
    /// that its scale is far from the others' or the duty's.
    pub fn is_uneven(&self) -> bool {
        let of_all = self.scale_of(&self.processes);
        let is_far = |process: &[Sampled]| {
            let scale = self.scale_of(process);
            supported_error(process).is_none()
                || !(0.5..=2.0).contains(&(scale * self.share_of_time()))
                || !(0.8..=1.25).contains(&(scale / of_all))
        };
        let each = self.processes.chunks(1);
        each.filter(|process| has_kernels(process)).any(is_far)
    }
}

fn has_kernels(processes: &[Sampled]) -> bool {
    processes.iter().any(|process| process.kernels.traced > 0.0)
}

fn share_of(processes: &[Sampled]) -> Share {
    if has_kernels(processes) {
        processes.iter().map(|process| process.kernels).sum()
    } else {
        processes.iter().map(|process| process.time).sum()
    }
}

/// Returns how far an estimate for these processes can be off, as a share of itself. Returns
/// `None` if their windows support no estimate.
fn supported_error(processes: &[Sampled]) -> Option<f64> {
    let by_kernels = has_kernels(processes);
    let windows_of = |process: &Sampled| {
        if by_kernels {
            process.windows_with_kernels
        } else {
            process.windows
        }
    };
    let windows = processes.iter().map(windows_of).max()?;
    let share = share_of(processes);
    let error = share.error / share.all;
    (windows >= FEWEST_WINDOWS && error <= LARGEST_ERROR).then_some(error)
}

fn grow<'a>(numbers: impl IntoIterator<Item = &'a mut u64>, scale: f64) {
    for number in numbers {
        *number = (*number as f64 * scale).round() as u64;
    }
}
