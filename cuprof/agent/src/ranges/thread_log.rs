//! One thread's pushes, pops and marks.

use std::mem;

use cupti_safe::injection::nvtx::{DEFAULT_DOMAIN, Handle};

use super::limits::{LocalCount, OPEN_RANGES, QUEUED_EVENTS};
use super::queue::{Action, FIRST_ID, Moment, Queue, RangeIds};
use super::stack::{PushedRange, Stack};
use super::text::Text;
use crate::clock::Clock;

#[derive(Debug)]
pub struct ThreadLog {
    clock: Clock,
    ids: RangeIds,
    /// A thread uses few domains, and has a stack for each.
    stacks: Vec<Stack>,
    open_ranges: LocalCount,
    /// Events are queued until CUDA starts, and in a window.
    is_recording: bool,
    queue: Queue,
    /// This empty queue takes the other's place while the agent's thread reads that.
    spare_queue: Queue,
    queued_events: LocalCount,
    /// Whether any open range may have a start that is not queued.
    has_unqueued_starts: bool,
    dropped: u64,
}

/// The thread itself calls these methods.
impl ThreadLog {
    pub fn new(clock: Clock, is_recording: bool) -> Self {
        Self {
            clock,
            ids: RangeIds::default(),
            stacks: Vec::new(),
            open_ranges: LocalCount::new(&OPEN_RANGES),
            is_recording,
            queue: Queue::default(),
            spare_queue: Queue::default(),
            queued_events: LocalCount::new(&QUEUED_EVENTS),
            has_unqueued_starts: false,
            dropped: 0,
        }
    }

    /// Returns whether the registry has to hear of this push before it is made.
    #[inline]
    pub fn needs_registry(&self, domain: Handle, text: Text) -> bool {
        let stack = self.stacks.iter().find(|stack| stack.domain == domain);
        let is_known = stack.is_some_and(|stack| stack.is_announced || text.is_operator());
        !is_known || self.open_ranges.is_at_limit()
    }

    /// Returns the stack of `domain`, which is made at its first use.
    #[inline]
    pub fn stack(&mut self, domain: Handle) -> &mut Stack {
        let known = self.stacks.iter().position(|stack| stack.domain == domain);
        let index = known.unwrap_or(self.stacks.len());
        if known.is_none() {
            self.stacks.push(Stack::new(domain));
        }
        &mut self.stacks[index]
    }

    /// Returns the new range's depth, from 0.
    #[inline]
    pub fn push(&mut self, domain: Handle, text: Text) -> usize {
        let range = PushedRange {
            id: self.ids.next(),
            start: Moment::in_thread_log(self.clock),
            is_queued: self.has_room(),
        };
        if range.is_queued {
            self.enqueue(range.start, range.id, Action::Push, domain, text);
        } else {
            self.has_unqueued_starts = true;
        }
        self.open_ranges.add(1);
        let stack = self.stack(domain);
        stack.push(range, text);
        stack.depth() - 1
    }

    /// Returns the depth that the range had, or `None` if there was no range.
    #[inline]
    pub fn pop(&mut self, domain: Handle) -> Option<usize> {
        let stack = (self.stacks.iter_mut()).find(|stack| stack.domain == domain)?;
        let depth = stack.depth().checked_sub(1)?;
        if let Some(range) = stack.pop() {
            self.end(range);
            self.dropped += u64::from(self.is_recording && !range.is_queued);
        }
        Some(depth)
    }

    pub fn mark(&mut self, domain: Handle, text: Text) {
        if self.has_room() {
            let now = Moment::in_thread_log(self.clock);
            self.enqueue(now, FIRST_ID, Action::Mark, domain, text);
        } else if self.is_recording {
            self.dropped += 1;
        }
    }

    /// Pops all ranges of a thread that is ending, and forgets its stacks.
    pub fn end_open_ranges(&mut self) {
        while let Some(domain) = self.stacks.last().map(|stack| stack.domain) {
            while self.pop(domain).is_some() {}
            self.stacks.pop();
        }
    }

