//! Lines up the clocks of ranks, by the rule that a collective ends on all its ranks together.
//!
//! Counting collectives would not do: ranks are traced from different moments, and records get lost.
//! So pairs of like collectives vote on the offset between two clocks. The pairs that are truly one
//! collective agree, and the others scatter.

use std::collections::VecDeque;

use cuprof_format::MICROSECOND;
use rustc_hash::FxHashMap;

use super::Interval;

/// So many of a rank's collectives vote. They are spread over its first `PROBED_RUNS`.
const PROBES: usize = 64;
const PROBED_RUNS: usize = 1024;
/// Each is paired with this many collectives on either side of where its partner is expected.
const NEIGHBOURS: usize = 128;
/// Votes agree if they are within one of these. The narrowest that gives enough votes decides.
const TOLERANCES: [u64; 4] = [20, 100, 500, 2500];
const MIN_VOTES: usize = 3;
/// A very regular loop gives almost as many votes to an offset that is wrong by a step. Of those
/// with this share of the most votes, the smallest wins.
const RIVAL_PERCENT: usize = 90;
/// A drifting offset follows the median of this many of the latest collectives.
const DRIFT_RUNS: usize = 21;

/// The collectives of the ranks that have been lined up.
#[derive(Debug, Default)]
pub struct Reference {
    /// For each signature, the runs of the first rank that had it, in the order of their ends.
    runs: FxHashMap<u64, Vec<Interval>>,
}

impl Reference {
    /// Takes in the signatures that no earlier rank had. `runs` are in the order of their ends.
    pub fn extend(&mut self, runs: &[Interval]) {
        let mut new = FxHashMap::<_, Vec<_>>::default();
        for run in runs {
            if !self.runs.contains_key(&run.signature) {
                new.entry(run.signature).or_default().push(*run);
            }
        }
        self.runs.extend(new);
    }

    /// Moves `runs` to the reference's clock, and returns what it added to the first of them. If too
    /// few collectives agree on an offset, it moves nothing.
    pub fn line_up(&self, runs: &mut [Interval]) -> Option<i64> {
        let offset = self.vote(runs)?;
        // Clocks drift, so the offset is followed in both directions from a run that it fits.
        let errors = runs.iter().map(|run| self.error(run, offset));
        let errors = (errors.enumerate()).filter_map(|(index, error)| Some((error?.abs(), index)));
        let (_, anchor) = errors.take(PROBED_RUNS).min()?;
        let (earlier, later) = runs.split_at_mut(anchor);
        self.follow(later.iter_mut(), offset);
        Some(self.follow(earlier.iter_mut().rev(), offset))
    }

    /// Moves each run by an offset that follows the drift. Returns the last offset.
    fn follow<'a>(&self, runs: impl Iterator<Item = &'a mut Interval>, mut offset: i64) -> i64 {
        let mut latest = VecDeque::from([offset; DRIFT_RUNS]);
        for run in runs {
            if let Some(error) = self.error(run, offset) {
                latest.pop_front();
                latest.push_back(offset + error);
                let mut sorted = Vec::from(latest.clone());
                offset = *sorted.select_nth_unstable(DRIFT_RUNS / 2).1;
            }
            run.shift(offset);
        }
        offset
    }

    /// Returns how much earlier than its partner the run ends under `offset`, if it then has one.
    fn error(&self, run: &Interval, offset: i64) -> Option<i64> {
        let mut run = *run;
        run.shift(offset);
        let partners = self.around(&run, run.end, 1).iter();
        let nearest = partners.min_by_key(|partner| partner.end.abs_diff(run.end))?;
        nearest.ends_with(&run).then(|| nearest.end - run.end)
    }

    /// Returns the runs that are like `run`, up to `count` on either side of `time`.
    fn around(&self, run: &Interval, time: i64, count: usize) -> &[Interval] {
        let runs = self.runs.get(&run.signature).map_or(&[][..], |runs| runs);
        let middle = runs.partition_point(|other| other.end < time);
        &runs[middle.saturating_sub(count)..runs.len().min(middle + count)]
    }

    fn vote(&self, runs: &[Interval]) -> Option<i64> {
        let shared = (runs.iter()).filter(|run| self.runs.contains_key(&run.signature));
        let shared: Vec<_> = shared.take(PROBED_RUNS).collect();
        let first = shared.first()?;
        // A partner is expected at the same time, or as long after the first collective.
        let expected_offsets = [0, self.runs[&first.signature][0].end - first.end];
        let probes = shared.iter().step_by(shared.len().div_ceil(PROBES));
        let min_votes = MIN_VOTES.max(probes.len() / 4);

        let mut votes = Vec::new();
        for (probe, run) in probes.enumerate() {
            for expected in expected_offsets {
                let partners = self.around(run, run.end.saturating_add(expected), NEIGHBOURS);
                votes.extend(
                    partners
                        .iter()
                        .map(|partner| (partner.end - run.end, probe)),
                );
            }
        }
        votes.sort_unstable();
        votes.dedup();
        let mut tolerances = TOLERANCES.into_iter();
        tolerances.find_map(|tolerance| winner(&votes, tolerance * MICROSECOND, min_votes))
    }
}

/// Returns the offset that the most probes agree on. Each vote is an offset and a probe, in order.
fn winner(votes: &[(i64, usize)], tolerance: u64, min_votes: usize) -> Option<i64> {
    let (mut votes_by_probe, mut probes, mut first) = ([0_usize; PROBES], 0, 0);
    // Each candidate is a count of probes, and the median of the votes that are within the tolerance.
    let mut candidates = Vec::new();
    for (last, &(offset, probe)) in votes.iter().enumerate() {
        probes += usize::from(votes_by_probe[probe] == 0);
        votes_by_probe[probe] += 1;
        while offset.abs_diff(votes[first].0) > tolerance {
            votes_by_probe[votes[first].1] -= 1;
            probes -= usize::from(votes_by_probe[votes[first].1] == 0);
            first += 1;
        }
        candidates.push((probes, votes[first.midpoint(last)].0));
    }
    let most = candidates.iter().map(|&(probes, _)| probes).max()?;
    candidates.retain(|&(probes, _)| probes >= min_votes && probes * 100 >= most * RIVAL_PERCENT);
    let &(_, smallest) = (candidates.iter()).min_by_key(|(_, offset)| offset.unsigned_abs())?;
    candidates.retain(|(_, offset)| offset.abs_diff(smallest) <= tolerance);
    candidates.into_iter().max().map(|(_, offset)| offset)
}
