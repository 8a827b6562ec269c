//! What keeps a kernel from being faster.

use serde::Serialize;

/// The metrics that `--metrics` always measures, ahead of the user's.
pub const METRICS: [&str; 3] = [TIME, COMPUTE, MEMORY];
const TIME: &str = "gpu__time_duration.sum";

/// The throughput of the busiest unit of the SMs, as a share of its peak.
pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
/// The throughput of the busiest unit of the memory system, as a share of its peak.
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
/// Below this share of its peak, a unit has room to spare. Nsight Compute draws the same line.
pub const BUSY_PERCENT: f64 = 60.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Compute,
    Memory,
    /// Nothing is busy: there are too few warps, or they wait too long.
    Latency,
}

impl Bound {
    pub fn of(compute: f64, memory: f64) -> Self {
        if compute.max(memory) < BUSY_PERCENT {
            Self::Latency
        } else if compute >= memory {
            Self::Compute
        } else {
            Self::Memory
        }
    }
}
