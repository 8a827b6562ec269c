//! What a warp was doing when it was sampled.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What a warp was waiting for, or that it was running. A reason prints as its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[doc(alias = "cuptiPCSamplingGetStallReasons")]
#[doc(alias = "cuptiPCSamplingGetNumStallReasons")]
pub struct StallReason(String);

impl StallReason {
    /// Reads an entry of CUPTI's list. Returns `None` for the entries of CUPTI's list that would
    /// count a sample again: the totals, and each reason's part from cycles in which no warp ran.
    pub(super) fn from_metric(name: &str) -> Option<Self> {
        let name = name.strip_prefix("smsp__pcsamp_warps_issue_stalled_")?;
        (!name.ends_with("_not_issued")).then(|| Self(name.to_owned()))
    }

    /// Returns NVIDIA's name for the reason, such as `long_scoreboard`.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// Returns the reason in plain words, such as `waits for memory`. Returns the name for a reason
    /// that is newer than this crate.
    pub fn meaning(&self) -> &str {
        match self.name() {
            "barrier" => "waits for the rest of its block",
            "branch_resolving" => "waits for a branch",
            "dispatch_stall" => "is held back by the dispatcher",
            "drain" => "waits for its stores before it exits",
            "gmma" => "waits for the tensor cores",
            "imc_miss" => "waits for a constant",
            "lg_throttle" => "queues for the load and store unit",
            "long_scoreboard" => "waits for memory",
            "math_pipe_throttle" => "queues for an arithmetic unit",
            "membar" => "waits at a memory fence",
            "mio_throttle" => "queues for shared memory or special functions",
            "misc" => "waits for something else",
            "no_instructions" => "waits for its next instruction",
            "not_selected" => "is ready, but another warp runs",
            "selected" => "runs",
            "short_scoreboard" => "waits for shared memory or a special function",
            "sleeping" => "sleeps",
            "tex_throttle" => "queues for the texture unit",
            "wait" => "waits for the instruction before",
            "warpgroup_arrive" => "waits for its warp group",
            other => other,
        }
    }
}

impl fmt::Display for StallReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How many samples there are for each reason. `+=` adds up those of several
/// instructions, to get a line's or a function's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stalls(BTreeMap<StallReason, u64>);

impl Stalls {
    pub(super) fn add(&mut self, reason: &StallReason, samples: u64) {
        if samples > 0 {
            let count = self.0.entry(reason.clone()).or_default();
            *count = count.saturating_add(samples);
        }
    }

    /// Takes out the samples that have the reason with this name.
    pub(super) fn split_off(&mut self, name: &str) -> Self {
        Self(
            self.0
                .remove_entry(&StallReason(name.into()))
                .into_iter()
                .collect(),
        )
    }

    /// Returns the samples of all reasons together.
    pub fn total(&self) -> u64 {
        self.0.values().copied().fold(0, u64::saturating_add)
    }

    /// Returns the samples that count against this code, which are all but those of `not_selected`.
    ///
    /// Such a warp is ready, and waits only because other warps' instructions keep the scheduler busy.
    /// New warps get their turn last, so in a busy kernel half of all samples can be at the first line.
    pub fn weight(&self) -> u64 {
        let waiting_for_turn = self.0.get(&StallReason("not_selected".into()));
        self.total() - waiting_for_turn.unwrap_or(&0)
    }

    /// Returns each reason that has samples, the commonest first.
    pub fn by_reason(&self) -> Vec<(&StallReason, u64)> {
        let mut reasons: Vec<_> = self
            .0
            .iter()
            .map(|(reason, &samples)| (reason, samples))
            .collect();
        reasons.sort_by_key(|&(_, samples)| Reverse(samples));
        reasons
    }
}

impl AddAssign<&Stalls> for Stalls {
    fn add_assign(&mut self, other: &Stalls) {
        other
            .0
            .iter()
            .for_each(|(reason, &samples)| self.add(reason, samples));
    }
}
