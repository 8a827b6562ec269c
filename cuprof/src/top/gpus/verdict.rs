//! What limits a GPU, in words.

use cuprof_analysis::bound::BUSY_PERCENT;
use serde::Serialize;

use super::metrics::Usage;

/// A GPU that runs kernels for less of the time than this is idle.
const IDLE_PERCENT: f64 = 1.0;
/// A GPU is short of work if it runs kernels for less than this share of the time, or if they use
/// less than this share of its SMs.
const UNDERUSED_PERCENT: f64 = 50.0;

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub kind: Kind,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Idle,
    LinkBound,
    Waiting,
    MemoryBound,
    TensorBound,
    ComputeBound,
    FewSms,
    LatencyBound,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::LinkBound => "link-bound",
            Self::Waiting => "waiting",
            Self::MemoryBound => "memory-bound",
            Self::TensorBound => "tensor-bound",
            Self::ComputeBound => "compute-bound",
            Self::FewSms => "few SMs",
            Self::LatencyBound => "latency-bound",
        }
    }
}

impl Verdict {
    /// Returns the first verdict that applies, or `None` if the figures that would decide are unknown.
    pub fn of(utilization: Option<f64>, usage: &Usage, pcie_percent: Option<f64>) -> Option<Self> {
        let verdict = |kind, description| Some(Self { kind, description });
        // A copy is no kernel, so a GPU that only copies has no utilization.
        let links = [("PCIe", pcie_percent), ("NVLink", usage.nvlink_percent)];
        if let Some((link, percent @ BUSY_PERCENT..)) = busiest(links) {
            let text = format!("{link} carries {percent:.0}% of what it can.");
            return verdict(Kind::LinkBound, text);
        }

        // NVML measures over a period of its own, and kernels run for at least as long as the SMs.
        let running = utilization?.max(usage.sm_percent.unwrap_or(0.0));
        if running < IDLE_PERCENT {
            return verdict(Kind::Idle, "No kernel is running.".into());
        }
        if running < UNDERUSED_PERCENT {
            let text = format!(
                "No kernel runs for {:.0}% of the time. `cuprof COMMAND` says what the GPU waits for.",
                100.0 - running
            );
            return verdict(Kind::Waiting, text);
        }

        let while_running = |percent: f64| (100.0 * percent / running).min(100.0);
        let units = [
            ((Kind::MemoryBound, "DRAM reaches"), usage.dram_percent),
            (
                (Kind::TensorBound, "the tensor cores reach"),
                usage.tensor_percent,
            ),
            (
                (Kind::ComputeBound, "instruction issue reaches"),
                usage.issue_percent,
            ),
        ];
        if let Some(((kind, unit_reaches), percent)) = busiest(units)
            && let percent @ BUSY_PERCENT.. = while_running(percent)
        {
            let text = format!("While kernels run, {unit_reaches} {percent:.0}% of the peak.");
            return verdict(kind, text);
        }
        if let percent @ ..UNDERUSED_PERCENT = while_running(usage.sm_percent?) {
            let text = format!(
                "Kernels run for {running:.0}% of the time, but use {percent:.0}% of the SMs. They are small, or wait for another GPU."
            );
            return verdict(Kind::FewSms, text);
        }
        if units.iter().any(|(_, percent)| percent.is_none()) {
            return None;
        }
        let text = "The SMs have work, but none of these units is near its peak. `cuprof --explain` says why.";
        verdict(Kind::LatencyBound, text.into())
    }
}

/// Returns the part with the highest share, among those whose share is known.
fn busiest<Part>(parts: impl IntoIterator<Item = (Part, Option<f64>)>) -> Option<(Part, f64)> {
    let known = parts
        .into_iter()
        .filter_map(|(part, percent)| Some((part, percent?)));
    known.max_by(|(_, a), (_, b)| a.total_cmp(b))
}
