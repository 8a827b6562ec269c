//! Cuts work into steps at a loop's anchor, and tells the steady steps from the others.

use super::search::{self, Pattern};
use super::tick::Tick;
use super::{MAX_STEPS, Step};
use crate::sums::{add, sum};

/// A step that takes this many times as long as the others has a pause, unless such steps recur.
const PAUSE_FACTOR: u64 = 5;
const MIN_RECURRENCES: usize = 3;
/// The warm-up is over once the steps from there on have the mean of the second half, within this share.
const SETTLED_PERCENT: u64 = 4;
/// The warm-up has at most a quarter of the steps. In a short run it can have this many, up to half.
const MIN_WARM_UP_LIMIT: usize = 5;

#[derive(Clone, Debug)]
pub struct Tracker {
    pub pattern: Pattern,
    steps: Vec<Step>,
    open: Option<OpenStep>,
    /// The usual step so far had this many ticks.
    usual_length: usize,
    longest_steady: u64,
    /// The busy time of the steps that have the usual work, and that of all work since the first step.
    busy_in_steps: u64,
    busy_since_start: u64,
}

#[derive(Clone, Copy, Debug)]
struct OpenStep {
    start: u64,
    ticks: usize,
    busy: u64,
    is_measured: bool,
    /// The step as it was when it had the usual length. No anchor ends the loop's last step.
    if_last: Option<Step>,
}

impl Tracker {
    /// Starts with the steps in `ticks`, where the pattern was found.
    pub fn new(pattern: Pattern, ticks: &[Tick]) -> Self {
        let mut tracker = Self {
            pattern,
            steps: Vec::new(),
            open: None,
            usual_length: pattern.length,
            longest_steady: u64::MAX,
            busy_in_steps: 0,
            busy_since_start: 0,
        };
        for tick in &ticks[start_of_loop(&pattern, ticks)..] {
            tracker.add(tick);
        }
        tracker.longest_steady = leave_out_pauses(&mut tracker.steps);
        leave_out_warm_up(&mut tracker.steps);
        tracker
    }

    /// If the tick ends a step that has the usual work, this method returns how many ticks that had.
    #[inline]
    pub fn add(&mut self, tick: &Tick) -> Option<usize> {
        let mut explained = None;
        if tick.signatures().contains(&self.pattern.anchor) {
            explained = self.close_step(tick.boundary);
            self.open = Some(OpenStep {
                start: tick.boundary,
                ticks: 0,
                busy: 0,
                is_measured: false,
                if_last: None,
            });
        }
        add(&mut self.busy_since_start, tick.busy);
        if let Some(open) = &mut self.open {
            if open.ticks == self.usual_length {
                open.if_last = Some(open.until(tick.boundary, self.longest_steady));
            }
            open.ticks += 1;
            open.is_measured |= tick.is_measured;
            add(&mut open.busy, tick.busy);
        }
        explained
    }

