//! Sets of time intervals.

/// Sorted intervals of time that do not overlap. Each includes its start, and not its end.
#[derive(Clone, Debug, Default)]
pub struct IntervalSet {
    bounds: Vec<(u64, u64)>,
    /// For each interval, the total length of the intervals before it.
    length_before: Vec<u64>,
}

impl IntervalSet {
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
        let length_before = bounds.iter().scan(0, |total, (start, end)| {
            Some(std::mem::replace(total, *total + (end - start)))
        });
        Self {
            length_before: length_before.collect(),
            bounds,
        }
    }

    /// Adds an interval after all the others. One that touches the last becomes a part of it.
    pub fn push(&mut self, start: u64, end: u64) {
        match self.bounds.last_mut() {
            Some(last) if start <= last.1 => last.1 = last.1.max(end),
            _ if start >= end => {}
            _ => {
                self.length_before.push(self.overlap(0, start));
                self.bounds.push((start, end));
            }
        }
    }

    pub fn bounds(&self) -> &[(u64, u64)] {
        &self.bounds
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    /// Returns the index of the interval that contains `time`.
    pub fn find(&self, time: u64) -> Option<usize> {
        let index = self.bounds.partition_point(|&(_, end)| end <= time);
        self.bounds
            .get(index)
            .filter(|&&(start, _)| start <= time)
            .map(|_| index)
    }

    /// Returns the intervals, clipped to the time from `start` to `end`.
    pub fn pieces(&self, start: u64, end: u64) -> impl Iterator<Item = (u64, u64)> {
        let first = self.bounds.partition_point(|bounds| bounds.1 <= start);
        let touched = self.bounds[first..]
            .iter()
            .take_while(move |bounds| bounds.0 < end);
        touched
            .map(move |bounds| (bounds.0.max(start), bounds.1.min(end)))
            .filter(|(start, end)| start < end)
    }

    /// Returns how much of the time from `start` to `end` is in the set.
    pub fn overlap(&self, start: u64, end: u64) -> u64 {
        let before = |time: u64| match self.bounds.partition_point(|bounds| bounds.0 < time) {
            0 => 0,
            count => {
                let (start, end) = self.bounds[count - 1];
                self.length_before[count - 1] + (end.min(time) - start)
            }
        };
        before(end).saturating_sub(before(start))
    }

    /// Returns the intersection of two sets.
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
    fn an_interval_set_agrees_with_counting_each_moment() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut pair = || (random.u64(..40), random.u64(..40));
            let (first, second, (start, end)) =
                ([pair(), pair(), pair()], [pair(), pair()], pair());
            let has = |all: &[(u64, u64)], time| {
                all.iter().any(|&(start, end)| (start..end).contains(&time))
            };
            let both = IntervalSet::of(first.into()).and(&IntervalSet::of(second.into()));

            let expected: Vec<_> = (start..end)
                .filter(|&time| has(&first, time) && has(&second, time))
                .collect();
            assert!(
                (start..end)
                    .filter(|&time| both.find(time).is_some())
                    .eq(expected.clone())
            );
            assert!(
                both.pieces(start, end)
                    .flat_map(|(start, end)| start..end)
                    .eq(expected.clone())
            );
            assert_eq!(both.overlap(start, end), expected.len() as u64);
        }
    }
}
