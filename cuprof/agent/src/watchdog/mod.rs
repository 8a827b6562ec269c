//! Notices that a GPU has hung or faulted, and says at which work.
//!
//! The watchdog hears of each record that the trace hands over. From time to time, the window also
//! shows it the unfinished work that CUPTI holds.

mod checks;
mod marks;
#[cfg(test)]
mod tests;
mod unfinished;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use cuprof_format::{
    Call, Event, GpuActivity, GpuFault, Hang, LaunchedWork, Metadata, Progress, SECOND, Task,
    WorkKind,
};
use rustc_hash::FxHashMap;

pub use checks::Checks;
pub use marks::mark_of;
use unfinished::{MAX_LISTED, Unfinished};

/// A hang is first sent after this time, so that it outlives a process that is killed early.
const SHORTEST_HANG: u64 = SECOND;
/// A probe is a mark that the agent sends to itself through CUPTI. If none has come for this long,
/// another profiler has CUPTI's records.
const PROBE_TIMEOUT: u64 = 5 * SECOND;
/// This much of each stream's finished work is remembered.
const FINISHED_PER_STREAM: usize = 5;
/// The finished work is forgotten when the program has used more streams than this.
const MAX_STREAMS: usize = 4096;

/// Returns the id of the stack of the call with this correlation id.
pub type StackOfCall<'a> = &'a mut dyn FnMut(u32) -> Option<u32>;

#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// Only a graph's node has its stack here. The others get their calls' when they are sent.
    launched: LaunchedWork,
    /// This tells apart the nodes of one launch of a graph.
    node: Option<u64>,
}

impl Work {
    pub fn new(event: &Event, activity: GpuActivity, node: Option<u64>) -> Self {
        let mut launched = LaunchedWork::default();
        (launched.correlation_id, launched.stack) = (event.correlation_id, event.stack);
        (launched.device, launched.stream) = (activity.device, activity.stream);
        launched.graph = activity.graph;
        (launched.kind, launched.name) = match activity.task {
            Task::Kernel(kernel) => (WorkKind::Kernel, Some(kernel.name)),
            Task::Copy { .. } => (WorkKind::Copy, None),
            Task::Memset { .. } => (WorkKind::Memset, None),
            _ => (WorkKind::Graph, None),
        };
        Self { launched, node }
    }

    fn identity(&self) -> (u32, Option<u64>) {
        (self.launched.correlation_id, self.node)
    }

    /// Returns how many calls after `other` this work was launched. Correlation ids wrap around.
    fn calls_after(&self, other: &Self) -> i32 {
        (self.launched.correlation_id).wrapping_sub(other.launched.correlation_id) as i32
    }

    fn precedes(&self, other: &Self) -> bool {
        self.calls_after(other) < 0
    }
}

/// The unfinished work that one look at CUPTI's buffers has found on each GPU.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    gpus: BTreeMap<u8, Unfinished>,
    /// Whether some records could not be read.
    pub has_gaps: bool,
}

impl Snapshot {
    pub fn add(&mut self, work: Work) {
        self.gpus.entry(work.launched.device).or_default().add(work);
    }
}

/// A GPU's oldest unfinished work.
#[derive(Debug)]
struct Oldest {
    work: Work,
    since: u64,
    /// The hang as it was last sent.
    sent: Option<Hang>,
}

impl Oldest {
    /// A hang is sent as it begins, as it passes the timeout, and whenever its length has doubled since.
    fn is_due(&self, now: u64) -> bool {
        let duration = match self.sent.as_ref().map(Hang::duration) {
            None => SHORTEST_HANG,
            Some(..Hang::TIMEOUT) => Hang::TIMEOUT,
            Some(sent) => 2 * sent,
        };
        now >= self.since + duration
    }
}

