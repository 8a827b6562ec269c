//! Where the host was during a gap, by the samples of its stacks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use cuprof_format::{Event, StackSample};

use crate::recent::Recent;
use crate::sums::{add, sum};

/// This many runs of samples cover over a minute. A longer gap is judged by its end.
const MAX_RUNS: usize = 1 << 13;

/// The stacks of the launches before and after a gap. A loop has the same gap in each step.
pub type Surroundings = (Option<u32>, Option<u32>);

#[derive(Clone, Copy, Debug)]
struct Run {
    start: u64,
    end: u64,
    /// The latest end of this run and all before it.
    latest_end: u64,
    thread: u32,
    stack: u32,
}

#[derive(Clone, Debug, Default)]
pub struct StackSamples {
    runs: VecDeque<Run>,
    /// The first thread that was sampled, which is the one that started CUDA.
    main_thread: Option<u32>,
    /// Where the host was the last time that a sample fell into each gap.
    latest: Recent<Surroundings, u32>,
}

impl StackSamples {
    pub fn add(&mut self, event: &Event, sample: StackSample) {
        let Some(stack) = event.stack else {
            return;
        };
        self.main_thread.get_or_insert(sample.thread);
        let latest_end = self.runs.back().map_or(0, |run| run.latest_end);
        if self.runs.len() == MAX_RUNS {
            self.runs.pop_front();
        }
        self.runs.push_back(Run {
            start: event.start,
            end: event.end(),
            latest_end: latest_end.max(event.end()),
            thread: sample.thread,
            stack,
        });
    }

    /// Returns the stacks that were sampled in the gap, each with its share, from the largest. `thread`
    /// ended the gap, and the main thread stands in for it if it has no samples.
    ///
    /// Most short gaps have no sample. Such a gap gets the latest sample of the same gap in an earlier
    /// step, which over many steps gives each stack its true share.
    pub fn during(
        &mut self,
        gap: (u64, u64),
        thread: u32,
        surroundings: Surroundings,
    ) -> Vec<(u32, f64)> {
        // A thread can leave a stack and come back between two samples. A launch from another stack
        // proves that it left, so the run then says nothing of a gap too short to hold a sample.
        let (start, end) = gap;
        let skips_gap = |run: &Run| {
            let is_around = run.start < start && end < run.end;
            is_around && end - start < StackSample::PERIOD && Some(run.stack) != surroundings.1
        };
        let mut shares = self.shares(gap, |run| run.thread == thread && !skips_gap(run));
        if let Some(main) = self
            .main_thread
            .filter(|&main| main != thread && shares.is_empty())
        {
            shares = self.shares(gap, |run| run.thread == main);
        }
        match shares.first() {
            Some(&(stack, _)) => self.latest.insert(surroundings, stack),
            None => shares.extend(self.latest.get(&surroundings).map(|&stack| (stack, 1.0))),
        }
        shares
    }

    fn shares(&self, (start, end): (u64, u64), counts: impl Fn(&Run) -> bool) -> Vec<(u32, f64)> {
        let first = self.runs.partition_point(|run| run.latest_end < start);
        let mut times = BTreeMap::new();
        for run in self.runs.range(first..).take_while(|run| run.start <= end) {
            if counts(run) && run.end >= start {
                let overlap = run.end.min(end) - run.start.max(start);
                add(
                    times.entry(run.stack).or_default(),
                    overlap.saturating_add(StackSample::PERIOD),
                );
            }
        }
        let total = sum(times.values().copied()) as f64;
        let mut times: Vec<(u32, u64)> = times.into_iter().collect();
        times.sort_by_key(|&(_, time)| Reverse(time));
        times
            .into_iter()
            .map(|(stack, time)| (stack, time as f64 / total))
            .collect()
    }
}
