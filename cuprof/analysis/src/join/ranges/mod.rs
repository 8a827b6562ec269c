//! Following NVTX ranges as they start and end.

mod employers;
#[cfg(test)]
mod tests;
mod threads;

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::rc::Rc;

use cuprof_format::{Event, EventKind, Label, Process, Role};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::item::{Range, name_of};
use employers::{Employers, NameHash, OwnRange};
use threads::Threads;

/// Beyond this many ranges at once, the program has forgotten to end them, and the oldest is ended.
const MAX_OPEN: usize = 65_536;
/// Work counts for this many of a thread's ranges, from the innermost.
const MAX_DEPTH: usize = 128;
/// Beyond this many threads, those that are in no range are forgotten.
const MAX_THREADS: usize = 4 * MAX_OPEN;

#[derive(Clone, Debug)]
pub struct ClosedRange {
    pub range: Rc<Range>,
    pub end: u64,
}

#[derive(Clone, Debug)]
struct OpenRange {
    range: Rc<Range>,
    correlation_id: u32,
    name: NameHash,
    /// This is `None` if a library opened the range, and not the program.
    own: Option<OwnRange>,
    /// The thread that started the range, and the thread that will end it.
    threads: [u32; 2],
}

#[derive(Clone, Debug)]
pub struct OpenRanges {
    /// The index of the process's window that the events have reached.
    window: usize,
    /// The open ranges, by their numbers.
    open: BTreeMap<u64, OpenRange>,
    /// The ranges that each thread is in, from the outermost.
    by_thread: FxHashMap<u32, VecDeque<OpenRange>>,
    numbers_by_id: FxHashMap<u32, u64>,
    /// The ids of the ranges that were still open as the last window ended.
    cut_ids: FxHashSet<u32>,
    closed: VecDeque<ClosedRange>,
    threads: Threads,
    employers: Employers,
    /// The threads that the latest call's thread may be working for.
    latest_employers: Vec<u32>,
    /// The ranges around the latest call, from the outermost.
    latest_ranges: Rc<[Rc<Range>]>,
    started: u64,
    now: u64,
    was_too_full: bool,
    was_too_deep: bool,
    /// How many of the workers' launches lack a range, since several threads may have asked for them.
    ambiguous_launches: u64,
}

impl OpenRanges {
    pub fn new(process: &Process) -> Self {
        Self {
            window: 0,
            open: BTreeMap::new(),
            by_thread: FxHashMap::default(),
            numbers_by_id: FxHashMap::default(),
            cut_ids: FxHashSet::default(),
            closed: VecDeque::new(),
            threads: Threads::new(process),
            employers: Employers::default(),
            latest_employers: Vec::new(),
            latest_ranges: Rc::new([]),
            started: 0,
            now: 0,
            was_too_full: false,
            was_too_deep: false,
            ambiguous_launches: 0,
        }
    }

    /// Takes in the process's new metadata. Returns false if that changes the past.
    pub fn update(&mut self, process: &Process) -> bool {
        let is_unchanged = |open: &OpenRange| {
            open.threads == threads_of(process, open.correlation_id, &open.range.label)
        };
        self.open.values().all(is_unchanged) && self.threads.update(process)
    }

    /// Takes each event in turn, and returns the range that the event starts. Afterwards,
    /// [`Self::next_closed`] has the ranges that are over.
    pub fn follow(&mut self, process: &Process, event: &Event) -> Option<Rc<Range>> {
        if matches!(event.kind, EventKind::Gpu(_)) {
            return None;
        }
        // An end that came between two windows was not recorded.
        while (process.windows.get(self.window + 1)).is_some_and(|&(start, _)| start <= event.start)
        {
            self.cut_ids = self.numbers_by_id.keys().copied().collect();
            self.close_all(process);
            self.window += 1;
        }
        self.now = self.now.max(event.end());

        match &event.kind {
            EventKind::RangeStart(label) => return Some(self.start(process, event, label)),
            EventKind::RangeEnd => {
                // Only a range that ends by itself is learnt from.
                if let Some((own, thread)) = self.close(event.correlation_id, event.start) {
                    self.employers.learn_from_range(thread, own);
                }
            }
            EventKind::ThreadName(label) => self.threads.name(label.thread, &label.text),
            EventKind::Mark(label) => self.threads.mark(label),
            EventKind::Call(call) if call.role == Role::Launch => self.launch(call.thread),
            EventKind::Call(call) if call.role.starts_work() => self.find_employers(call.thread),
            _ => {}
        }
        None
    }

