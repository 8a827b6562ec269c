//! Cuts work into the steps that the program has marked, as with `torch.profiler`'s `step()`.
//!
//! The marks are on the host, which runs ahead of the GPU. So work belongs to the step that launched
//! it, and a step's times are those of its work, as in a loop that was searched for.

use super::tick::Tick;
use super::{Step, tracker};
use crate::sums::add;

/// With fewer steps than this, a slow first step cannot be told from chance.
const MIN_STEPS_FOR_WARM_UP: usize = 6;
/// The first step is not steady if over this share of it has passed at the trace's first work.
const MAX_UNSEEN_PERCENT: u64 = 5;

#[derive(Clone, Debug)]
pub struct MarkedSteps {
    /// The start and the end of each step on the host, in order.
    marks: Vec<(u64, u64)>,
    /// How many marks have started by the latest launch.
    started_marks: usize,
    steps: Vec<Step>,
    open: Option<Step>,
    has_had_work: bool,
}

impl MarkedSteps {
    pub fn new(marks: &[(u64, u64)]) -> Self {
        Self {
            marks: marks.to_vec(),
            started_marks: 0,
            steps: Vec::new(),
            open: None,
            has_had_work: false,
        }
    }

    /// Takes work, and the time of its launch if that was recorded.
    pub fn add(&mut self, tick: &Tick, launched: Option<u64>) {
        if let Some(launched) = launched {
            let started = self.marks.partition_point(|&(start, _)| start <= launched);
            if self.marks.last().is_some_and(|&(_, end)| launched > end) {
                self.close_step(tick.boundary);
                self.started_marks = self.marks.len();
            } else if started > self.started_marks {
                self.close_step(tick.boundary);
                self.open_step(started, tick.boundary);
            }
        }
        if let Some(open) = &mut self.open {
            add(&mut open.busy, tick.busy);
        }
        self.has_had_work = true;
    }

    fn open_step(&mut self, started_marks: usize, start: u64) {
        self.started_marks = started_marks;
        // A GPU's idle time counts from its first work, so the wait for that work is in no step.
        let (mark_start, mark_end) = self.marks[started_marks - 1];
        let allowed = mark_end.saturating_sub(mark_start) / 100 * MAX_UNSEEN_PERCENT;
        self.open = Some(Step {
            start,
            end: start,
            busy: 0,
            is_steady: self.has_had_work || start.saturating_sub(mark_start) <= allowed,
            selected_from: if self.has_had_work {
                start
            } else {
                start.min(mark_start)
            },
        });
    }

    fn close_step(&mut self, end: u64) {
        if let Some(mut step) = self.open.take() {
            step.end = end.max(step.start);
            step.busy = step.busy.min(step.end - step.start);
            step.is_steady &= step.end > step.start;
            self.steps.push(step);
        }
    }

    /// Returns the steps that had work. The last work ended at `end`.
    pub fn finish(mut self, end: u64) -> Vec<Step> {
        self.close_step(end);
        tracker::leave_out_pauses(&mut self.steps);
        if self.steps.iter().filter(|step| step.is_steady).count() >= MIN_STEPS_FOR_WARM_UP {
            tracker::leave_out_warm_up(&mut self.steps);
        }
        self.steps
    }
}
