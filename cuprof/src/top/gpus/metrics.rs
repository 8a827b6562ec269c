//! The metrics that `top` samples, and the figures that it makes of them.
//!
//! `tests/top_metrics.rs` includes this file, to plan the metrics for each chip under each CUPTI.

use cupti_safe::metrics::Catalogue;
use serde::Serialize;

/// The ways to measure a figure, best first. Each way is a list of metrics to add up.
type Figure = &'static [&'static [&'static str]];

const SM: Figure = &[&["sm__cycles_active.avg.pct_of_peak_sustained_elapsed"]];
const ISSUE: Figure = &[&["sm__inst_executed_realtime.avg.pct_of_peak_sustained_elapsed"]];
const TENSOR: Figure =
    &[&["sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed"]];
/// CUPTI before 12.9 cannot sample DRAM's bytes.
const DRAM: Figure = &[
    &["dram__bytes.sum.pct_of_peak_sustained_elapsed"],
    &[
        "dram__read_throughput.avg.pct_of_peak_sustained_elapsed",
        "dram__write_throughput.avg.pct_of_peak_sustained_elapsed",
    ],
];
const DRAM_BYTES: Figure = &[&["dram__bytes.sum.per_second"]];
/// The GPU reads what it receives from the host. The GB100 has only the longer names.
const PCIE_RECEIVED: Figure = &[
    &["pcie__read_bytes.sum.per_second"],
    &["PCI.TriageCompute.pcie__read_bytes.sum.per_second"],
];
const PCIE_SENT: Figure = &[
    &["pcie__write_bytes.sum.per_second"],
    &["PCI.TriageCompute.pcie__write_bytes.sum.per_second"],
];
const NVLINK_RECEIVED: Figure = &[&["nvlrx__bytes.sum.per_second"]];
const NVLINK_SENT: Figure = &[&["nvltx__bytes.sum.per_second"]];
const NVLINK_RECEIVED_SHARE: Figure = &[&["nvlrx__bytes.sum.pct_of_peak_sustained_elapsed"]];
const NVLINK_SENT_SHARE: Figure = &[&["nvltx__bytes.sum.pct_of_peak_sustained_elapsed"]];

/// Of two figures that do not fit in one pass, the earlier is sampled. On Turing, the shares of
/// DRAM and of the tensor cores do not fit.
const FIGURES: [Figure; 11] = [
    SM,
    DRAM,
    DRAM_BYTES,
    TENSOR,
    ISSUE,
    PCIE_RECEIVED,
    PCIE_SENT,
    NVLINK_RECEIVED,
    NVLINK_SENT,
    NVLINK_RECEIVED_SHARE,
    NVLINK_SENT_SHARE,
];

/// Returns the metrics of the best way to measure each figure on the catalogue's chip.
pub fn to_sample(catalogue: &Catalogue) -> Vec<&'static str> {
    let exists = |metric: &&str| catalogue.metric(metric).is_ok();
    let best_way = |figure: Figure| figure.iter().find(|way| way.iter().all(exists));
    let ways = FIGURES.into_iter().filter_map(best_way);
    ways.flat_map(|way| way.iter().copied()).collect()
}

/// How much of each part of a GPU was used. `None` means unknown.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    /// The share of the time in which an SM had a warp, as a mean over all SMs.
    pub sm_percent: Option<f64>,
    /// The instructions that were run, as a share of the most that the SMs can run.
    pub issue_percent: Option<f64>,
    pub tensor_percent: Option<f64>,
    pub dram_percent: Option<f64>,
    pub dram_bytes_per_second: Option<f64>,
    pub pcie_received_bytes_per_second: Option<f64>,
    pub pcie_sent_bytes_per_second: Option<f64>,
    /// The share of its peak that NVLink's busier direction reached.
    pub nvlink_percent: Option<f64>,
    pub nvlink_received_bytes_per_second: Option<f64>,
    pub nvlink_sent_bytes_per_second: Option<f64>,
}

impl Usage {
    /// `value_of` gives a metric's value, if the metric was sampled.
    pub fn of(value_of: impl Fn(&str) -> Option<f64>) -> Self {
        let sum = |way: &&[&str]| way.iter().map(|metric| value_of(metric)).sum();
        let value = |figure: Figure| -> Option<f64> { figure.iter().find_map(sum) };
        let nvlink_shares = value(NVLINK_RECEIVED_SHARE).zip(value(NVLINK_SENT_SHARE));
        Self {
            sm_percent: value(SM),
            issue_percent: value(ISSUE),
            tensor_percent: value(TENSOR),
            dram_percent: value(DRAM),
            dram_bytes_per_second: value(DRAM_BYTES),
            pcie_received_bytes_per_second: value(PCIE_RECEIVED),
            pcie_sent_bytes_per_second: value(PCIE_SENT),
            nvlink_percent: nvlink_shares.map(|(received, sent)| received.max(sent)),
            nvlink_received_bytes_per_second: value(NVLINK_RECEIVED),
            nvlink_sent_bytes_per_second: value(NVLINK_SENT),
        }
    }
}
