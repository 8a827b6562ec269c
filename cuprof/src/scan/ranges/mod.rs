//! Following NVTX ranges as they start and end.

#[cfg(test)]
mod tests;
mod threads;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::format::{Detail, Event, Label, Process, Role};
pub use threads::AUTOGRAD_THREAD_PREFIX;
use threads::Threads;

/// Beyond this many at once, the program has forgotten to end them, and we end the oldest.
const MAX_OPEN: usize = 65_536;
/// Work counts for this many of a thread's ranges, from the innermost.
const MAX_DEPTH: usize = 128;

/// With its domain, and without the numbers that PyTorch's `emit_nvtx` gives each operation.
pub fn name_of(label: &Label) -> String {
    let text = &label.text[..start_of_operator_numbers(label).unwrap_or(label.text.len())];
    match label.domain.is_empty() {
        true => text.to_owned(),
        false => format!("{}:{text}", label.domain),
    }
}

/// Returns `None` unless the range is one of those that `emit_nvtx` makes.
pub fn start_of_operator_numbers(label: &Label) -> Option<usize> {
    let numbers = [", seq = ", ", op_id = ", ", stashed seq = "];
    numbers
        .iter()
        .filter_map(|number| label.text.find(number))
        .min()
}

#[derive(Clone, Copy, Debug)]
pub struct Range<T> {
    /// Whatever its follower knows it by.
    pub tag: T,
    pub start: u64,
    pub end: u64,
}

#[derive(Debug)]
struct OpenRange<T> {
    /// The id of its events.
    id: u32,
    tag: T,
    start: u64,
    /// The thread that started it, and the thread that will end it.
    threads: [u32; 2],
}

#[derive(Debug)]
pub struct OpenRanges<'a, T> {
    process: &'a Process,
    windows: &'a [(u64, u64)],
    /// By each range's number among all that have started.
    open: BTreeMap<u64, OpenRange<T>>,
    /// Each thread with the number of each range that it is in.
    by_thread: BTreeSet<(u32, u64)>,
    numbers_by_id: HashMap<u32, u64>,
    threads: Threads,
    started: u64,
    now: u64,
    was_too_full: bool,
    was_too_deep: Cell<bool>,
}

impl<'a, T> OpenRanges<'a, T> {
    pub fn new(process: &'a Process) -> Self {
        Self {
            process,
            windows: &process.windows,
            open: BTreeMap::new(),
            by_thread: BTreeSet::new(),
            numbers_by_id: HashMap::new(),
            threads: Threads::new(process),
            started: 0,
            now: 0,
            was_too_full: false,
            was_too_deep: Cell::new(false),
        }
    }

    /// Gives the ranges that are over by `event`. One for which `tag_of` gives none is ignored.
    pub fn follow(
        &mut self,
        event: &Event,
        tag_of: impl FnOnce(&Label) -> Option<T>,
    ) -> Vec<Range<T>> {
        if matches!(event.detail, Detail::Work(_)) {
            return Vec::new();
        }
        // An end that came between two windows was not recorded.
        let mut closed = Vec::new();
        while let [_, next, ..] = self.windows
            && event.start >= next.0
        {
            closed.extend(self.close_all());
            self.windows = &self.windows[1..];
        }
        self.now = self.now.max(event.end());

        match &event.detail {
            Detail::RangeStart(label) => {
                if let Some(tag) = tag_of(label) {
                    closed.extend(self.make_room(event));
                    self.start(event, label, tag);
                }
            }
            Detail::RangeEnd => closed.extend(self.close(event.id, event.start)),
            Detail::ThreadName(label) => self.threads.name(label.thread, &label.text),
            Detail::Call(call) if call.role == Role::Launch => self.threads.launch(call.thread),
            _ => {}
        }
        closed
    }

    fn start(&mut self, event: &Event, label: &Label, tag: T) {
        let ending_thread = self.process.range_handovers.get(&event.id).copied();
        let threads = [label.thread, ending_thread.unwrap_or(label.thread)];
        let is_lead_in_range = self.ranges_of(self.threads.lead()).next().is_some();
        self.started += 1;
        for thread in threads {
            if self.by_thread.insert((thread, self.started)) {
                self.threads.enter_range(thread, label, is_lead_in_range);
            }
        }
        self.numbers_by_id.insert(event.id, self.started);
        let range = OpenRange {
            id: event.id,
            tag,
            start: event.start,
            threads,
        };
        self.open.insert(self.started, range);
    }

    /// Ends the range that has the new one's id, or else the oldest if there are too many.
    fn make_room(&mut self, start: &Event) -> Option<Range<T>> {
        if self.open.len() < MAX_OPEN || self.numbers_by_id.contains_key(&start.id) {
            return self.close(start.id, start.start);
        }
        self.was_too_full = true;
        let oldest = self.open.values().next()?.id;
        self.close(oldest, start.start)
    }

    fn close(&mut self, id: u32, time: u64) -> Option<Range<T>> {
        let number = self.numbers_by_id.remove(&id)?;
        let OpenRange {
            tag,
            start,
            threads,
            ..
        } = self.open.remove(&number)?;
        for thread in threads {
            self.by_thread.remove(&(thread, number));
        }
        let end = time.max(start);
        Some(Range { tag, start, end })
    }

    /// They end with their window, or with the last event if that never ended. Inner ones come first.
    pub fn close_all(&mut self) -> Vec<Range<T>> {
        let window_end = self.windows.first().map(|window| window.1);
        let end = window_end
            .filter(|&end| end != u64::MAX)
            .unwrap_or(self.now);
        let ids: Vec<u32> = self.open.values().rev().map(|range| range.id).collect();
        ids.into_iter()
            .filter_map(|id| self.close(id, end))
            .collect()
    }

    /// Returns the ranges that work launched by `thread` belongs to, from the innermost: the
    /// thread's own, and then those of the thread that it [works for](threads).
    pub fn around(&self, thread: u32) -> impl Iterator<Item = &T> {
        let lead = self.threads.lead_of(thread);
        let of_lead = lead.into_iter().flat_map(|lead| self.ranges_of(lead));
        let borrowed = of_lead.filter(move |range| !range.threads.contains(&thread));
        let ranges = self.ranges_of(thread).chain(borrowed).enumerate();
        ranges.map_while(|(depth, range)| {
            if depth == MAX_DEPTH {
                self.was_too_deep.set(true);
            }
            (depth < MAX_DEPTH).then_some(&range.tag)
        })
    }

    fn ranges_of(&self, thread: u32) -> impl Iterator<Item = &OpenRange<T>> {
        let positions = self.by_thread.range((thread, 0)..=(thread, u64::MAX));
        positions.rev().map(|(_, number)| &self.open[number])
    }

    /// Returns a sentence for each limit that has changed a result.
    pub fn limits_met(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.was_too_full {
            sentences.push(format!(
                "over {MAX_OPEN} NVTX ranges were open at once, so the oldest were ended early"
            ));
        }
        if self.was_too_deep.get() {
            sentences.push(format!(
                "work was launched inside over {MAX_DEPTH} NVTX ranges, and counts only for the innermost {MAX_DEPTH}"
            ));
        }
        sentences
    }
}
