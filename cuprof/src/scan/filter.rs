//! The flags that choose a part of a recording.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Stretches;
use super::ranges::{self, OpenRanges};
use crate::clock;
use crate::format::{Event, Label, Process};

/// Of the ranges that `--range` names, in one process.
const MAX_RANGES: usize = 2_000_000;

#[derive(clap::Args, Clone, Debug, Default, Serialize)]
pub struct Filter {
    /// Leave out what started earlier than this after the command: 10, 1.5s, 200ms, 2min
    #[arg(long, value_name = "TIME", value_parser = clock::parse)]
    #[serde(rename = "from_ns")]
    pub from: Option<u64>,
    /// Leave out what started at this time or later
    #[arg(long, value_name = "TIME", value_parser = clock::parse)]
    #[serde(rename = "to_ns")]
    pub to: Option<u64>,
    /// Keep only what was called or launched during NVTX ranges of this name
    #[arg(long, value_name = "NVTX_NAME")]
    pub range: Option<String>,
}

impl Filter {
    pub fn keeps_all(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none()
    }

    /// When the process was in a range of the wanted name, on any thread. PyTorch launches a
    /// backward pass from a thread of its own. Without `--range`, it reads no event.
    pub fn ranges_in(
        &self,
        process: &Process,
        events: impl Iterator<Item = Event>,
    ) -> Result<Stretches> {
        let Some(wanted) = &self.range else {
            return Ok(Stretches::of(vec![(0, u64::MAX)]));
        };
        let is_wanted = |label: &Label| label.text == *wanted || ranges::name_of(label) == *wanted;
        let (mut open, mut found) = (OpenRanges::new(process), Vec::new());
        let times = self.times();
        for event in events {
            let closed = open.follow(&event, |label| is_wanted(label).then_some(()));
            for range in closed {
                // One outside --from and --to is kept only to show that the name exists.
                let is_first = found.is_empty() && range.start < range.end;
                if is_first || times.overlap(range.start, range.end) > 0 {
                    found.push((range.start, range.end));
                }
            }
            ensure!(
                found.len() <= MAX_RANGES,
                "over {MAX_RANGES} ranges are called {wanted:?}. Choose an outer one, or add --from and --to"
            );
        }
        found.extend(
            open.close_all()
                .iter()
                .map(|range| (range.start, range.end)),
        );
        Ok(Stretches::of(found))
    }

    pub fn times(&self) -> Stretches {
        Stretches::of(vec![(self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX))])
    }
}
