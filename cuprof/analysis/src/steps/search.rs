//! Chooses the anchor of the main loop in a stretch of work.
//!
//! A signature that comes again after the same amount of work each time marks a loop. Loops nest: a
//! model's layers, the steps, and logging every hundred steps all repeat. The step is the smallest
//! round that has an optimizer, or else the smallest in which the host takes part, or else the largest.

use std::cmp::Reverse;
use std::mem;

use rustc_hash::FxHashMap;

use super::MIN_STEPS;
use super::tick::{Signature, Tick};
use crate::sums::add;

/// A larger round counts only if this many signatures are its own. Logging adds fewer.
const MIN_OWN_SIGNATURES: usize = 3;
/// With more signatures than this, the later ones are not considered.
const MAX_SIGNATURES: usize = 50_000;

/// The rounds of one length that a signature marks.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub anchor: Signature,
    /// How many pieces of work a round has.
    pub length: usize,
    /// The indexes of the tick that starts the first round, and of the one that follows the last.
    pub first: usize,
    last: usize,
    /// How often the anchor had run before the first round, and before the last.
    first_run: usize,
    last_run: usize,
    rounds: usize,
    busy: u64,
    rounds_that_train: usize,
    rounds_that_meet_host: usize,
    anchor_computes: bool,
}

impl Pattern {
    pub fn trains(&self) -> bool {
        self.rounds_that_train * 5 >= self.rounds * 4
    }

    fn meets_host(&self) -> bool {
        self.rounds_that_meet_host * 5 >= self.rounds * 4
    }

    pub fn looks_like_step(&self) -> bool {
        self.trains() || self.meets_host()
    }

    /// Returns whether most of the anchor's rounds have this length. A kernel that runs in each layer
    /// also has one long round in each step, which is only a part of that step.
    fn is_regular(&self) -> bool {
        self.rounds >= MIN_STEPS && self.rounds * 3 >= (self.last_run + 1 - self.first_run) * 2
    }

    fn has_length(&self, length: usize) -> bool {
        self.length.abs_diff(length) <= self.length / 10
    }

    fn merge(&mut self, later: &Self) {
        (self.last, self.last_run) = (later.last, later.last_run);
        self.rounds += later.rounds;
        add(&mut self.busy, later.busy);
        self.rounds_that_train += later.rounds_that_train;
        self.rounds_that_meet_host += later.rounds_that_meet_host;
        // A first round often has extra work, so the length follows the latest.
        self.length = later.length;
    }
}

/// Returns a loop's busy time as it counts against another's. Training counts for more than evaluation.
pub fn weight(busy: u64, trains: bool) -> u64 {
    busy.saturating_mul(if trains { 4 } else { 1 })
}

/// Running totals over the ticks, whose differences describe a round.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    ticks: usize,
    busy: u64,
    computing: usize,
    optimizing: usize,
    meeting_host: usize,
    autotuning: usize,
}

impl Counts {
    fn add(&mut self, tick: &Tick) {
        self.ticks += 1;
        add(&mut self.busy, tick.busy);
        self.computing += usize::from(tick.computes && !tick.is_optimizer);
        self.optimizing += usize::from(tick.is_optimizer);
        self.meeting_host += usize::from(tick.meets_host);
        self.autotuning += usize::from(tick.is_autotuning);
    }

    /// Returns the round from `start` until now, unless that cannot be a step.
    fn round_since(&self, start: &Self, anchor: Signature, tick: &Tick) -> Option<Pattern> {
        let length = self.ticks - start.ticks;
        let may_be_step =
            length > 1 && self.computing > start.computing && self.autotuning == start.autotuning;
        may_be_step.then(|| Pattern {
            anchor,
            length,
            first: start.ticks,
            last: self.ticks,
            first_run: 0,
            last_run: 0,
            rounds: 1,
            busy: self.busy - start.busy,
            rounds_that_train: (self.optimizing > start.optimizing).into(),
            rounds_that_meet_host: (self.meeting_host > start.meeting_host).into(),
            anchor_computes: tick.computes,
        })
    }
}