    /// Returns the domain and the text of each open range, in the order of their pushes.
    pub fn open_ranges(&mut self) -> impl Iterator<Item = (Handle, Text<'_>)> {
        let mut open = Vec::new();
        for stack in &mut self.stacks {
            let domain = stack.domain;
            open.extend(stack.ranges().map(|(range, text)| (*range, domain, text)));
        }
        open.sort_by_key(|(range, ..)| (range.start, range.id));
        open.into_iter().map(|(_, domain, text)| (domain, text))
    }

    /// There is always room for an end, without which a range would last for ever.
    #[inline]
    fn end(&mut self, range: PushedRange) {
        self.open_ranges.add(-1);
        if self.is_recording && range.is_queued {
            let now = Moment::in_thread_log(self.clock);
            self.enqueue(now, range.id, Action::Pop, DEFAULT_DOMAIN, Text::EMPTY);
        }
    }

    fn has_room(&self) -> bool {
        self.is_recording && !self.queued_events.is_at_limit()
    }

    #[inline]
    fn enqueue(&mut self, moment: Moment, id: u32, action: Action, domain: Handle, text: Text) {
        self.queue.add(moment, id, action, domain, text);
        self.queued_events.add(1);
    }
}

/// Any thread may call these methods, on behalf of the registry.
impl ThreadLog {
    /// Brings the process's counts up to date. Returns how many events the log has dropped since
    /// the last call.
    pub fn flush_counts(&mut self) -> u64 {
        self.open_ranges.flush();
        self.queued_events.flush();
        mem::take(&mut self.dropped)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.oldest_start().is_none()
    }

    pub fn oldest_start(&self) -> Option<Moment> {
        let oldest = self.stacks.iter().filter_map(Stack::oldest);
        oldest.map(|range| range.start).min()
    }

    /// Ends the oldest open range, and counts it as dropped.
    pub fn evict_oldest(&mut self) {
        let stacks = (self.stacks.iter_mut()).filter_map(|stack| Some((stack.oldest()?, stack)));
        if let Some((range, stack)) = stacks.min_by_key(|(range, _)| (range.start, range.id)) {
            stack.evict_oldest();
            self.end(range);
            self.dropped += 1;
        }
    }

    /// Starts queueing events, of which the first are the starts of the open ranges.
    pub fn resume(&mut self) {
        for (range, _) in self.stacks.iter_mut().flat_map(Stack::ranges) {
            range.is_queued = false;
        }
        self.is_recording = true;
        self.has_unqueued_starts = true;
        self.queue_open_ranges();
    }

    /// Stops queueing events, and discards those that are queued.
    pub fn pause(&mut self) {
        self.is_recording = false;
        self.swap_queues();
        self.queue = Queue::default();
    }

    /// Returns the queued events. Give the queue to [`Self::reuse`] once it has been drained.
    pub fn take_queue(&mut self) -> Queue {
        self.queue_open_ranges();
        self.swap_queues()
    }

    pub fn reuse(&mut self, drained: Queue) {
        if self.is_recording {
            self.spare_queue = drained;
        }
    }

    fn swap_queues(&mut self) -> Queue {
        self.queued_events.add(-(self.queue.len() as isize));
        mem::replace(&mut self.queue, mem::take(&mut self.spare_queue))
    }

    /// Queues the starts that had no room or no window, with their own times.
    fn queue_open_ranges(&mut self) {
        if !mem::take(&mut self.has_unqueued_starts) {
            return;
        }
        let mut unqueued = Vec::new();
        for stack in &mut self.stacks {
            let domain = stack.domain;
            let ranges = stack.ranges().filter(|(range, _)| !range.is_queued);
            unqueued.extend(ranges.map(|(range, text)| (range, domain, text)));
        }
        // The ids give the order of pushes in different domains at the same time.
        unqueued.sort_by_key(|(range, ..)| range.id);
        self.queued_events.add(unqueued.len() as isize);
        for (range, domain, text) in unqueued {
            range.is_queued = true;
            (self.queue).add(range.start, range.id, Action::Push, domain, text);
        }
    }
}