#[derive(Debug)]
pub struct Watchdog {
    /// Whether CUPTI can still give finished work its times once the GPU has faulted.
    has_times_after_fault: bool,
    /// The work that has finished last on each stream, each with its start.
    finished: FxHashMap<u32, VecDeque<(u64, Work)>>,
    /// The work that has come with no times since the last look at CUPTI's buffers.
    untimed: Snapshot,
    oldest: BTreeMap<u8, Oldest>,
    /// The latest probe came at this time.
    last_probe: u64,
    /// The fault, from the call that shows it until it is sent.
    unsent_fault: Option<GpuFault>,
    has_faulted: bool,
    unsent: Vec<Metadata>,
}

impl Watchdog {
    pub fn new(has_times_after_fault: bool) -> Self {
        Self {
            has_times_after_fault,
            finished: FxHashMap::default(),
            untimed: Snapshot::default(),
            oldest: BTreeMap::new(),
            last_probe: 0,
            unsent_fault: None,
            has_faulted: false,
            unsent: Vec::new(),
        }
    }

    pub fn take_metadata(&mut self) -> Vec<Metadata> {
        mem::take(&mut self.unsent)
    }

    pub fn has_unsent_fault(&self) -> bool {
        self.unsent_fault.is_some()
    }

    /// Notes that CUPTI's records still come to the agent at the time `now`.
    pub fn on_probe(&mut self, now: u64) {
        self.last_probe = now;
    }

    /// Takes each call that has failed. The threads' calls do not come in the order of time.
    pub fn on_failed_call(&mut self, event: &Event, call: Call, code: u32) {
        let is_first = match &self.unsent_fault {
            Some(fault) => event.end() < fault.time,
            None => !self.has_faulted,
        };
        if is_first && GpuFault::describe(code).is_some() {
            let mut fault = GpuFault::default();
            (fault.time, fault.code) = (event.end(), code);
            (fault.function, fault.stack) = (call.name, event.stack);
            (self.unsent_fault, self.has_faulted) = (Some(fault), true);
        }
    }

    /// Takes each record of work that the trace hands over.
    pub fn on_work(&mut self, event: &Event, work: Work) {
        if event.duration.is_none() {
            return self.untimed.add(work);
        }
        self.end_hangs(|_, oldest| oldest.identity() == work.identity());
        if self.finished.len() > MAX_STREAMS {
            self.finished.clear();
        }
        let finished = self.finished.entry(work.launched.stream).or_default();
        let place = finished.partition_point(|&(start, _)| start <= event.start);
        finished.insert(place, (event.start, work));
        if finished.len() > FINISHED_PER_STREAM {
            finished.pop_front();
        }
    }

    /// Takes all the work that CUPTI holds unfinished at the time `now`, while there is no fault.
    pub fn find_hangs(&mut self, held: &Snapshot, now: u64, stack_of: StackOfCall) {
        if self.has_faulted {
            return;
        }
        self.untimed = Snapshot::default();
        let mut gpus = BTreeMap::new();
        for (&device, unfinished) in &held.gpus {
            gpus.insert(device, (self.waiting(unfinished), unfinished.count));
        }
        gpus.retain(|_, (waiting, _)| !waiting.is_empty());
        // If nothing can be read, a hang shows only in that the last finished work stays the same.
        let is_narrowed = !(gpus.is_empty() && held.has_gaps);
        // That work also stays the same once the records go to another profiler.
        let do_records_come = now <= self.last_probe + PROBE_TIMEOUT;
        if !is_narrowed && do_records_come {
            let last = self.finished.values().filter_map(VecDeque::back);
            if let Some((_, work)) = last.max_by_key(|(start, _)| start) {
                let latest: Vec<Work> = self.finished_on(work.launched.stream).collect();
                let count = latest.len() as u64;
                gpus.insert(work.launched.device, (latest, count));
            }
        }

        self.end_hangs(|device, oldest| {
            gpus.get(&device)
                .is_none_or(|(listed, _)| listed[0].identity() != oldest.identity())
        });
        for (device, (listed, count)) in gpus {
            let (work, since, sent) = (listed[0], now, None);
            let oldest = (self.oldest.entry(device)).or_insert(Oldest { work, since, sent });
            if oldest.is_due(now) {
                let mut hang = Hang::default();
                (hang.device, hang.since, hang.until) = (device, oldest.since, now);
                hang.progress = self.progress(&listed, count, is_narrowed, stack_of);
                self.unsent.push(Metadata::Hang(hang.clone()));
                (self.oldest.entry(device)).and_modify(|oldest| oldest.sent = Some(hang));
            }
        }
    }

