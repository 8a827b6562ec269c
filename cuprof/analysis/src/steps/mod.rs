//! Finds a process's main loop, and its steps, from the order of its work on the GPU.
//!
//! Some work runs exactly once in each step. One such piece is chosen as the loop's *anchor*, and each
//! of its runs starts a step. `search` chooses the anchor from a stretch of work that is kept in
//! memory. From then on a `Tracker` only compares each piece of work with the anchor, so a run of any
//! length takes bounded memory. If the program has marked its steps, `marked` follows those instead.

mod marked;
mod range;
mod search;
mod summary;
mod tick;
mod tracker;

use anyhow::Result;
use cuprof_format::{Event, Process, Recording};

use crate::join::Join;
use crate::process::{Adder, ProcessTotals};
use crate::totals::Totals;
use crate::totals::graphs::ProcessKey;
use marked::MarkedSteps;
pub use range::StepRange;
pub(crate) use summary::summarize;
pub(crate) use tick::Work;
use tick::{Tick, Ticker};
use tracker::Tracker;

/// The first search is made once this much work is unexplained. If the result is in doubt, the next
/// is made at twice as much, up to the limit. A step of over a quarter of the limit cannot be found.
const FIRST_SEARCH_TICKS: usize = 1 << 17;
const MAX_TICKS: usize = 1 << 19;
/// A loop with this many steps, each of which looks like one, is not in doubt.
const CERTAIN_STEPS: usize = 20;
/// At most this many loops are followed. The one that has done the least work makes room.
const MAX_LOOPS: usize = 4;
pub const MIN_STEPS: usize = 3;
pub const MAX_STEPS: usize = 1_000_000;

/// One round of the loop. It starts where the GPU finished the step before, so it has the gap in which
/// the host prepared its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub start: u64,
    pub end: u64,
    /// The time in which any of the process's GPUs was busy.
    pub busy: u64,
    /// A step is not steady if it is part of the warm-up, has a pause, or has other work or a measured kernel.
    pub is_steady: bool,
    /// The step's events are selected from this time on. A trace's first step starts with its first
    /// work, but also has the calls that came before that.
    pub selected_from: u64,
}

/// Returns the number of the step that `time` is in.
pub fn number_at(steps: &[Step], time: u64) -> Option<usize> {
    let number = steps.partition_point(|step| step.end <= time);
    (steps.get(number)?.start <= time).then_some(number)
}

/// Returns whether the recording's times show its loop as it is. `--duty` cuts steps apart, and
/// `--metrics` holds them up.
pub fn can_be_found(recording: &Recording) -> bool {
    recording.duty().is_none() && !recording.measures()
}

/// Reads a process only to find its steps.
pub(crate) fn find(recording: &Recording, process: &Process) -> Result<Vec<Step>> {
    let key = ProcessKey {
        recording: 0,
        number: 0,
    };
    let mut totals = ProcessTotals::new(recording, process, key, &Totals::default());
    let adder = &mut Adder {
        process,
        totals: &mut totals,
    };
    Join::of_nothing(process).run(recording, process, adder, &|_| {})?;
    Ok(totals.take_steps())
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StepFinder {
    ticker: Ticker,
    /// The work since the last search that is in no known loop's steps.
    unexplained: Vec<Tick>,
    /// How many searches in a row have left a doubt.
    doubtful_searches: u32,
    loops: Vec<Tracker>,
    marked: Option<MarkedSteps>,
}

impl StepFinder {
    pub fn new(process: &Process) -> Self {
        let marks = &process.marked_steps;
        Self {
            marked: (!marks.is_empty()).then(|| MarkedSteps::new(marks)),
            ..Self::default()
        }
    }

    #[inline]
    pub fn add(&mut self, event: &Event, work: Work) {
        let Some(tick) = self.ticker.tick(event, work) else {
            return;
        };
        if let Some(marked) = &mut self.marked {
            return marked.add(&tick, work.activity.launch.map(|launch| launch.start));
        }
        for tracker in &mut self.loops {
            if let Some(explained) = tracker.add(&tick) {
                (self.unexplained).truncate(self.unexplained.len().saturating_sub(explained));
            }
        }
        self.unexplained.push(tick);
        if self.unexplained.len() >= FIRST_SEARCH_TICKS << self.doubtful_searches {
            self.search(self.unexplained.len() >= MAX_TICKS);
        }
    }

    #[cold]
    fn search(&mut self, is_final: bool) {
        let found = search::main_loop(&self.unexplained);
        let found = found.map(|pattern| Tracker::new(pattern, &self.unexplained));
        let is_certain = |found: &Tracker| {
            found.pattern.looks_like_step() && found.steps().len() >= CERTAIN_STEPS
        };
        if !is_final && !found.as_ref().is_some_and(is_certain) {
            self.doubtful_searches += 1;
            return;
        }
        self.unexplained.clear();
        self.doubtful_searches = 0;
        if found.is_some() && self.loops.len() == MAX_LOOPS {
            self.loops
                .sort_by_key(|tracker| std::cmp::Reverse(tracker.weight()));
            self.loops.pop();
        }
        self.loops.extend(found);
    }

    /// Returns the steps of the loop that is the main one so far. Later steps are only appended.
    pub fn steps_so_far(&self) -> &[Step] {
        let main = self.loops.iter().max_by_key(|tracker| tracker.weight());
        main.map_or(&[], Tracker::steps)
    }

    /// Returns the main loop's steps, which are none if no loop does a good part of the work.
    pub fn finish(mut self) -> Vec<Step> {
        if let Some(marked) = self.marked {
            return marked.finish(self.ticker.end());
        }
        self.search(true);
        let main = self.loops.into_iter().max_by_key(Tracker::weight);
        let steps = main.map_or(Vec::new(), |tracker| {
            tracker.finish(self.ticker.end(), self.ticker.busy())
        });
        let steady_count = steps.iter().filter(|step| step.is_steady).count();
        if steady_count >= MIN_STEPS {
            steps
        } else {
            Vec::new()
        }
    }
}
