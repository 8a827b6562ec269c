//! Handing the NVTX events and names to the recorder, window by window.

use std::mem;

use super::{FIRST_ID, Ranges};
use cuprof_format::{Event, EventKind, Label, Metadata};

/// This many handovers fit in one note.
const HANDOVERS_PER_NOTE: usize = 10_000;

/// What is ready to be sent.
#[derive(Debug, Default)]
pub struct Unsent {
    pub notes: Vec<Metadata>,
    pub events: Vec<Event>,
}

impl Ranges {
    pub fn note_cuda(&mut self) {
        self.has_cuda_started = true;
    }

    /// Ranges that are open seem to start now, unless their starts are still waiting.
    pub fn resume(&mut self) {
        if self.waiting.is_some() {
            return;
        }
        (self.waiting, self.dropped) = (Some(Vec::new()), 0);
        let now = self.clock.now();
        for range in self.open.values_mut() {
            (range.start, range.is_queued) = (now, false);
        }
        self.has_unqueued_starts = true;
        self.queue_thread_names(now);
        self.mark_latest_callers();
        self.queue_open_ranges();
    }

    pub fn take(&mut self) -> Unsent {
        if self.waiting.is_none() {
            return Unsent::default();
        }
        self.queue_thread_names(self.clock.now());
        self.queue_open_ranges();
        let names = mem::take(&mut self.stream_names).into_iter();
        let mut notes: Vec<Metadata> = names
            .map(|(stream, text)| Metadata::StreamName { stream, text })
            .collect();
        notes.extend(
            self.unsent_range_threads
                .drain(..)
                .map(Metadata::RangeThread),
        );
        for ranges in mem::take(&mut self.handovers).chunks(HANDOVERS_PER_NOTE) {
            notes.push(Metadata::RangeHandovers {
                ranges: ranges.to_vec(),
            });
        }
        let events = self.waiting.replace(Vec::new()).unwrap_or_default();
        Unsent { notes, events }
    }

    /// Returns how many events the window has dropped so far.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Queues no event until [`resume`](Self::resume). Returns what was waiting, and how many
    /// events the window has dropped.
    pub fn pause(&mut self) -> (Unsent, u64) {
        let unsent = self.take();
        self.waiting = None;
        (unsent, self.dropped)
    }

    /// Drops the events from before CUDA's start, if no window opens then. Names stay for a later one.
    pub fn skip_to_next_window(&mut self) {
        self.waiting = None;
    }

    fn queue_thread_names(&mut self, time: u64) {
        for (thread, text) in mem::take(&mut self.thread_names) {
            let label = Label::new(thread, "", text);
            self.queue(time, FIRST_ID, EventKind::ThreadName(label));
        }
    }

    /// Queues the starts that had no room or no window, with their own times.
    fn queue_open_ranges(&mut self) {
        if let Some(waiting) = &mut self.waiting
            && mem::take(&mut self.has_unqueued_starts)
        {
            for (&id, range) in self.open.iter_mut().filter(|(_, range)| !range.is_queued) {
                waiting.push(Event::instant(
                    range.start,
                    id,
                    EventKind::RangeStart(range.label.clone()),
                ));
                range.is_queued = true;
            }
        }
    }
}
