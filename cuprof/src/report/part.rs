//! The part of a recording that a report is about.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::ranges::{self, OpenRanges};
use crate::format::{Event, Label, Process};

/// Of the ranges that `--range` names, in one process.
const MAX_RANGES: usize = 2_000_000;

/// What the user asked for.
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
        for event in events {
            let closed = open.follow(&event, |label| is_wanted(label).then_some(0));
            found.extend(closed.iter().map(|range| (range.start, range.end)));
            ensure!(
                found.len() <= MAX_RANGES,
                "over {MAX_RANGES} ranges are called {wanted:?}. Choose an outer one"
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

/// Stretches of time, in order and apart. Each has its start, and not its end.
#[derive(Debug)]
pub struct Stretches {
    bounds: Vec<(u64, u64)>,
    /// How long all those before each are.
    earlier: Vec<u64>,
}

impl Stretches {
    pub fn of(mut bounds: Vec<(u64, u64)>) -> Self {
        bounds.retain(|(start, end)| start < end);
        bounds.sort_unstable();
        bounds.dedup_by(|next, kept| {
            let overlaps = next.0 < kept.1;
            if overlaps {
                kept.1 = kept.1.max(next.1);
            }
            overlaps
        });
        let earlier = bounds.iter().scan(0, |total, (start, end)| {
            Some(std::mem::replace(total, *total + (end - start)))
        });
        Self {
            earlier: earlier.collect(),
            bounds,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    /// The index of the one that has `time`.
    pub fn find(&self, time: u64) -> Option<usize> {
        let index = self.bounds.partition_point(|&(_, end)| end <= time);
        self.bounds
            .get(index)
            .filter(|&&(start, _)| start <= time)
            .map(|_| index)
    }

    /// What they have of the time from `start` to `end`.
    pub fn pieces(&self, start: u64, end: u64) -> impl Iterator<Item = (u64, u64)> {
        let first = self.bounds.partition_point(|bounds| bounds.1 <= start);
        let touched = self.bounds[first..]
            .iter()
            .take_while(move |bounds| bounds.0 < end);
        touched
            .map(move |bounds| (bounds.0.max(start), bounds.1.min(end)))
            .filter(|(start, end)| start < end)
    }

    /// How long those pieces are together.
    pub fn overlap(&self, start: u64, end: u64) -> u64 {
        let before = |time: u64| match self.bounds.partition_point(|bounds| bounds.0 < time) {
            0 => 0,
            count => {
                let (start, end) = self.bounds[count - 1];
                self.earlier[count - 1] + (end.min(time) - start)
            }
        };
        before(end).saturating_sub(before(start))
    }

    pub fn and(&self, other: &Self) -> Self {
        let pieces = self
            .bounds
            .iter()
            .flat_map(|&(start, end)| other.pieces(start, end));
        Self::of(pieces.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_agree_with_counting_each_moment() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut pair = || (random.u64(..40), random.u64(..40));
            let (first, second, (start, end)) =
                ([pair(), pair(), pair()], [pair(), pair()], pair());
            let has = |all: &[(u64, u64)], time| all.iter().any(|it| (it.0..it.1).contains(&time));
            let both = Stretches::of(first.into()).and(&Stretches::of(second.into()));

            let expected =
                Vec::from_iter((start..end).filter(|&it| has(&first, it) && has(&second, it)));
            assert!(
                (start..end)
                    .filter(|&it| both.find(it).is_some())
                    .eq(expected.clone())
            );
            assert!(
                both.pieces(start, end)
                    .flat_map(|it| it.0..it.1)
                    .eq(expected.clone())
            );
            assert_eq!(both.overlap(start, end), expected.len() as u64);
        }
    }
}
