//! What the threads share: the list of their logs, the ranges that any of them can end, and names.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use cuprof_format::{EventKind, Label, RangeHandover, RangeThread};
use cupti_safe::injection::nvtx::Handle;
use cupti_safe::os::fork::PerProcess;

use super::interruption::lock_unless_stuck;
use super::limits::{MAX_NAMES, MAX_RANGE_THREADS, OPEN_RANGES, QUEUED_EVENTS};
use super::queue::{FIRST_ID, Moment, RangeIds, UnsortedEvent};
use super::thread_log::ThreadLog;
use crate::clock::Clock;
use crate::lock::lock;

pub type SharedLog = Arc<Mutex<ThreadLog>>;

#[derive(Debug)]
pub struct Registry {
    pub clock: Clock,
    /// Events are queued until CUDA starts, and in a window.
    pub is_recording: bool,
    /// When the window opened, or 0 if it opened as CUDA started.
    pub window_start: u64,
    /// How many events the window has dropped, but for those that the logs have yet to report.
    pub dropped: u64,
    /// The logs by their threads' ids. A log outlives its thread until it is empty.
    pub logs: BTreeMap<u32, SharedLog>,
    pub queue: Vec<UnsortedEvent>,
    ids: RangeIds,
    /// The open ranges of `nvtxRangeStart`, by their ids.
    pub started: BTreeMap<u32, StartedRange>,
    pub handovers: Vec<RangeHandover>,
    /// Names wait here for a window, however long before it they were given.
    pub thread_names: BTreeMap<u32, Arc<str>>,
    pub stream_names: BTreeMap<u32, Arc<str>>,
    /// Each thread with each domain in which it has opened a range.
    range_threads: HashSet<(u32, Handle)>,
    pub unsent_range_threads: Vec<RangeThread>,
    /// The thread whose backward pass each autograd thread ran last.
    pub backward_callers: BTreeMap<u32, u32>,
}

#[derive(Debug)]
pub struct StartedRange {
    pub label: Label,
    pub start: Moment,
    /// Whether the range's start is in the queue, or has been sent in this window.
    pub is_queued: bool,
}

pub static CLOCK: OnceLock<Clock> = OnceLock::new();
/// Whether CUDA has started in this process, or in one that it was forked from.
pub static HAS_CUDA_STARTED: AtomicBool = AtomicBool::new(false);
/// Each process makes its registry at the first use. Handles stay valid across a fork, and the
/// ranges' ids go on counting.
static REGISTRY: PerProcess<Mutex<Option<Registry>>> = PerProcess::new();

/// Runs `work` under the registry's lock. Does nothing before [`set_up`](super::set_up).
pub fn with<T: Default>(work: impl FnOnce(&mut Registry) -> T) -> T {
    let Some(&clock) = CLOCK.get() else {
        return T::default();
    };
    work(lock(REGISTRY.get()).get_or_insert_with(|| Registry::new(clock)))
}

/// Does the same as [`with`] for a thread that others wait for, but does nothing if the process is
/// ending and the registry stays locked.
pub fn with_unless_stuck<T: Default>(work: impl FnOnce(&mut Registry) -> T) -> T {
    let mut registry = lock_unless_stuck(REGISTRY.get());
    let registry = registry.as_deref_mut().and_then(Option::as_mut);
    registry.map(work).unwrap_or_default()
}

impl Registry {
    /// Makes an empty registry, and clears the counts that a forked child has from its parent.
    pub fn new(clock: Clock) -> Self {
        OPEN_RANGES.reset();
        QUEUED_EVENTS.reset();
        Self {
            clock,
            is_recording: !HAS_CUDA_STARTED.load(Ordering::Relaxed),
            window_start: 0,
            dropped: 0,
            logs: BTreeMap::new(),
            queue: Vec::new(),
            ids: RangeIds::default(),
            started: BTreeMap::new(),
            handovers: Vec::new(),
            thread_names: BTreeMap::new(),
            stream_names: BTreeMap::new(),
            range_threads: HashSet::new(),
            unsent_range_threads: Vec::new(),
            backward_callers: BTreeMap::new(),
        }
    }

    pub fn log_of(&mut self, thread: u32) -> SharedLog {
        let new_log = || Arc::new(Mutex::new(ThreadLog::new(self.clock, self.is_recording)));
        self.logs.entry(thread).or_insert_with(new_log).clone()
    }

    /// Collects the counts of a thread that has let go of its log, and frees the log if it is empty.
    pub fn on_thread_exit(&mut self, thread: u32) {
        if let Some(log) = self.logs.get(&thread)
            && !flush_log(log, &mut self.dropped)
        {
            self.logs.remove(&thread);
        }
    }

