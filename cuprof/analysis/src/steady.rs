//! The second reading of a process, which adds up only its steady steps.
//!
//! Which steps are steady is known only after they have been read. So this reading follows the first:
//! after it, or a little behind it if the recording is being written or a core is free.

use anyhow::Result;
use cuprof_format::{Events, Process, Recording};

use crate::analysis::Analysis;
use crate::files::Reading;
use crate::join::{Join, Outcome};
use crate::process::{Adder, ProcessTotals};
use crate::steps::Step;
use crate::totals::graphs::ProcessKey;

#[derive(Debug)]
pub struct SteadyReading {
    events: Events,
    join: Join,
    totals: ProcessTotals,
    /// The first step tells the loop from any other.
    first_step: Option<Step>,
    /// How many of the loop's steps have been taken in.
    step_count: usize,
    /// When the last selected step ends. The events before that have been joined.
    joined_until: u64,
}

impl SteadyReading {
    fn new(reading: &Reading, recording: &Recording, key: ProcessKey, steps: &[Step]) -> Self {
        let process = &recording.processes[&key.number];
        Self {
            events: recording.events(process),
            join: Join::of_nothing(process),
            totals: ProcessTotals::new(recording, process, key, reading.empty).for_steady_steps(),
            first_step: steps.first().copied(),
            step_count: 0,
            joined_until: 0,
        }
    }

    /// Returns `earlier` with the later steps selected too, or a new reading if that was of another loop.
    pub fn of(
        earlier: Option<Self>,
        reading: &Reading,
        recording: &Recording,
        key: ProcessKey,
        steps: &[Step],
    ) -> Self {
        let process = &recording.processes[&key.number];
        let earlier = earlier.and_then(|mut earlier| {
            earlier.events.follow(process);
            let is_same_loop = earlier.first_step.as_ref() == steps.first();
            (is_same_loop && earlier.join.update(process, earlier.joined_until)).then_some(earlier)
        });
        let mut steady = earlier.unwrap_or_else(|| Self::new(reading, recording, key, steps));
        for (_, step) in reading.filter.chosen_steps(steps, steady.step_count) {
            steady.join.select(step.selected_from, step.end);
            steady.joined_until = step.end;
        }
        steady.step_count = steps.len();
        steady
    }

    /// Joins the events up to the end of the last selected step.
    pub fn catch_up(&mut self, process: &Process) -> Result<()> {
        let totals = &mut self.totals;
        let adder = &mut Adder { process, totals };
        while let Some(event) = self.events.next_until(self.joined_until.saturating_sub(1)) {
            self.join.add(process, &event, adder)?;
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        reading: &Reading,
        recording: &Recording,
        process: &Process,
    ) -> Result<Analysis> {
        let mut outcome = Outcome::default();
        if self.joined_until > 0 {
            let totals = &mut self.totals;
            let adder = &mut Adder { process, totals };
            for event in self.events.read_ahead() {
                self.join.add(process, &event, adder)?;
            }
            outcome = self.join.finish(process, adder)?;
        }
        // The first reading has reported any damage.
        (self.totals).finish(reading, recording, process, outcome, Default::default())
    }
}