    pub fn next_closed(&mut self) -> Option<ClosedRange> {
        self.closed.pop_front()
    }

    /// Closes all ranges, from the innermost. They end with their window, or with the last event if
    /// that window never ended.
    pub fn close_all(&mut self, process: &Process) {
        let window_end = process.windows.get(self.window).map(|&(_, end)| end);
        let end = window_end
            .filter(|&end| end != u64::MAX)
            .unwrap_or(self.now);
        while let Some((_, last)) = self.open.last_key_value() {
            self.close(last.correlation_id, end);
        }
    }

    /// Returns the ranges that the work of the latest call belongs to, from the outermost. They are
    /// those of the thread that `thread` [works for](threads), and then its own. If it may be
    /// working for any of several threads, only the names that are open on all of them count.
    pub fn around_latest_call(&mut self, thread: u32) -> Rc<[Rc<Range>]> {
        let latest = self.latest_ranges.iter().rev().map(|range| range.number);
        let innermost = || self.ranges_for(thread).take(MAX_DEPTH);
        if !innermost().map(|open| open.range.number).eq(latest) {
            let mut ranges: Vec<_> = innermost().map(|open| open.range.clone()).collect();
            ranges.reverse();
            self.latest_ranges = ranges.into();
        }
        self.was_too_deep |= self.latest_ranges.len() == MAX_DEPTH
            && self.ranges_for(thread).nth(MAX_DEPTH).is_some();
        self.latest_ranges.clone()
    }

    pub fn is_worker(&self, thread: u32) -> bool {
        self.threads.is_worker(thread)
    }

