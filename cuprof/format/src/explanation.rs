//! What `--explain` found out about a kernel. The words are stored with the figures, so a report
//! needs neither CUDA nor the rules of the cuprof that recorded.

use serde::{Deserialize, Serialize};

use crate::stack::Frame;

/// What one launch's counters say about its kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// How long the measured launch took.
    pub duration_ns: u64,
    /// Whether a unit is saturated, and no cause of slowness was found.
    pub fine: bool,
    /// A sentence or two on what limits the kernel.
    pub verdict: String,
    /// The unit that limits the kernel, if one is saturated.
    pub saturated_unit: Option<String>,
    /// How busy each unit of the GPU was, from the busiest.
    pub units: Vec<Utilization>,
    /// The warps that were resident on a busy SM, as a share of those that it can hold.
    pub achieved_occupancy_percent: Option<f64>,
    /// The bytes that were read from DRAM or written to it.
    pub dram: Option<Rate>,
    /// The operations in each precision that has any, from the one nearest to its peak.
    pub arithmetic: Vec<Rate>,
    /// How long the same bytes and operations would take at the roofline.
    pub roofline_ns: Option<u64>,
    /// The causes of slowness, from the one that probably costs the most.
    pub causes: Vec<Cause>,
}

impl Diagnosis {
    /// Returns the stall reason that marks the line of the first cause, if it has such a reason.
    pub fn stall_reason(&self) -> Option<&str> {
        self.causes.first()?.stall_reason.as_deref()
    }
}

/// How busy one unit of the GPU was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Utilization {
    /// The unit, such as `dram` or `tensor`.
    pub name: String,
    /// The unit's throughput, as a share of its peak.
    pub percent: f64,
}

/// How much of one thing a kernel did, and how fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    /// `DRAM`, or a precision such as `BF16 tensor`.
    pub name: String,
    /// How many bytes or operations there were.
    pub count: f64,
    /// That count, divided by the kernel's time.
    pub per_second: f64,
    /// The most that the GPU can do.
    pub peak_per_second: f64,
}

impl Rate {
    /// Returns the rate as a share of the peak.
    pub fn percent(&self) -> f64 {
        100.0 * self.per_second / self.peak_per_second
    }
}

/// One reason why a kernel is slower than it has to be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// A name for programs, such as `bank_conflicts`.
    pub kind: String,
    /// The cause in words.
    pub title: String,
    /// A sentence with the figures that show the cause.
    pub evidence: String,
    /// What to try.
    pub advice: String,
    /// The stall reason whose samples are on the cause's line, if that need not be the hottest line.
    pub stall_reason: Option<String>,
}

/// The PC samples of one kernel in one launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PcSamples {
    /// All of the kernel's samples, from the commonest reason. A very short launch can have none.
    pub stalls: Vec<Stall>,
    /// The lines with the most [weight](Stall::weight), from the hottest. A kernel that was built
    /// without line information has none.
    pub lines: Vec<HotLine>,
}

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HotLine {
    /// The file and the line.
    pub frame: Frame,
    /// The line's samples, from the commonest reason.
    pub stalls: Vec<Stall>,
}

/// The samples that found a warp doing one thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    /// NVIDIA's name for the reason, such as `long_scoreboard`.
    pub reason: String,
    /// What the warp does, such as `waits for memory`.
    pub meaning: String,
    /// How many samples there are.
    pub samples: u64,
}

impl Stall {
    /// Returns the samples of all of `stalls` together.
    pub fn total(stalls: &[Self]) -> u64 {
        let samples = stalls.iter().map(|stall| stall.samples);
        samples.fold(0, u64::saturating_add)
    }

    /// Returns whether these samples count against their line. A warp that is ready, and is not
    /// selected, waits because of other warps' instructions.
    pub fn has_weight(&self) -> bool {
        self.reason != "not_selected"
    }

    /// Returns the samples of those `stalls` that [have weight](Self::has_weight).
    pub fn weight(stalls: &[Self]) -> u64 {
        let own = stalls.iter().filter(|stall| stall.has_weight());
        own.map(|stall| stall.samples).fold(0, u64::saturating_add)
    }
}
