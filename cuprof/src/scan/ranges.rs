//! Following NVTX ranges as they start and end.

use std::collections::{BTreeMap, HashMap};

use crate::format::{Detail, Event, Label, Process};

/// Beyond this many at once, the program has forgotten to end them, and we forget the oldest.
const MAX_OPEN: usize = 65_536;
/// Work counts for this many of its thread's ranges, from the innermost.
const MAX_DEPTH: usize = 32;

/// With its domain, and without the numbers that PyTorch's `emit_nvtx` gives each operation.
pub fn name_of(label: &Label) -> String {
    let numbers = [", seq = ", ", op_id = ", ", stashed seq = "];
    let end = numbers.iter().filter_map(|it| label.text.find(it)).min();
    let text = &label.text[..end.unwrap_or(label.text.len())];
    match label.domain.is_empty() {
        true => text.to_owned(),
        false => format!("{}:{text}", label.domain),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Range<T> {
    /// Whatever its follower knows it by.
    pub tag: T,
    pub start: u64,
    pub end: u64,
}

/// A thread, and the number of a range among all that have started.
type Position = (u32, u64);

#[derive(Debug)]
pub struct OpenRanges<'a, T> {
    windows: &'a [(u64, u64)],
    main_thread: u32,
    /// With each range's id.
    open: BTreeMap<Position, (u32, Range<T>)>,
    positions: HashMap<u32, Position>,
    started: u64,
    now: u64,
}

impl<'a, T> OpenRanges<'a, T> {
    pub fn new(process: &'a Process) -> Self {
        Self {
            windows: &process.windows,
            main_thread: process.identity.pid,
            open: BTreeMap::new(),
            positions: HashMap::new(),
            started: 0,
            now: 0,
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
                    self.started += 1;
                    let (position, start) = ((label.thread, self.started), event.start);
                    self.positions.insert(event.id, position);
                    self.open.insert(
                        position,
                        (
                            event.id,
                            Range {
                                tag,
                                start,
                                end: start,
                            },
                        ),
                    );
                }
            }
            Detail::RangeEnd => closed.extend(self.close(event.id, event.start)),
            _ => {}
        }
        closed
    }

    fn make_room(&mut self, start: &Event) -> Option<Range<T>> {
        let oldest = self
            .open
            .values()
            .next()
            .filter(|_| self.open.len() >= MAX_OPEN);
        let id = oldest
            .filter(|_| !self.positions.contains_key(&start.id))
            .map_or(start.id, |it| it.0);
        self.close(id, start.start)
    }

    fn close(&mut self, id: u32, time: u64) -> Option<Range<T>> {
        let (_, range) = self.open.remove(&self.positions.remove(&id)?)?;
        Some(Range {
            end: time.max(range.start),
            ..range
        })
    }

    /// They end with their window, or with the last event if that never ended. Inner ones come first.
    pub fn close_all(&mut self) -> Vec<Range<T>> {
        let window_end = self.windows.first().map(|window| window.1);
        let end = window_end
            .filter(|&end| end != u64::MAX)
            .unwrap_or(self.now);
        let ids = Vec::from_iter(self.open.values().rev().map(|&(id, _)| id));
        ids.into_iter()
            .filter_map(|id| self.close(id, end))
            .collect()
    }

    /// The ranges that `thread` is in, from the innermost. A thread that is in none is taken to
    /// work for the main thread, as PyTorch's does that runs the backward pass.
    pub fn around(&self, thread: u32) -> impl Iterator<Item = &T> {
        let of = |thread: u32| self.open.range((thread, 0)..=(thread, u64::MAX)).rev();
        let ranges = match of(thread).next() {
            Some(_) => of(thread),
            None => of(self.main_thread),
        };
        ranges.take(MAX_DEPTH).map(|(_, (_, range))| &range.tag)
    }
}
