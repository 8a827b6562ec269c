//! Compares the time of a step, and where that goes.

use serde::Serialize;

use super::Check;
use crate::model::Report;
use crate::sums::{percent, sum};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pair<T> {
    pub before: T,
    pub after: T,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct StepChange {
    pub before: MeanStep,
    pub after: MeanStep,
    pub change_percent: f64,
    /// How far the two means could differ by chance.
    pub noise_ns: u64,
    pub fails: bool,
}

/// The mean of one recording's steady steps.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MeanStep {
    pub count: u64,
    pub mean_ns: u64,
    pub mean_busy_ns: u64,
    pub mean_idle_ns: u64,
    pub mean_waits: f64,
    pub mean_wait_ns: u64,
}

impl StepChange {
    /// Returns `None` unless both programs have a loop.
    pub fn of(reports: [&Report; 2], check: Option<Check>) -> Option<Self> {
        let (before, after) = (MeanStep::of(reports[0])?, MeanStep::of(reports[1])?);
        // Only the earlier run shows how the machine drifts. A drift in the later one may be the fault
        // itself, as when a slow loader has used up its first batches.
        let old_noise = reports[0].steps.iter().map(|steps| steps.noise_ns).max()?;
        let new_noise = reports[1]
            .steps
            .iter()
            .map(|steps| steps.scatter_ns)
            .max()?;
        let noise_ns = (old_noise as f64).hypot(new_noise as f64) as u64;
        let growth = after.mean_ns.saturating_sub(before.mean_ns);
        let is_over = |check: Check| percent(growth, before.mean_ns) > check.fail_above_percent;
        Some(Self {
            before,
            after,
            change_percent: percent(after.mean_ns, before.mean_ns) - 100.0,
            noise_ns,
            fails: check.is_some_and(is_over) && growth > noise_ns,
        })
    }
}

impl MeanStep {
    fn of(report: &Report) -> Option<Self> {
        let (waits, count) = (report.steady.as_ref()?.waits, report.step_count().max(1));
        Some(Self {
            count,
            mean_ns: report.step_ns(),
            mean_busy_ns: sum(report.steps.iter().map(|steps| steps.busy_ns)) / count,
            mean_idle_ns: sum(report.steps.iter().map(|steps| steps.idle_ns)) / count,
            mean_waits: waits.count as f64 / count as f64,
            mean_wait_ns: waits.wait_ns / count,
        })
    }
}
