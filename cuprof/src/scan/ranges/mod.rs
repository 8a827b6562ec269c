//! Following NVTX ranges as they start and end.

mod employers;
#[cfg(test)]
mod tests;
mod threads;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::format::{Detail, Event, Label, Process, Role};
use employers::{Employers, NameHash, OwnRange};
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
    name: NameHash,
    /// `None` if a library opened it, and not the program.
    own: Option<OwnRange>,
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
    employers: Employers,
    started: u64,
    now: u64,
    was_too_full: bool,
    was_too_deep: Cell<bool>,
    /// How many of the workers' launches lack a range, since several threads may have asked for them.
    ambiguous_launches: u64,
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
            employers: Employers::default(),
            started: 0,
            now: 0,
            was_too_full: false,
            was_too_deep: Cell::new(false),
            ambiguous_launches: 0,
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
            Detail::RangeEnd => {
                self.learn_from_range(event.id);
                closed.extend(self.close(event.id, event.start));
            }
            Detail::ThreadName(label) => self.threads.name(label.thread, &label.text),
            Detail::Mark(label) => self.threads.mark(label),
            Detail::Call(call) if call.role == Role::Launch => self.launch(call.thread),
            _ => {}
        }
        closed
    }

    fn launch(&mut self, thread: u32) {
        self.threads.launch(thread);
        if self.is_worker(thread) {
            self.employers.on_worker_launch();
            self.ambiguous_launches += u64::from(self.is_ambiguous(thread));
        } else {
            self.employers.on_launch(thread);
        }
    }

    /// A range that a window cuts short is not learnt from.
    fn learn_from_range(&mut self, id: u32) {
        let range = self.numbers_by_id.get(&id).map(|number| &self.open[number]);
        if let Some((own, thread)) = range.and_then(|range| Some((range.own?, range.threads[0]))) {
            self.employers.learn_from_range(thread, own);
        }
    }

    fn start(&mut self, event: &Event, label: &Label, tag: T) {
        let ending_thread = self.process.range_handovers.get(&event.id).copied();
        let threads = [label.thread, ending_thread.unwrap_or(label.thread)];
        let is_lead_in_range = self.ranges_of(self.threads.lead()).next().is_some();
        self.started += 1;
        let name = FxBuildHasher.hash_one((&label.domain, &label.text));
        let launches_at_start = self.employers.launches_so_far(label.thread);
        let mut own = None;
        for thread in threads {
            if self.by_thread.insert((thread, self.started))
                && self.threads.enter_range(thread, label, is_lead_in_range)
            {
                own = Some(OwnRange {
                    name,
                    launches_at_start,
                });
                self.employers.on_range_change(thread, own);
            }
        }
        self.numbers_by_id.insert(event.id, self.started);
        let range = OpenRange {
            id: event.id,
            tag,
            name,
            own,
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
            own,
            start,
            threads,
            ..
        } = self.open.remove(&number)?;
        for thread in threads {
            if self.by_thread.remove(&(thread, number)) && own.is_some() {
                let innermost = self.own_ranges(thread).next();
                self.employers.on_range_change(thread, innermost);
            }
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
    /// thread's own, and then those of the thread that it [works for](threads). If that may be any
    /// of several threads, only the ranges whose names are open on all of them count.
    pub fn around(&self, thread: u32) -> impl Iterator<Item = &T> {
        let employers = self.employers_of(thread);
        let of_first =
            (employers.first().copied().into_iter()).flat_map(|first| self.ranges_of(first));
        let borrowed = of_first.take(MAX_DEPTH + 1).filter(move |range| {
            !range.threads.contains(&thread) && self.is_open_on_all(range.name, &employers[1..])
        });
        let ranges = self.ranges_of(thread).chain(borrowed).enumerate();
        ranges.map_while(|(depth, range)| {
            if depth == MAX_DEPTH {
                self.was_too_deep.set(true);
            }
            (depth < MAX_DEPTH).then_some(&range.tag)
        })
    }

    pub fn is_worker(&self, thread: u32) -> bool {
        self.threads.is_worker(thread)
    }

    /// Returns the threads that `thread` may be working for, which are none unless it is a worker.
    fn employers_of(&self, thread: u32) -> Vec<u32> {
        match self.threads.backward_caller(thread) {
            Some(caller) if !self.is_worker(caller) => vec![caller],
            _ if self.is_worker(thread) => self.employers.candidates(self.threads.lead()),
            _ => Vec::new(),
        }
    }

    /// Returns whether `thread` may be working for any of several threads whose ranges differ.
    fn is_ambiguous(&self, thread: u32) -> bool {
        let employers = self.employers_of(thread);
        let mut ranges = employers
            .iter()
            .flat_map(|&employer| self.own_ranges(employer));
        employers.len() > 1 && !ranges.all(|range| self.is_open_on_all(range.name, &employers))
    }

    fn is_open_on_all(&self, name: NameHash, threads: &[u32]) -> bool {
        (threads.iter()).all(|&thread| self.own_ranges(thread).any(|open| open.name == name))
    }

    /// Returns the program's own ranges on `thread`, from the innermost.
    fn own_ranges(&self, thread: u32) -> impl Iterator<Item = OwnRange> {
        let ranges = self.ranges_of(thread).take(MAX_DEPTH);
        ranges.filter_map(|range| range.own)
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
        if let launches @ 1.. = self.ambiguous_launches {
            sentences.push(format!(
                "worker threads made {launches} launches while several threads may have been waiting for them. Those count only for the NVTX ranges that all these threads were in\n\
                 Open the ranges on the worker threads themselves, or put each wait for them in a range that has nothing else in it."
            ));
        }
        sentences
    }
}
