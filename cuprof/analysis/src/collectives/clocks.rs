//! Lines up the clocks of ranks, by the rule that a collective ends on all its ranks together.
//!
//! Counting collectives would not do alone: ranks are traced from different moments, and records get
//! lost. So several offsets are tried, and each is judged by how closely the ends then agree.

use std::collections::VecDeque;

use cuprof_format::MICROSECOND;
use rustc_hash::FxHashMap;

use super::Interval;
use super::votes::{self, MAX_PROBES, Vote};

/// An offset is judged by this many of a rank's first collectives.
const JUDGED_RUNS: usize = 256;
/// A probe votes for this many collectives on either side of where its partner is expected.
const NEIGHBOURS: usize = 128;
/// An offset needs this many collectives with a partner, and a quarter of those that judge it.
const MIN_PARTNERS: usize = 3;
/// Two ends that differ by less than the first agree fully, and by more than the second not at all.
const AGREEMENT: (u64, u64) = (20 * MICROSECOND, 5000 * MICROSECOND);
/// In a regular loop, an offset that is wrong by whole collectives fits almost as well as the true
/// one. So an expected offset wins if it fits this well, as a share of the best fit.
const RIVAL_SHARE: f64 = 0.75;
/// Clocks that seem this close are more likely to agree than to be a whole collective apart.
const SYNCHRONIZED: u64 = 500 * MICROSECOND;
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

    /// Moves `runs` to the reference's clock, and returns what it added to the first of them. If no
    /// offset fits enough collectives, it moves nothing.
    pub fn line_up(&self, runs: &mut [Interval]) -> Option<i64> {
        let is_shared = |run: &Interval| self.runs.contains_key(&run.signature);
        let symmetric = runs.iter().filter(|run| run.is_symmetric && is_shared(run));
        let has_symmetric = symmetric.count() >= MIN_PARTNERS;
        let is_telling = |run: &Interval| is_shared(run) && (run.is_symmetric || !has_symmetric);
        let judges = runs.iter().copied().filter(is_telling).take(JUDGED_RUNS);
        let judges: Vec<_> = judges.collect();
        let offset = self.choose_offset(&judges)?;

        // Clocks drift, so the offset is followed in both directions from a run that it fits.
        let misfits = (judges.iter())
            .filter_map(|run| Some((self.partner_distance(run, offset)?.abs(), run.end)));
        let (_, anchor) = misfits.min()?;
        let (earlier, later) = runs.split_at_mut(runs.partition_point(|run| run.end < anchor));
        self.follow(later.iter_mut(), offset, is_telling);
        Some(self.follow(earlier.iter_mut().rev(), offset, is_telling))
    }

    fn choose_offset(&self, judges: &[Interval]) -> Option<i64> {
        let first = judges.first()?;
        // The clocks are expected to agree, or else the ranks to have the same first collective.
        let expected = [0, self.runs[&first.signature][0].end - first.end];
        let mut votes = Vec::new();
        let probes = judges.iter().step_by(judges.len().div_ceil(MAX_PROBES));
        for (probe, run) in probes.enumerate() {
            for offset in expected {
                for partner in self.around(run, run.end.saturating_add(offset), NEIGHBOURS) {
                    let offset = partner.end - run.end;
                    votes.push(Vote { offset, probe });
                }
            }
        }
        let mut centered = expected.map(|offset| self.centered(judges, offset));
        if centered[0].unsigned_abs() > SYNCHRONIZED {
            centered.reverse();
        }
        let candidates = centered.into_iter().chain(votes::popular_offsets(votes));
        let mut fits: Vec<_> = candidates
            .filter_map(|offset| Some((offset, self.fit(judges, offset)?)))
            .collect();
        fits.sort_by(|first, second| second.1.total_cmp(&first.1));
        let &(best, best_fit) = fits.first()?;
        let is_rival = |offset: &i64| {
            fits.iter()
                .any(|&(other, fit)| other == *offset && fit >= RIVAL_SHARE * best_fit)
        };
        Some(centered.into_iter().find(is_rival).unwrap_or(best))
    }

    /// Returns the offset near `offset` under which half of the runs end before their partners.
    fn centered(&self, judges: &[Interval], offset: i64) -> i64 {
        let distances = judges
            .iter()
            .filter_map(|run| self.partner_distance(run, offset));
        offset.saturating_add(median(distances.collect()).unwrap_or(0))
    }

    /// Returns how closely the ends agree under `offset`, unless too few runs have a partner.
    fn fit(&self, judges: &[Interval], offset: i64) -> Option<f64> {
        let (close, far) = AGREEMENT;
        let distances = judges
            .iter()
            .filter_map(|run| self.partner_distance(run, offset));
        let agreement =
            |distance: i64| (far as f64 / distance.unsigned_abs().clamp(close, far) as f64).ln();
        let agreements: Vec<_> = distances.map(agreement).collect();
        (agreements.len() >= MIN_PARTNERS.max(judges.len() / 4)).then(|| agreements.iter().sum())
    }

    /// Moves each run by an offset that follows the drift of the telling ones. Returns the last offset.
    fn follow<'a>(
        &self,
        runs: impl Iterator<Item = &'a mut Interval>,
        mut offset: i64,
        is_telling: impl Fn(&Interval) -> bool,
    ) -> i64 {
        let mut latest = VecDeque::from([offset; DRIFT_RUNS]);
        for run in runs {
            if let Some(distance) = self
                .partner_distance(run, offset)
                .filter(|_| is_telling(run))
            {
                latest.pop_front();
                latest.push_back(offset.saturating_add(distance));
                offset = median(latest.clone().into()).unwrap_or(offset);
            }
            run.shift(offset);
        }
        offset
    }

    /// Returns how much earlier than its partner the run ends under `offset`, if it then has one.
    fn partner_distance(&self, run: &Interval, offset: i64) -> Option<i64> {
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
}

fn median(mut numbers: Vec<i64>) -> Option<i64> {
    let middle = numbers.len().checked_sub(1)? / 2;
    Some(*numbers.select_nth_unstable(middle).1)
}