    /// Returns a sentence for each limit that has changed a result.
    pub fn limits_met(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.was_too_full {
            sentences.push(format!(
                "over {MAX_OPEN} NVTX ranges were open at once, so the oldest were ended early"
            ));
        }
        if self.was_too_deep {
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

    fn launch(&mut self, thread: u32) {
        self.threads.launch(thread);
        if self.is_worker(thread) {
            self.employers.on_worker_launch();
        } else {
            self.employers.on_launch(thread);
        }
        self.find_employers(thread);
        self.ambiguous_launches += u64::from(self.do_employers_differ());
    }

    fn find_employers(&mut self, thread: u32) {
        self.latest_employers.clear();
        self.threads.note_if_worker(thread);
        match self.threads.backward_caller(thread) {
            Some(caller) if !self.is_worker(caller) => self.latest_employers.push(caller),
            _ if self.is_worker(thread) => {
                (self.employers).add_candidates(self.threads.lead(), &mut self.latest_employers);
            }
            _ => {}
        }
    }

    fn do_employers_differ(&self) -> bool {
        let employers = &self.latest_employers;
        let mut ranges = employers.iter().flat_map(|&thread| self.own_ranges(thread));
        employers.len() > 1 && !ranges.all(|range| self.is_open_on_all(range.name, employers))
    }

    fn start(&mut self, process: &Process, event: &Event, label: &Label) -> Rc<Range> {
        self.make_room(event);
        self.started += 1;
        let mut open = OpenRange {
            range: Rc::new(Range {
                number: self.started,
                start: event.start,
                is_continued: self.cut_ids.remove(&event.correlation_id),
                name: name_of(label),
                label: label.clone(),
            }),
            correlation_id: event.correlation_id,
            name: FxBuildHasher.hash_one((&label.domain, &label.text)),
            own: None,
            threads: threads_of(process, event.correlation_id, label),
        };
        let is_lead_in_range = self.ranges_of(self.threads.lead()).next().is_some();
        let own = OwnRange {
            name: open.name,
            launches_at_start: self.employers.launches_so_far(label.thread),
        };
        for thread in distinct(open.threads) {
            if self.threads.enter_range(thread, label, is_lead_in_range) {
                open.own = Some(own);
                self.employers.on_range_change(thread, open.own);
            }
        }
        for thread in distinct(open.threads) {
            let ranges = self.by_thread.entry(thread).or_default();
            ranges.push_back(open.clone());
        }
        let range = open.range.clone();
        self.numbers_by_id
            .insert(event.correlation_id, self.started);
        self.open.insert(self.started, open);
        range
    }

    /// Ends the range that has the new one's id, or else the oldest if there are too many.
    fn make_room(&mut self, start: &Event) {
        self.close(start.correlation_id, start.start);
        if self.open.len() >= MAX_OPEN
            && let Some((_, oldest)) = self.open.first_key_value()
        {
            self.was_too_full = true;
            self.close(oldest.correlation_id, start.start);
        }
        if self.by_thread.len() >= MAX_THREADS {
            self.by_thread.retain(|_, ranges| !ranges.is_empty());
        }
    }

    /// Returns the range and the thread that started it, if the range is the program's own.
    fn close(&mut self, correlation_id: u32, time: u64) -> Option<(OwnRange, u32)> {
        let number = self.numbers_by_id.remove(&correlation_id)?;
        let open = self.open.remove(&number)?;
        for thread in distinct(open.threads) {
            let ranges = self.by_thread.entry(thread).or_default();
            ranges.remove(ranges.partition_point(|other| other.range.number < number));
            if open.own.is_some() {
                let innermost = self.own_ranges(thread).next();
                self.employers.on_range_change(thread, innermost);
            }
        }
        self.closed.push_back(ClosedRange {
            end: time.max(open.range.start),
            range: open.range,
        });
        Some((open.own?, open.threads[0]))
    }

    /// Returns the ranges of [`Self::around_latest_call`], from the innermost.
    fn ranges_for(&self, thread: u32) -> impl Iterator<Item = &OpenRange> {
        let first_employer = self.latest_employers.first().into_iter();
        let borrowed = first_employer.flat_map(|&employer| self.ranges_of(employer));
        let borrowed = borrowed.take(MAX_DEPTH + 1).filter(move |open| {
            !open.threads.contains(&thread)
                && self.is_open_on_all(open.name, &self.latest_employers[1..])
        });
        self.ranges_of(thread).chain(borrowed)
    }

    fn is_open_on_all(&self, name: NameHash, threads: &[u32]) -> bool {
        (threads.iter()).all(|&thread| self.own_ranges(thread).any(|open| open.name == name))
    }

    /// Returns the program's own ranges on `thread`, from the innermost.
    fn own_ranges(&self, thread: u32) -> impl Iterator<Item = OwnRange> {
        let ranges = self.ranges_of(thread).take(MAX_DEPTH);
        ranges.filter_map(|open| open.own)
    }

    /// Returns the ranges that `thread` is in, from the innermost.
    fn ranges_of(&self, thread: u32) -> impl Iterator<Item = &OpenRange> {
        let ranges = self.by_thread.get(&thread).map(VecDeque::iter);
        ranges.unwrap_or_default().rev()
    }
}

/// Returns the thread that starts a range, and the thread that ends it.
fn threads_of(process: &Process, correlation_id: u32, label: &Label) -> [u32; 2] {
    let ending_thread = process.range_handovers.get(&correlation_id);
    [label.thread, *ending_thread.unwrap_or(&label.thread)]
}

fn distinct(threads: [u32; 2]) -> impl Iterator<Item = u32> {
    let count = if threads[0] == threads[1] { 1 } else { 2 };
    threads.into_iter().take(count)
}
