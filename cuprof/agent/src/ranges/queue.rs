//! A thread's NVTX events as they wait to be sent, and how events get their ids and their order.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cuprof_format::{Event, EventKind};
use cupti_safe::injection::nvtx::Handle;

use super::text::{Encoding, Text};
use crate::clock::Clock;

/// CUPTI's own ids for ranges stay below this. Marks and names have this id itself.
pub const FIRST_ID: u32 = 1 << 31;

/// Gives out the ids of ranges. It reserves them in blocks, so that threads do not contend for them.
#[derive(Debug, Default)]
pub struct RangeIds(Range<u32>);

impl RangeIds {
    #[inline]
    pub fn next(&mut self) -> u32 {
        const BLOCK: u32 = 64;
        static RESERVED: AtomicU32 = AtomicU32::new(BLOCK);
        if self.0.is_empty() {
            let first = RESERVED.fetch_add(BLOCK, Relaxed) % FIRST_ID;
            self.0 = first..first + BLOCK;
        }
        self.0.start += 1;
        (self.0.start - 1) | FIRST_ID
    }
}

/// When an event happened. Sorting by this merges the threads' events with the registry's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub time: u64,
    /// A coarse clock gives many events one time. So the registry's events take the odd numbers
    /// in turn, and a thread's event has the even number between two of those.
    sequence: u32,
}

static SEQUENCE: AtomicU32 = AtomicU32::new(0);

impl Moment {
    #[inline]
    pub fn in_thread_log(clock: Clock) -> Self {
        Self {
            time: clock.now(),
            sequence: SEQUENCE.load(Relaxed),
        }
    }

    pub fn in_registry(clock: Clock) -> Self {
        Self {
            time: clock.now(),
            sequence: SEQUENCE.fetch_add(2, Relaxed) + 1,
        }
    }
}

/// An event that has yet to be put in order.
#[derive(Debug)]
pub struct UnsortedEvent {
    pub moment: Moment,
    pub id: u32,
    pub kind: EventKind,
}

impl UnsortedEvent {
    /// Returns the event. If that was before its window, it seems to happen as the window starts.
    pub fn into_event(self, window_start: u64) -> Event {
        Event::instant(self.moment.time.max(window_start), self.id, self.kind)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Push,
    Pop,
    Mark,
}

#[derive(Debug)]
struct Entry {
    moment: Moment,
    id: u32,
    action: Action,
    domain: Handle,
    encoding: Encoding,
    text_bytes: u16,
}

/// One thread's events. Adding one allocates nothing, once the queue has grown to its usual size.
#[derive(Debug, Default)]
pub struct Queue {
    entries: Vec<Entry>,
    /// The entries' texts, one after the other.
    texts: Vec<u8>,
}

impl Queue {
    #[inline]
    pub fn add(&mut self, moment: Moment, id: u32, action: Action, domain: Handle, text: Text) {
        self.texts.extend_from_slice(text.bytes);
        self.entries.push(Entry {
            moment,
            id,
            action,
            domain,
            encoding: text.encoding,
            text_bytes: text.bytes.len() as u16,
        });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Moves the entries to `events`, as those of `thread`. The queue keeps its memory.
    pub fn drain_into(&mut self, thread: u32, events: &mut Vec<UnsortedEvent>) {
        let mut texts = &self.texts[..];
        events.extend(self.entries.drain(..).map(|entry| {
            let (bytes, rest) = texts.split_at(entry.text_bytes.into());
            texts = rest;
            let encoding = entry.encoding;
            let label = || Text { encoding, bytes }.to_label(thread, entry.domain);
            UnsortedEvent {
                moment: entry.moment,
                id: entry.id,
                kind: match entry.action {
                    Action::Push => EventKind::RangeStart(label()),
                    Action::Pop => EventKind::RangeEnd,
                    Action::Mark => EventKind::Mark(label()),
                },
            }
        }));
        self.texts.clear();
    }
}
