//! The two readings of a process in a finished file, which run at once if a core is free.
//!
//! The first reading adds up the whole run, and sends the loop's steps as it finds them. The
//! [steady reading](crate::steady) receives those.

use std::iter;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;
use cuprof_format::{Event, Recording};

use crate::analysis::Analysis;
use crate::files::Reading;
use crate::join::{Consumer, Item, Join, Selection};
use crate::process::{Adder, ProcessTotals};
use crate::steady::SteadyReading;
use crate::steps::Step;
use crate::threads::has_threads;
use crate::totals::graphs::ProcessKey;

/// New steps are sent once in this many items.
const ITEMS_PER_UPDATE: u64 = 1 << 16;

/// Steps that replace those from the index `first` on.
struct Update {
    first: usize,
    steps: Vec<Step>,
    is_last: bool,
}

/// Returns the analysis of one process, with that of its steady steps if the report is to have those.
pub fn read_process(reading: &Reading, recording: &Recording, key: ProcessKey) -> Result<Analysis> {
    let (sender, updates) = mpsc::channel();
    let first = || read_whole(reading, recording, key, sender);
    if !reading.options.has_steady_state {
        drop(updates);
        return first();
    }
    let second = || read_steady(reading, recording, key, updates);

    // With several processes, each core has its own to read. With `--steps`, the first reading may
    // take back steps that the second would have selected. Marked steps are sent only at the end, and
    // on one thread the second reading can reuse the first's memory.
    let is_only_process = rayon::current_thread_index().is_none();
    let has_marked_steps = !recording.processes[&key.number].marked_steps.is_empty();
    let can_overlap = is_only_process && reading.filter.steps.is_none() && !has_marked_steps;
    let (whole, steady) = if can_overlap && has_threads() {
        rayon::join(first, second)
    } else {
        (first(), second())
    };
    let mut analysis = whole?;
    analysis.steady = Some(Box::new(steady?));
    Ok(analysis)
}

fn read_whole(
    reading: &Reading,
    recording: &Recording,
    key: ProcessKey,
    sender: Sender<Update>,
) -> Result<Analysis> {
    let process = &recording.processes[&key.number];
    let mut totals = ProcessTotals::new(recording, process, key, reading.empty);
    let mut consumer = StepSender {
        adder: Adder {
            process,
            totals: &mut totals,
        },
        sender: &sender,
        item_count: 0,
        first_step: None,
        sent_count: 0,
    };
    let join = Join::new(recording, process, reading.filter)?;
    let (outcome, damage) = join.run(recording, process, &mut consumer, reading.progress)?;
    let analysis = totals.finish(reading, recording, process, outcome, damage)?;
    let steps = analysis.steps().to_vec();
    // There is no receiver if the report has no steady reading, or if that has failed.
    let _ = sender.send(Update {
        first: 0,
        steps,
        is_last: true,
    });
    Ok(analysis)
}

fn read_steady(
    reading: &Reading,
    recording: &Recording,
    key: ProcessKey,
    updates: Receiver<Update>,
) -> Result<Analysis> {
    let process = &recording.processes[&key.number];
    let (mut steps, mut steady) = (Vec::new(), None);
    'updates: while let Ok(update) = updates.recv() {
        for update in iter::once(update).chain(updates.try_iter()) {
            steps.truncate(update.first);
            steps.extend(update.steps);
            if update.is_last {
                break 'updates;
            }
        }
        let further = SteadyReading::of(steady.take(), reading, recording, key, &steps);
        steady.insert(further).catch_up(process)?;
    }
    SteadyReading::of(steady, reading, recording, key, &steps).finish(reading, recording, process)
}

/// The [`Consumer`] that adds items to the totals, and sends the steps that those have found.
struct StepSender<'a> {
    adder: Adder<'a>,
    sender: &'a Sender<Update>,
    item_count: u64,
    /// The first step tells the loop whose steps were sent from any other.
    first_step: Option<Step>,
    sent_count: usize,
}

impl Consumer for StepSender<'_> {
    fn add(&mut self, selection: &Selection, event: &Event, item: Item) -> Result<()> {
        self.item_count += 1;
        if self.item_count.is_multiple_of(ITEMS_PER_UPDATE) {
            self.send_new_steps();
        }
        self.adder.add(selection, event, item)
    }
}

impl StepSender<'_> {
    fn send_new_steps(&mut self) {
        let steps = self.adder.totals.steps_so_far();
        let is_same_loop = steps.first() == self.first_step.as_ref();
        let first = if is_same_loop { self.sent_count } else { 0 };
        (self.first_step, self.sent_count) = (steps.first().copied(), steps.len());
        let steps = steps.get(first..).unwrap_or_default().to_vec();
        let _ = self.sender.send(Update {
            first,
            steps,
            is_last: false,
        });
    }
}