/// What is known of one signature. It keeps the pattern of its latest round, and the best other one.
#[derive(Debug)]
struct History {
    latest: Counts,
    runs: usize,
    current: Option<Pattern>,
    other: Option<Pattern>,
}

impl History {
    fn add(&mut self, mut round: Pattern) {
        (round.first_run, round.last_run) = (self.runs, self.runs);
        let fits = |pattern: &Option<Pattern>| {
            pattern.is_some_and(|pattern| pattern.has_length(round.length))
        };
        if !fits(&self.current) && fits(&self.other) {
            mem::swap(&mut self.current, &mut self.other);
        }
        match &mut self.current {
            Some(current) if current.has_length(round.length) => current.merge(&round),
            _ => (self.other, self.current) = (self.best(), Some(round)),
        }
    }

    /// A long stretch that happens to lie between two runs of the signature is no match for a loop.
    fn best(&self) -> Option<Pattern> {
        let patterns = self.other.into_iter().chain(self.current);
        patterns.max_by_key(|pattern| (pattern.is_regular(), pattern.busy))
    }
}

fn patterns(ticks: &[Tick]) -> Vec<Pattern> {
    let (mut histories, mut counts) = (FxHashMap::<_, History>::default(), Counts::default());
    for tick in ticks {
        for signature in tick.signatures() {
            if let Some(history) = histories.get_mut(&signature) {
                let start = mem::replace(&mut history.latest, counts);
                if let Some(round) = counts.round_since(&start, signature, tick) {
                    history.add(round);
                }
                history.runs += 1;
            } else if histories.len() < MAX_SIGNATURES {
                let history = History {
                    latest: counts,
                    runs: 0,
                    current: None,
                    other: None,
                };
                histories.insert(signature, history);
            }
        }
        counts.add(tick);
    }
    let patterns = histories.values().filter_map(History::best);
    let mut patterns: Vec<_> = patterns.filter(Pattern::is_regular).collect();
    patterns.sort_unstable_by_key(|pattern| (pattern.length, pattern.anchor));
    patterns
}

pub fn main_loop(ticks: &[Tick]) -> Option<Pattern> {
    let mut patterns = patterns(ticks);
    let heaviest = *patterns
        .iter()
        .max_by_key(|pattern| weight(pattern.busy, pattern.trains()))?;
    patterns.retain(|pattern| {
        let overlaps = pattern.first < heaviest.last && heaviest.first < pattern.last;
        overlaps && pattern.busy >= heaviest.busy / 2
    });

    // Each level has the patterns of one length, and the levels go from the smallest round up.
    let mut levels = Vec::new();
    for level in patterns.chunk_by(|shorter, longer| shorter.has_length(longer.length)) {
        if levels.is_empty() || own_signatures(level) >= MIN_OWN_SIGNATURES {
            levels.extend(first_of_round(level));
        }
    }
    let smallest = |test: fn(&Pattern) -> bool| levels.iter().find(|pattern| test(pattern));
    let chosen = smallest(Pattern::trains).or(smallest(Pattern::meets_host));
    chosen.or(levels.last()).copied()
}

fn own_signatures(level: &[Pattern]) -> usize {
    let computing = || level.iter().filter(|pattern| pattern.anchor_computes);
    let alone = computing()
        .filter(|pattern| matches!(pattern.anchor, Signature::Alone(_)))
        .count();
    alone.max(computing().count() - alone)
}

/// Returns the pattern whose anchor starts the round. A loop ends with a whole round, so that is the
/// anchor whose last run comes first.
fn first_of_round(level: &[Pattern]) -> Option<Pattern> {
    let best = level
        .iter()
        .max_by_key(|pattern| (pattern.busy, Reverse(pattern.anchor)))?;
    let end = level.iter().map(|pattern| pattern.last).max()?;
    let peers = level.iter().filter(|pattern| {
        let is_as_regular = pattern.rounds + 1 + best.rounds / 20 >= best.rounds;
        let is_in_last_round = pattern.last + best.length > end;
        is_as_regular
            && is_in_last_round
            && pattern.length.abs_diff(best.length) <= best.length / 50
    });
    let first = peers.min_by_key(|pattern| (pattern.last, pattern.anchor));
    Some(*first.unwrap_or(best))
}