    fn close_step(&mut self, end: u64) -> Option<usize> {
        let open = self.open.take()?;
        let length = self.pattern.length;
        let is_usual = open.ticks.abs_diff(length) <= length / 4 + 4 && open.ticks > length / 2;
        let mut step = open.until(end, self.longest_steady);
        step.is_steady &= is_usual;
        if self.steps.len() < MAX_STEPS {
            self.steps.push(step);
        }
        if is_usual {
            self.usual_length = open.ticks;
            add(&mut self.busy_in_steps, open.busy);
        }
        is_usual.then_some(open.ticks)
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn weight(&self) -> u64 {
        search::weight(self.busy_in_steps, self.pattern.trains())
    }

    /// Returns the steps, or none if they are a minor part of the process's work. That work ended at
    /// `end`, and kept the GPUs busy for `busy`.
    pub fn finish(mut self, end: u64, busy: u64) -> Vec<Step> {
        if self.busy_in_steps < (busy / 10).max(self.busy_since_start / 4) {
            return Vec::new();
        }
        if let Some(open) = self.open.filter(|_| self.steps.len() < MAX_STEPS) {
            let is_whole = open.ticks == self.usual_length;
            (self.steps).extend(
                open.if_last
                    .or(is_whole.then(|| open.until(end, self.longest_steady))),
            );
        }
        let last_steady = self.steps.iter().rposition(|step| step.is_steady);
        self.steps
            .truncate(last_steady.map_or(0, |index| index + 1));
        self.steps
    }
}

impl OpenStep {
    fn until(&self, end: u64, longest_steady: u64) -> Step {
        let duration = end.saturating_sub(self.start);
        Step {
            start: self.start,
            end: self.start + duration,
            busy: self.busy.min(duration),
            is_steady: (1..=longest_steady).contains(&duration) && !self.is_measured,
            selected_from: self.start,
        }
    }
}

/// Returns the index of the tick that starts step 0. The first steps can have more work than the
/// pattern, since they also set things up.
fn start_of_loop(pattern: &Pattern, ticks: &[Tick]) -> usize {
    let mut start = pattern.first;
    loop {
        let earliest = start.saturating_sub(4 * pattern.length);
        let is_anchor = |tick: &Tick| tick.signatures().contains(&pattern.anchor);
        match ticks[earliest..start].iter().rposition(is_anchor) {
            Some(index) if start - (earliest + index) > pattern.length / 2 => {
                start = earliest + index
            }
            _ => return start,
        }
    }
}

fn steady_durations(steps: &[Step]) -> Vec<u64> {
    let steady = steps.iter().filter(|step| step.is_steady);
    steady.map(|step| step.end - step.start).collect()
}

fn mean(durations: &[u64]) -> u64 {
    sum(durations.iter().copied()) / durations.len().max(1) as u64
}

/// Judges each step by the second half of them, and returns the longest that a steady step can be. A
/// slow step that recurs, as when a data loader's workers deliver in bursts, is part of the steady state.
pub fn leave_out_pauses(steps: &mut [Step]) -> u64 {
    let mut durations = steady_durations(steps);
    let mut durations = durations.split_off(durations.len() / 2);
    durations.sort_unstable();
    let rare = durations.len().saturating_sub(MIN_RECURRENCES - 1).max(1);
    let is_pause = |index: usize| {
        let shorter = &durations[..index];
        durations[index] / PAUSE_FACTOR > mean(shorter) && durations[index] / 2 > shorter[index - 1]
    };
    let usual = (rare..durations.len()).find(|&index| is_pause(index));
    let longest = durations[..usual.unwrap_or(durations.len())].last();
    let limit = longest.map_or(0, |longest| longest.saturating_mul(PAUSE_FACTOR));
    for step in steps {
        step.is_steady &= step.end - step.start <= limit;
    }
    limit
}

/// Early steps can be slow, and they can be fast while they use up batches that were loaded meanwhile.
/// If no early step is the first of a settled run, the machine's speed drifts, and all steps count.
pub fn leave_out_warm_up(steps: &mut [Step]) {
    let most = (steps.len() / 4).max(MIN_WARM_UP_LIMIT.min(steps.len() / 2));
    // A program often stops once after its warm-up, to compile or to start its own clock.
    let later_mean = mean(&steady_durations(&steps[most..]));
    let is_pause =
        |step: &Step| !step.is_steady && (step.end - step.start) / PAUSE_FACTOR > later_mean;
    let after_pause = steps[..most]
        .iter()
        .rposition(is_pause)
        .map_or(0, |index| index + 1);
    let (early, steps) = steps.split_at_mut(after_pause);
    early.iter_mut().for_each(|step| step.is_steady = false);

    let durations = steady_durations(steps);
    let second_half = &durations[durations.len() / 2..];
    let (settled, longest) = (
        mean(second_half),
        second_half.iter().copied().max().unwrap_or(0),
    );
    let (mut total, mut count) = (sum(durations.iter().copied()), durations.len() as u64);
    let (mut first_usual, mut first_settled) = (None, None);
    for (index, &duration) in durations.iter().enumerate().take(most - after_pause + 1) {
        if duration <= longest.saturating_add(longest / 4) {
            first_usual.get_or_insert(index);
            if (total / count).abs_diff(settled) <= settled / 100 * SETTLED_PERCENT {
                first_settled.get_or_insert(index);
            }
        }
        (total, count) = (total.saturating_sub(duration), count - 1);
    }
    let steady = steps.iter_mut().filter(|step| step.is_steady);
    for step in steady.take(first_settled.or(first_usual).unwrap_or(0)) {
        step.is_steady = false;
    }
}
