//! The report's rows about communication between ranks.

use serde::Serialize;

/// The runs of one operation at one size, on all ranks.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Collective {
    /// The operation, such as `all_reduce`, or else the kernel's name.
    pub operation: String,
    /// The name of the group of ranks that take part.
    pub group: Option<String>,
    /// The size of a rank's input.
    pub bytes: Option<u64>,
    pub count: u64,
    pub total_ns: u64,
    /// How many of the runs were found on another rank too. The two times below are of those.
    pub matched: u64,
    /// The time until the last of the report's ranks had started the collective.
    pub wait_ns: Option<u64>,
    /// The time after that.
    pub transfer_ns: Option<u64>,
}

/// The rank that held the others up most in one step.
#[derive(Clone, Debug, Serialize)]
pub struct LateRank {
    /// Which of its rank's traces or processes the step is in, counted from 0 in the order of time.
    pub trace: usize,
    /// This is `None` for the collectives that are in no step.
    pub step: Option<usize>,
    /// This is `None` if all ranks were on time.
    pub rank: Option<u32>,
    /// How long after the first rank this one started the step's collectives, added up.
    pub late_ns: u64,
    /// How many of the step's collectives this rank started last.
    pub last_in: u64,
    /// How many of the step's collectives were found on several ranks.
    pub collectives: u64,
}
