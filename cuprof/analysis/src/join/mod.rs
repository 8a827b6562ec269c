//! The one join of GPU activity to its call, its stack, its NVTX ranges and its counters.
//!
//! The report and every export read the [`Item`]s of a [`Join`], so their counts agree.

mod item;
mod launch_table;
mod launches;
mod memory;
mod memory_owners;
mod ranges;
mod selection;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Result, ensure};
use cuprof_format::{
    Allocation, Call, CollectiveCall, Counts, Damage, Event, EventKind, GpuActivity, Place,
    Process, Recording, Role, Task,
};

use crate::filter::Filter;
use crate::intervals::IntervalSet;
use crate::recent::Recent;
use crate::steps;
pub use item::{Activity, Item, Launch, Range, Wait, name_of};
pub use launch_table::MAX_LAUNCHES;
use launches::{FunctionTraits, Launches};
use memory::Memory;
pub use memory::Peak;
use memory_owners::MemoryOwners;
use ranges::{ClosedRange, OpenRanges};
pub use selection::{SampledTimes, Selection};

/// How many measurements are remembered. Each one's kernel comes right after it.
const MAX_MEASUREMENTS: usize = 1000;
/// How many ranges `--range` may match in one process.
const MAX_MATCHED_RANGES: usize = 2_000_000;
/// Progress is reported once in this many events.
const EVENTS_PER_PROGRESS: usize = 1 << 16;

/// What a join gives its items to, in the order of time.
pub trait Consumer {
    fn add(&mut self, selection: &Selection, event: &Event, item: Item) -> Result<()>;
}

/// The join of one process's events.
#[derive(Clone, Debug)]
pub struct Join {
    selection: Selection,
    /// Whether the process has a range that `--range` names.
    has_wanted_range: bool,
    open_ranges: OpenRanges,
    launches: Launches,
    /// The key is the id of the function's name.
    functions: Recent<u32, FunctionTraits>,
    counts: Recent<u32, Counts, MAX_MEASUREMENTS>,
    memory: Memory,
    memory_owners: MemoryOwners,
    /// The places whose latest change was not selected, and the time of that change.
    stale_levels: BTreeSet<Place>,
    stale_since: u64,
}

/// What is known of a process once all its events have been joined.
#[derive(Debug, Default)]
pub struct Outcome {
    pub has_wanted_range: bool,
    pub sampled_times: SampledTimes,
    pub memory_peaks: Vec<Peak>,
    /// The stacks that held memory at each peak, with their bytes.
    pub memory_shares: BTreeMap<Place, Vec<(u32, u64)>>,
    /// A sentence for each limit that has changed which range has which work.
    pub limits_met: Vec<String>,
    pub memory_limit_met: Option<String>,
}

impl Join {
    /// With `--range` or `--steps`, this function reads the process's events to find those.
    pub fn new(recording: &Recording, process: &Process, filter: &Filter) -> Result<Self> {
        let ranges = match &filter.range {
            Some(wanted) => find_ranges(recording, process, wanted, &filter.times())?,
            None => IntervalSet::of(vec![(0, u64::MAX)]),
        };
        let mut times = ranges.and(&filter.times());
        if filter.steps.is_some() {
            times = IntervalSet::default();
            for (_, step) in filter.chosen_steps(&steps::find(recording, process)?, 0) {
                times.push(step.selected_from, step.end);
            }
        }
        let selection = Selection::new(process, times, filter.range.is_some());
        Ok(Self {
            has_wanted_range: !ranges.is_empty(),
            ..Self::of(process, selection)
        })
    }

    /// Returns a join that selects only what [`Self::select`] is given.
    pub(crate) fn of_nothing(process: &Process) -> Self {
        Self::of(
            process,
            Selection::new(process, IntervalSet::default(), false),
        )
    }

    /// Selects an interval that is later than all the others, and than the events so far.
    pub(crate) fn select(&mut self, start: u64, end: u64) {
        self.selection.extend(start, end);
    }

    fn of(process: &Process, selection: Selection) -> Self {
        Self {
            selection,
            has_wanted_range: false,
            open_ranges: OpenRanges::new(process),
            launches: Launches::default(),
            functions: Recent::default(),
            counts: Recent::default(),
            memory: Memory::default(),
            memory_owners: MemoryOwners::default(),
            stale_levels: BTreeSet::new(),
            stale_since: 0,
        }
    }

