//! Gathers the NVTX events and names for the recorder, window by window.

use std::mem;

use cuprof_format::{Event, EventKind, Label, Metadata};

use super::interruption::lock_unless_stuck;
use super::limits::QUEUED_EVENTS;
use super::queue::{FIRST_ID, Moment, Queue, UnsortedEvent};
use super::registry::{self, Registry, SharedLog};

/// One entry of metadata has room for this many handovers.
const HANDOVERS_PER_ENTRY: usize = 10_000;

/// What is ready to be sent. The metadata has to be sent first.
#[derive(Debug, Default)]
pub struct Unsent {
    pub metadata: Vec<Metadata>,
    pub events: Vec<Event>,
    /// How many events the window has dropped so far.
    pub dropped: u64,
}

/// Starts queueing events for a window. Ranges that are open seem to start now, unless their starts
/// are still queued from before CUDA started.
pub fn resume() {
    registry::with_unless_stuck(|registry| {
        if registry.is_recording {
            return;
        }
        registry.flush_logs();
        registry.is_recording = true;
        registry.dropped = 0;
        registry.window_start = registry.clock.now();

        // A reader needs the names and the callers before any range.
        let earliest = Moment::default();
        queue_thread_names(registry, earliest);
        for (thread, caller) in registry.backward_callers.clone() {
            let mark = EventKind::Mark(Label::of_backward_pass(thread, caller));
            registry.enqueue_at(earliest, FIRST_ID, mark);
        }
        for range in registry.started.values_mut() {
            range.is_queued = false;
        }
        queue_started_ranges(registry);
        for mut log in registry
            .logs
            .values()
            .filter_map(|log| lock_unless_stuck(log))
        {
            log.resume();
        }
    });
}

/// Returns what has been queued since the last call.
pub fn take() -> Unsent {
    registry::with_unless_stuck(|registry| Taken::new(registry, Then::Continue)).into_unsent()
}

/// Returns what has been queued, and queues no more events until [`resume`].
pub fn pause() -> Unsent {
    registry::with_unless_stuck(|registry| Taken::new(registry, Then::Pause)).into_unsent()
}

/// Discards the events from before CUDA's start, if no window opens then. Names stay for a later window.
pub fn skip_to_next_window() {
    registry::with_unless_stuck(|registry| {
        registry.is_recording = false;
        take_queue(registry);
        for mut log in registry
            .logs
            .values()
            .filter_map(|log| lock_unless_stuck(log))
        {
            log.pause();
        }
        registry.flush_logs();
    });
}

/// Returns how many events the window has dropped so far.
pub fn dropped() -> u64 {
    registry::with_unless_stuck(|registry| {
        registry.flush_logs();
        registry.dropped
    })
}

/// What the logs do once their events have been taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Then {
    Continue,
    Pause,
}

/// What is taken under the locks. The slow work of making events is left until they are released.
#[derive(Default)]
struct Taken {
    metadata: Vec<Metadata>,
    registry_events: Vec<UnsortedEvent>,
    thread_queues: Vec<ThreadQueue>,
    window_start: u64,
    dropped: u64,
}

struct ThreadQueue {
    thread: u32,
    log: SharedLog,
    queue: Queue,
}

impl Taken {
    fn new(registry: &mut Registry, then: Then) -> Self {
        let mut taken = Self::default();
        if registry.is_recording {
            queue_thread_names(registry, Moment::in_registry(registry.clock));
            queue_started_ranges(registry);
            taken.metadata = take_metadata(registry);
            taken.registry_events = take_queue(registry);
            for (&thread, log) in &registry.logs {
                let Some(mut locked) = lock_unless_stuck(log) else {
                    continue;
                };
                let queue = locked.take_queue();
                if then == Then::Pause {
                    locked.pause();
                }
                // An empty queue is not given back, so a thread that is idle keeps no memory.
                if !queue.is_empty() {
                    let log = log.clone();
                    taken.thread_queues.push(ThreadQueue { thread, log, queue });
                }
            }
            registry.is_recording = then == Then::Continue;
        }
        registry.flush_logs();
        taken.window_start = registry.window_start;
        taken.dropped = registry.dropped;
        taken
    }

    fn into_unsent(self) -> Unsent {
        let mut events = self.registry_events;
        for mut taken in self.thread_queues {
            taken.queue.drain_into(taken.thread, &mut events);
            if let Some(mut log) = lock_unless_stuck(&taken.log) {
                log.reuse(taken.queue);
            }
        }
        // The sort is stable, so a thread's events with equal times keep their order.
        events.sort_by_key(|event| event.moment);
        let events = (events.into_iter()).map(|event| event.into_event(self.window_start));
        Unsent {
            metadata: self.metadata,
            events: events.collect(),
            dropped: self.dropped,
        }
    }
}

fn take_queue(registry: &mut Registry) -> Vec<UnsortedEvent> {
    QUEUED_EVENTS.add(-(registry.queue.len() as isize));
    mem::take(&mut registry.queue)
}

fn take_metadata(registry: &mut Registry) -> Vec<Metadata> {
    let mut metadata = Vec::new();
    for (stream, name) in mem::take(&mut registry.stream_names) {
        let text = name.to_string();
        metadata.push(Metadata::StreamName { stream, text });
    }
    let range_threads = registry.unsent_range_threads.drain(..);
    metadata.extend(range_threads.map(Metadata::RangeThread));
    for handovers in mem::take(&mut registry.handovers).chunks(HANDOVERS_PER_ENTRY) {
        let ranges = handovers.to_vec();
        metadata.push(Metadata::RangeHandovers { ranges });
    }
    metadata
}

fn queue_thread_names(registry: &mut Registry, moment: Moment) {
    for (thread, name) in mem::take(&mut registry.thread_names) {
        let label = Label::new(thread, "", name);
        registry.enqueue_at(moment, FIRST_ID, EventKind::ThreadName(label));
    }
}

/// Queues the starts that had no room or no window, with their own times.
fn queue_started_ranges(registry: &mut Registry) {
    let mut started = mem::take(&mut registry.started);
    for (&id, range) in started.iter_mut().filter(|(_, range)| !range.is_queued) {
        range.is_queued = true;
        registry.enqueue_at(range.start, id, EventKind::RangeStart(range.label.clone()));
    }
    registry.started = started;
}