    /// Collects the counts of all logs, and frees the empty logs of threads that have ended.
    pub fn flush_logs(&mut self) {
        self.logs.retain(|_, log| flush_log(log, &mut self.dropped));
    }

    /// Has a reader told that the label's thread opens ranges in `domain`, so that it can decide
    /// whose ranges the thread's work belongs to. Returns false if this range does not count.
    pub fn announce(&mut self, domain: Handle, label: &Label) -> bool {
        if label.operator_name().is_some() {
            return false;
        }
        if self.range_threads.len() < MAX_RANGE_THREADS
            && self.range_threads.insert((label.thread, domain))
        {
            self.unsent_range_threads.push(RangeThread {
                thread: label.thread,
                domain: label.domain.to_string(),
            });
        }
        true
    }

    /// Ends the oldest range of the process, if too many are open.
    pub fn make_room_for_range(&mut self) {
        if !OPEN_RANGES.is_reached() {
            return;
        }
        self.flush_logs();
        if !OPEN_RANGES.is_reached() {
            return;
        }
        let logs = self.logs.values();
        let pushed = logs.filter_map(|log| Some((lock(log).oldest_start()?, log)));
        let oldest_started = self.started.values().next().map(|range| range.start);
        if let Some((start, log)) = pushed.min_by_key(|&(start, _)| start)
            && oldest_started.is_none_or(|other| start < other)
        {
            let mut log = lock(log);
            log.evict_oldest();
            self.dropped += log.flush_counts();
        } else if let Some((id, range)) = self.started.pop_first() {
            self.close(id, &range);
            self.dropped += 1;
        }
    }

    /// Returns the new range's id.
    pub fn start(&mut self, label: Label) -> u32 {
        self.make_room_for_range();
        let id = self.ids.next();
        let range = StartedRange {
            label,
            start: Moment::in_registry(self.clock),
            is_queued: self.has_room(),
        };
        if range.is_queued {
            self.enqueue_at(range.start, id, EventKind::RangeStart(range.label.clone()));
        }
        self.started.insert(id, range);
        OPEN_RANGES.add(1);
        id
    }

    pub fn end(&mut self, id: u32, thread: u32) {
        let Some(range) = self.started.remove(&id) else {
            return;
        };
        self.close(id, &range);
        self.dropped += u64::from(self.is_recording && !range.is_queued);
        if range.is_queued && thread != range.label.thread {
            self.handovers.push(RangeHandover { id, thread });
        }
    }

    /// There is always room for an end, without which a range would last for ever.
    fn close(&mut self, id: u32, range: &StartedRange) {
        OPEN_RANGES.add(-1);
        if range.is_queued {
            self.enqueue(id, EventKind::RangeEnd);
        }
    }

    pub fn name_thread(&mut self, thread: u32, name: Arc<str>) {
        if self.thread_names.len() < MAX_NAMES {
            self.thread_names.insert(thread, name);
        } else {
            self.dropped += 1;
        }
    }

    /// Queues the name at once if there is room, so that it comes before the thread's next range.
    pub fn name_thread_now(&mut self, thread: u32, name: Arc<str>) {
        if self.has_room() {
            let label = Label::new(thread, "", name);
            self.enqueue(FIRST_ID, EventKind::ThreadName(label));
        } else {
            self.name_thread(thread, name);
        }
    }

    pub fn name_stream(&mut self, stream: u32, name: Arc<str>) {
        if self.stream_names.len() < MAX_NAMES {
            self.stream_names.insert(stream, name);
        } else {
            self.dropped += 1;
        }
    }

    /// There is always room for this mark, without which work would go to another thread's ranges.
    pub fn mark_backward_caller(&mut self, thread: u32, caller: u32) {
        self.backward_callers.insert(thread, caller);
        let label = Label::of_backward_pass(thread, caller);
        self.enqueue(FIRST_ID, EventKind::Mark(label));
    }

    fn has_room(&self) -> bool {
        self.is_recording && !QUEUED_EVENTS.is_reached()
    }

    fn enqueue(&mut self, id: u32, kind: EventKind) {
        self.enqueue_at(Moment::in_registry(self.clock), id, kind);
    }

    /// Queues an event, unless the process is between windows.
    pub fn enqueue_at(&mut self, moment: Moment, id: u32, kind: EventKind) {
        if self.is_recording {
            self.queue.push(UnsortedEvent { moment, id, kind });
            QUEUED_EVENTS.add(1);
        }
    }
}

/// Flushes the log's counts. Returns whether the log is still needed, by its thread or for what it
/// holds.
fn flush_log(log: &SharedLog, dropped: &mut u64) -> bool {
    let is_in_use = Arc::strong_count(log) > 1;
    let Some(mut log) = lock_unless_stuck(log) else {
        return true;
    };
    *dropped += log.flush_counts();
    is_in_use || !log.is_empty()
}