    /// Joins all of the process's events.
    pub fn run(
        mut self,
        recording: &Recording,
        process: &Process,
        consumer: &mut impl Consumer,
        progress: &dyn Fn(u64),
    ) -> Result<(Outcome, Damage)> {
        let (mut events, mut count, mut reported) = (recording.events(process).read_ahead(), 0, 0);
        while let Some(event) = events.next() {
            self.add(process, &event, consumer)?;
            count += 1;
            if count % EVENTS_PER_PROGRESS == 0 {
                progress(events.bytes_read() - reported);
                reported = events.bytes_read();
            }
        }
        progress(events.bytes_read() - reported);
        Ok((self.finish(process, consumer)?, events.damage()))
    }

    /// Takes in the metadata that a growing file has gained. Returns false if that changes what
    /// the events until `time` meant, so that the join has to start again.
    pub(crate) fn update(&mut self, process: &Process, time: u64) -> bool {
        self.selection.update_windows(process, time) && self.open_ranges.update(process)
    }

    /// Takes each of the process's events in turn.
    pub(crate) fn add(
        &mut self,
        process: &Process,
        event: &Event,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let started = self.open_ranges.follow(process, event);
        self.end_ranges(false, consumer)?;
        if let Some(range) = &started {
            consumer.add(&self.selection, event, Item::RangeStart(range))?;
        }
        if self.selection.enters_later_window(event) {
            self.memory.forget_allocations();
            self.memory_owners.forget_allocations();
        }
        if !self.stale_levels.is_empty() {
            self.renew_levels(event, consumer)?;
        }
        match &event.kind {
            EventKind::Call(call) => self.add_call(process, event, *call, consumer),
            EventKind::Gpu(activity) => self.add_activity(event, *activity, consumer),
            EventKind::Allocate(allocation) => {
                let is_selected = self.selection.has(event.start);
                self.memory.allocate(*allocation, is_selected);
                (self.memory_owners).allocate(*allocation, event.stack, is_selected);
                self.add_memory(event, *allocation, consumer)
            }
            EventKind::Free(free) => match self.memory.free(*free) {
                Some(freed) => {
                    self.memory_owners.free(freed);
                    self.add_memory(event, freed, consumer)
                }
                None => Ok(()),
            },
            EventKind::Mark(label) if self.selection.has(event.start) => {
                consumer.add(&self.selection, event, Item::Mark(label))
            }
            EventKind::ThreadName(label) => {
                consumer.add(&self.selection, event, Item::ThreadName(label))
            }
            EventKind::Measurement(counts) => {
                self.counts.insert(event.correlation_id, counts.clone());
                Ok(())
            }
            EventKind::StackSample(sample) => {
                consumer.add(&self.selection, event, Item::StackSample(*sample))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn finish(
        mut self,
        process: &Process,
        consumer: &mut impl Consumer,
    ) -> Result<Outcome> {
        self.open_ranges.close_all(process);
        self.end_ranges(true, consumer)?;
        let limits_met = self.launches.limit_met().into_iter();
        Ok(Outcome {
            has_wanted_range: self.has_wanted_range,
            sampled_times: self.selection.sampled_times(),
            limits_met: limits_met.chain(self.open_ranges.limits_met()).collect(),
            memory_limit_met: self.memory.limit_met(),
            memory_shares: self.memory_owners.shares(),
            memory_peaks: self.memory.peaks().collect(),
        })
    }

    fn add_call(
        &mut self,
        process: &Process,
        event: &Event,
        call: Call,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let is_inner = self.selection.is_inside_call(event, call);
        let is_selected = !is_inner && self.selection.has_call(event);
        if call.role.starts_work() && !self.launches.contains(event.correlation_id) {
            let launch = Launch {
                start: event.start,
                end: event.end(),
                thread: call.thread,
                stack: event.stack,
                is_selected,
                is_by_worker: self.open_ranges.is_worker(call.thread),
                ranges: self.open_ranges.around_latest_call(call.thread),
            };
            let traits = || FunctionTraits::of(process.name(call.name));
            let function = *self.functions.get_or_insert_with(call.name, traits);
            self.launches.add(event.correlation_id, launch, function);
        } else if call.role == Role::Wait {
            self.launches.add_wait(Wait {
                stack: event.stack,
                duration: if is_inner {
                    0
                } else {
                    event.end() - event.start
                },
            });
        }
        if is_selected {
            self.memory.note_peaks();
        }
        consumer.add(&self.selection, event, Item::Call { call, is_selected })
    }

    fn add_activity(
        &mut self,
        event: &Event,
        gpu: GpuActivity,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let id = event.correlation_id;
        let (launch, wait) = self.launches.join(event, gpu).unzip();
        let is_kernel = matches!(gpu.task, Task::Kernel(_));
        let activity = Activity {
            gpu,
            launch,
            counts: self.counts.get(&id).filter(|_| is_kernel),
            interval: (self.selection).takes_activity(event, launch.map(|launch| launch.start)),
            wait: wait.flatten(),
            stack: event.stack.or(launch.and_then(|launch| launch.stack)),
        };
        if activity.interval.is_some() {
            self.memory.note_peaks();
        }
        consumer.add(&self.selection, event, Item::Gpu(activity))
    }

    fn end_ranges(&mut self, is_unended: bool, consumer: &mut impl Consumer) -> Result<()> {
        while let Some(ClosedRange { range, end }) = self.open_ranges.next_closed() {
            let event = Event::new(range.start, Some(end - range.start), 0, EventKind::RangeEnd);
            let item = Item::RangeEnd {
                range: &range,
                is_selected: self.selection.has_range(range.start, end),
                is_unended,
            };
            consumer.add(&self.selection, &event, item)?;
        }
        Ok(())
    }

    fn add_memory(
        &mut self,
        event: &Event,
        allocation: Allocation,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        if !self.selection.has(event.start) {
            self.stale_levels.insert(allocation.place);
            self.stale_since = event.start;
            return Ok(());
        }
        let item = Item::Memory {
            place: allocation.place,
            is_free: matches!(event.kind, EventKind::Free(_)),
            bytes: allocation.bytes,
            level: self.memory.level(allocation.place),
        };
        consumer.add(&self.selection, event, item)
    }

    /// Gives the stale levels at the start of the selection's next interval, once `event` shows that
    /// this interval has begun.
    fn renew_levels(&mut self, event: &Event, consumer: &mut impl Consumer) -> Result<()> {
        let until = event.start.saturating_add(1);
        let Some((start, _)) = self.selection.times.pieces(self.stale_since, until).next() else {
            return Ok(());
        };
        let mut event = event.clone();
        event.start = start;
        while let Some(place) = self.stale_levels.pop_first() {
            let item = Item::MemoryLevel(place, self.memory.level(place));
            consumer.add(&self.selection, &event, item)?;
        }
        Ok(())
    }
}

/// Returns when the process was in a range called `wanted`, on any thread. PyTorch launches a
/// backward pass from a thread of its own.
fn find_ranges(
    recording: &Recording,
    process: &Process,
    wanted: &str,
    times: &IntervalSet,
) -> Result<IntervalSet> {
    let is_wanted = |range: &Rc<Range>| {
        let collective = CollectiveCall::of(&range.label).map(|call| call.operation);
        collective.unwrap_or(&range.label.text) == wanted || *range.name == *wanted
    };
    let (mut open, mut found) = (OpenRanges::new(process), Vec::new());
    for event in recording.events(process).read_ahead() {
        open.follow(process, &event);
        while let Some(ClosedRange { range, end }) = open.next_closed() {
            // A range outside --from and --to is kept only to show that the name exists.
            let is_first = found.is_empty() && range.start < end;
            if is_wanted(&range) && (is_first || times.overlap(range.start, end) > 0) {
                found.push((range.start, end));
            }
        }
        ensure!(
            found.len() <= MAX_MATCHED_RANGES,
            "over {MAX_MATCHED_RANGES} ranges are called {wanted:?}. Choose an outer one, or add --from and --to"
        );
    }
    open.close_all(process);
    while let Some(ClosedRange { range, end }) = open.next_closed() {
        found.extend(is_wanted(&range).then_some((range.start, end)));
    }
    Ok(IntervalSet::of(found))
}
