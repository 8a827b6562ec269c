//! What a range profiler measured.

use serde::{Deserialize, Serialize};

use crate::metrics::{Plan, Readings, SavedValues};
use crate::{Error, Result};

/// The ranges that were measured.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SavedProfile", try_from = "SavedProfile")]
pub struct Profile {
    plan: Plan,
    ranges: Vec<Range>,
    dropped: usize,
}

impl Profile {
    pub(super) fn new(plan: Plan, ranges: Vec<Range>, dropped: usize) -> Self {
        Self {
            plan,
            ranges,
            dropped,
        }
    }

    pub(super) fn unless_empty(self) -> Result<Self> {
        if self.ranges.is_empty() {
            Err(Error::NoRanges)
        } else {
            Ok(self)
        }
    }

    /// Returns what was measured, and in how many passes.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Returns the ranges. Kernels are in the order of their launches. Named ranges are in the
    /// order in which they were first opened, each followed by those inside it.
    pub fn ranges(&self) -> &[Range] {
        &self.ranges
    }

    /// Returns how many later ranges are missing, for lack of
    /// [room](super::RangeProfilerBuilder::max_ranges).
    pub fn dropped_ranges(&self) -> usize {
        self.dropped
    }
}

/// One kernel, or one named range.
#[derive(Clone, Debug)]
pub struct Range {
    name: String,
    level: usize,
    readings: Readings,
}

impl Range {
    pub(super) fn new(name: String, level: usize, readings: Readings) -> Self {
        Self {
            name,
            level,
            readings,
        }
    }

    /// Returns the name that you gave the range. A kernel has only its place in the profile,
    /// counted from 0: its own name is known to a [launch's
    /// callback](crate::callback::LaunchArguments::name).
    #[doc(alias = "cuptiProfilerHostGetRangeName")]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns how many ranges the range is inside.
    pub fn level(&self) -> usize {
        self.level
    }

    /// Returns the range's values. A named range's include those of the ranges inside it.
    pub fn readings(&self) -> &Readings {
        &self.readings
    }
}

/// A profile in a capture, which has the plan once for all ranges.
#[derive(Serialize, Deserialize)]
struct SavedProfile {
    plan: Plan,
    dropped_ranges: usize,
    ranges: Vec<SavedRange>,
}

#[derive(Serialize, Deserialize)]
struct SavedRange {
    name: String,
    /// CUPTI's own count of levels has 16 bits.
    level: u16,
    values: SavedValues,
}

impl From<Profile> for SavedProfile {
    fn from(profile: Profile) -> Self {
        let ranges = profile.ranges.into_iter().map(|range| SavedRange {
            name: range.name,
            level: range.level as u16,
            values: range.readings.saved_values(),
        });
        Self {
            plan: profile.plan,
            dropped_ranges: profile.dropped,
            ranges: ranges.collect(),
        }
    }
}

impl TryFrom<SavedProfile> for Profile {
    type Error = String;

    fn try_from(saved: SavedProfile) -> Result<Self, String> {
        let mut ranges = Vec::new();
        for range in saved.ranges {
            let readings = Readings::from_saved(&saved.plan, range.values)?;
            ranges.push(Range::new(range.name, range.level.into(), readings));
        }
        Ok(Self::new(saved.plan, ranges, saved.dropped_ranges))
    }
}
