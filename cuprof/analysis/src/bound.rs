//! What keeps a kernel from being faster.

use serde::Serialize;

/// `--metrics` always measures these, and first.
pub const METRICS: [&str; 3] = [TIME, COMPUTE, MEMORY];
const TIME: &str = "gpu__time_duration.sum";

// ANCHOR: bound
/// The busiest part of the SMs, and of the memory system, as a share of what it could do.
pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
/// Below this many percent, a part has room to spare. Nsight Compute draws the same line.
const BUSY: f64 = 60.0;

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
        match compute.max(memory) < BUSY {
            true => Self::Latency,
            false if compute >= memory => Self::Compute,
            false => Self::Memory,
        }
    }
}
// ANCHOR_END: bound
