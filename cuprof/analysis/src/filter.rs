//! Which part of the recordings the user has asked for.

use serde::Serialize;

use crate::intervals::IntervalSet;
use crate::steps::{Step, StepRange};

/// The values of `--from`, `--to`, `--range` and `--steps`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    #[serde(rename = "from_ns")]
    pub from: Option<u64>,
    #[serde(rename = "to_ns")]
    pub to: Option<u64>,
    pub range: Option<String>,
    pub steps: Option<StepRange>,
}

impl Filter {
    pub fn keeps_all(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none() && self.steps.is_none()
    }

    pub(crate) fn times(&self) -> IntervalSet {
        IntervalSet::of(vec![(self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX))])
    }

    /// Returns the steps that figures for each step are about, with their numbers, from the number
    /// `first` on. With `--range` there are none, since the user has said what a step is.
    pub(crate) fn chosen_steps<'a>(
        &'a self,
        steps: &'a [Step],
        first: usize,
    ) -> impl Iterator<Item = (usize, &'a Step)> {
        let numbered = steps.iter().enumerate().skip(first);
        numbered.filter(|&(number, step)| self.chooses(number, step))
    }

    /// Returns whether the step with this number is one of [`Self::chosen_steps`].
    pub(crate) fn chooses(&self, number: usize, step: &Step) -> bool {
        let is_wanted = match self.steps.unwrap_or(StepRange::Steady) {
            StepRange::Steady => step.is_steady,
            StepRange::Numbers(first, end) => (first..end.unwrap_or(usize::MAX)).contains(&number),
        };
        let is_in_time =
            self.from.unwrap_or(0) <= step.start && step.end <= self.to.unwrap_or(u64::MAX);
        is_wanted && is_in_time && self.range.is_none()
    }
}
