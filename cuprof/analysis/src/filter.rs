//! Which part of the recordings the user has asked for.

use serde::Serialize;

use crate::intervals::IntervalSet;

/// The values of `--from`, `--to` and `--range`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    #[serde(rename = "from_ns")]
    pub from: Option<u64>,
    #[serde(rename = "to_ns")]
    pub to: Option<u64>,
    pub range: Option<String>,
}

impl Filter {
    pub fn keeps_all(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none()
    }

    pub(crate) fn times(&self) -> IntervalSet {
        IntervalSet::of(vec![(self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX))])
    }
}
