//! The rows of `--explain`.

use cuprof_format::{Diagnosis, Stall};
use serde::Serialize;

use super::{Occupancy, Source};

/// Why one kernel takes its time.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub name: String,
    pub label: String,
    pub variant: Option<String>,
    pub symbol: String,
    /// The kernel's launches and their time, in the steady steps if there are any.
    pub count: u64,
    pub total_ns: u64,
    pub percent: f64,
    /// The line that made the measured launch. The fields below are of that launch too.
    pub launched_at: Source,
    /// Whether the launch is part of the backward pass of that line.
    pub backward: bool,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers: u32,
    pub shared_bytes: u32,
    pub occupancy: Option<Occupancy>,
    /// A kernel that ran only in graphs has no counters, and so no diagnosis.
    pub diagnosis: Option<Diagnosis>,
    /// All of the kernel's PC samples, or `None` if no launch was sampled.
    pub stalls: Option<Vec<Stall>>,
    /// The line of the first cause comes first. The others are in the order of their shares.
    pub hot_lines: Vec<HotLine>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HotLine {
    #[serde(flatten)]
    pub source: Source,
    /// The line's share of the kernel's [weight](Stall::weight).
    pub percent: f64,
    pub stalls: Vec<Stall>,
}

/// One of the heaviest kernels, which has no explanation.
#[derive(Clone, Debug, Serialize)]
pub struct Unexplained {
    pub name: String,
    pub symbol: String,
    pub percent: f64,
    pub reason: Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Collective,
    SeveralRanks,
    /// Measuring gave up, and a warning says why.
    CutShort,
    /// The run ended before the kernel's turn came.
    NotReached,
}

impl Explanation {
    /// Returns the diagnosis in a few words.
    pub fn summary(&self) -> String {
        let Some(diagnosis) = &self.diagnosis else {
            return "Sampled in a graph".into();
        };
        match (diagnosis.causes.first(), &diagnosis.saturated_unit) {
            (Some(first), _) => first.title.clone(),
            (None, Some(_)) => "Fine".into(),
            (None, None) => "No known cause".into(),
        }
    }
}