    /// Sends the fault, after a forced flush. `is_whole` says whether that flush has succeeded.
    pub fn send_fault(&mut self, is_whole: bool, stack_of: StackOfCall) {
        let Some(mut fault) = self.unsent_fault.take() else {
            return;
        };
        let is_narrowed = is_whole && self.has_times_after_fault;
        let gpus = || self.untimed.gpus.values();
        let mut all = Unfinished::default();
        let suspects = if is_narrowed {
            (gpus().flat_map(Unfinished::first_of_streams)).for_each(|work| all.add(work));
            self.waiting(&all)
        } else {
            (gpus().flat_map(Unfinished::latest)).for_each(|work| all.add(work));
            all.latest().collect()
        };
        let count = gpus().map(|unfinished| unfinished.count).sum();
        fault.progress = self.progress(&suspects, count, is_narrowed, stack_of);
        self.end_hangs(|_, _| true);
        self.unsent.push(Metadata::GpuFault(fault));
    }

    /// Sends what is left to say, once a window's records have all come.
    pub fn end_window(&mut self, now: u64, stack_of: StackOfCall) {
        self.send_fault(true, stack_of);
        self.untimed = Snapshot::default();
        let hangs = mem::take(&mut self.oldest).into_values();
        for mut hang in hangs.filter_map(|oldest| oldest.sent) {
            hang.until = now;
            self.unsent.push(Metadata::Hang(hang));
        }
    }

    /// Forgets each GPU's oldest work for which `has_ended` holds.
    fn end_hangs(&mut self, has_ended: impl Fn(u8, &Work) -> bool) {
        self.oldest.retain(|&device, oldest| {
            let has_ended = has_ended(device, &oldest.work);
            if has_ended && oldest.sent.is_some() {
                self.unsent.push(Metadata::HangEnd { device });
            }
            !has_ended
        });
    }

    /// Returns whether this is a graph's node behind which later work has finished. CUPTI will then
    /// never finish its record. Other work can really be overtaken, by the launch of a quicker thread.
    pub fn is_overtaken(&self, work: &Work) -> bool {
        let mut finished = self.finished_on(work.launched.stream);
        work.node.is_some() && finished.any(|other| work.precedes(&other))
    }

    /// Returns the work that each stream waits for, from the oldest launch.
    fn waiting(&self, unfinished: &Unfinished) -> Vec<Work> {
        let mut waiting: Vec<Work> = unfinished.first_of_streams().collect();
        waiting.retain(|work| !self.is_overtaken(work));
        if let Some(&any) = waiting.first() {
            waiting.sort_by_key(|work| (work.calls_after(&any), work.node));
        }
        waiting.truncate(MAX_LISTED);
        waiting
    }

    fn finished_on(&self, stream: u32) -> impl Iterator<Item = Work> {
        let finished = self.finished.get(&stream).into_iter().flatten();
        finished.map(|&(_, work)| work)
    }

    /// `listed` is a part of the `count` records that have no times.
    fn progress(
        &self,
        listed: &[Work],
        count: u64,
        is_narrowed: bool,
        stack_of: StackOfCall,
    ) -> Progress {
        let mut with_stack = |Work { mut launched, .. }| {
            launched.stack = launched.stack.or_else(|| stack_of(launched.correlation_id));
            launched
        };
        let mut progress = Progress::default();
        progress.is_narrowed = is_narrowed;
        progress.suspects = listed.iter().copied().map(&mut with_stack).collect();
        progress.queued = count - listed.len() as u64;
        if let Some(oldest) = listed.first().filter(|_| is_narrowed) {
            let finished = self.finished_on(oldest.launched.stream);
            progress.finished = finished.map(with_stack).collect();
        }
        progress
    }
}
