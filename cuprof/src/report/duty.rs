//! Under `--duty`: from what the windows hold to the whole run.

use super::model::{self, Report};
use crate::format::{Duty, Process};
use crate::scan::rows::sum;

#[derive(Debug)]
pub struct Estimate {
    pub duty: Duty,
    /// Launches, and kernels of graphs.
    traced: f64,
    all: f64,
}

impl Estimate {
    pub fn new(duty: Duty) -> Self {
        let (traced, all) = (0.0, 0.0);
        Self { duty, traced, all }
    }

    /// The time from one window to the next, on average. That is also how long work goes on
    /// before the first window that sees it and after the last, taken together.
    fn margin(&self) -> u64 {
        self.duty.period.saturating_sub(self.duty.window)
    }

    /// How long the work went on that was seen from `start` to `end`.
    fn widened(&self, (start, end): (u64, u64)) -> f64 {
        end.saturating_sub(start) as f64 + self.margin() as f64
    }

    // ANCHOR: estimate
    pub fn add(&mut self, process: &Process) {
        let launches = process.launches;
        self.traced += launches.traced as f64 + launches.in_graphs as f64;
        // From the first window to the last, the driver has counted the launches.
        if let Some(span @ (start, end)) = process.launching {
            let counted = launches.traced as f64 + launches.skipped as f64;
            self.all += counted * self.widened(span) / end.saturating_sub(start).max(1) as f64;
        }
        // Nothing counts the runs of graphs, so those go by the time.
        let windows = || process.windows.iter().filter(|it| it.1 != u64::MAX);
        if let Some((first, last)) = windows().next().zip(windows().next_back()) {
            let traced = sum(windows().map(|&(start, end)| end.saturating_sub(start)));
            let by_time = self.widened((first.0, last.1)) / traced.max(1) as f64;
            self.all += launches.in_graphs as f64 * by_time;
        }
    }
    // ANCHOR_END: estimate

    /// Counts and totals grow. Medians, shares and rates stay.
    pub fn scale(&self, report: &mut Report) {
        let share = self.duty.window as f64 / self.duty.period.max(1) as f64;
        let scale = match self.traced > 0.0 {
            true => self.all / self.traced,
            false => 1.0 / share,
        };
        for it in &mut report.gpus {
            grow(
                [
                    &mut it.kernels,
                    &mut it.busy_ns,
                    &mut it.compute_ns,
                    &mut it.nccl_ns,
                ],
                scale,
            );
            match report.filter.range {
                Some(_) => grow([&mut it.idle_ns], scale),
                // A window cannot tell an idle GPU from one that is busy with earlier work.
                None => {
                    it.idle_ns =
                        (it.span_ns.saturating_add(self.margin())).saturating_sub(it.busy_ns)
                }
            }
        }
        for it in &mut report.kernels {
            grow([&mut it.count, &mut it.total_ns], scale);
        }
        for it in &mut report.graphs {
            grow([&mut it.launches, &mut it.gpu_ns], scale);
            grow(&mut it.kernels, scale);
        }
        for it in &mut report.copies {
            grow([&mut it.count, &mut it.bytes, &mut it.total_ns], scale);
        }
        for it in &mut report.ranges {
            grow([&mut it.count, &mut it.host_ns], scale);
            grow(it.kernels.iter_mut().chain(&mut it.gpu_ns), scale);
            it.count = it.count.max(1);
        }
        for it in &mut report.calls {
            grow([&mut it.count, &mut it.total_ns], scale);
        }
        // A peak needs every allocation.
        report.memory.clear();
        let percent = (share * 1e6).round() / 1e4;
        report.duty = Some(model::Duty { percent, scale });
    }
}

fn grow<'a>(numbers: impl IntoIterator<Item = &'a mut u64>, scale: f64) {
    for number in numbers {
        *number = (*number as f64 * scale).round() as u64;
    }
}
