//! A process's longest gaps between GPU activity, and what its host was doing in each.
//!
//! A gap shows only at its end, so the latest calls and ranges are kept to explain it. If a gap held
//! more of them than are kept, the events are read again up to that gap.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use cuprof_format::{Event, Process, Recording};

use crate::filter::Filter;
use crate::join::{Consumer, Item, Join, Range, Selection};
use crate::model;

/// How many of the longest gaps a report has.
pub const MAX_GAPS: usize = 10;
const MAX_HISTORY: usize = 1 << 14;

#[derive(Clone, Debug, Default)]
pub struct Gaps {
    /// The longest gap comes first.
    longest: Vec<Gap>,
    /// The latest calls, with the ids of their names.
    calls: History<u32>,
    closed_ranges: History<Rc<Range>>,
}

#[derive(Clone, Debug)]
struct Gap {
    device: u8,
    start: u64,
    end: u64,
    /// The id of the name of the call that overlaps the gap most, and that overlap.
    call: Option<(u32, u64)>,
    /// The innermost range at the gap's middle.
    range: Option<Rc<Range>>,
    /// Whether the history lacked some of the gap's calls or ranges.
    needs_second_reading: bool,
}

impl Gaps {
    pub fn add_call(&mut self, event: &Event, name: u32) {
        self.calls.push(event.start, event.end(), name);
    }

    /// A range that never ended covers every gap after its start.
    pub fn add_range(&mut self, event: &Event, range: &Rc<Range>, is_unended: bool) {
        let end = if is_unended { u64::MAX } else { event.end() };
        for gap in &mut self.longest {
            gap.consider_range(range, end);
        }
        self.closed_ranges.push(range.start, end, range.clone());
    }

    pub fn add_gap(&mut self, device: u8, start: u64, end: u64) {
        let is_as_long = |gap: &Gap| gap.end - gap.start >= end - start;
        if self.longest.get(MAX_GAPS - 1).is_some_and(is_as_long) {
            return;
        }
        let mut gap = Gap {
            device,
            start,
            end,
            call: None,
            range: None,
            needs_second_reading: self.calls.lacks(start) || self.closed_ranges.lacks(start),
        };
        for call in self.calls.since(start) {
            gap.consider_call(call.value, call.start, call.end);
        }
        for range in self.closed_ranges.since(start) {
            gap.consider_range(&range.value, range.end);
        }
        self.longest
            .insert(self.longest.partition_point(is_as_long), gap);
        self.longest.truncate(MAX_GAPS);
    }

    /// Returns the gaps as those of process 0.
    pub fn finish(mut self, recording: &Recording, process: &Process) -> Result<Vec<model::Gap>> {
        let mut unexplained = SecondReading(Vec::new());
        for gap in self
            .longest
            .iter_mut()
            .filter(|gap| gap.needs_second_reading)
        {
            (gap.call, gap.range) = (None, None);
            unexplained.0.push(gap);
        }
        if let Some(last) = unexplained.0.iter().map(|gap| gap.end).max() {
            let mut join = Join::new(recording, process, &Filter::default())?;
            for event in recording
                .events(process)
                .take_while(|event| event.start <= last)
            {
                join.add(process, &event, &mut unexplained)?;
            }
            join.finish(process, &mut unexplained)?;
        }
        let rows = self.longest.into_iter().map(|gap| model::Gap {
            process: 0,
            device: gap.device,
            start_ns: gap.start,
            duration_ns: gap.end - gap.start,
            call: gap.call.map(|(name, _)| process.name(name).into()),
            call_ns: gap.call.map(|(_, overlap)| overlap),
            range: gap.range.map(|range| range.name.to_string()),
        });
        Ok(rows.collect())
    }
}

impl Gap {
    fn consider_call(&mut self, name: u32, start: u64, end: u64) {
        let overlap = end.min(self.end).saturating_sub(start.max(self.start));
        if overlap > self.call.map_or(0, |(_, most)| most) {
            self.call = Some((name, overlap));
        }
    }

    fn consider_range(&mut self, range: &Rc<Range>, end: u64) {
        let middle = self.start + (self.end - self.start) / 2;
        if (range.start..=end).contains(&middle)
            && (self.range.as_ref()).is_none_or(|innermost| range.start > innermost.start)
        {
            self.range = Some(range.clone());
        }
    }
}

struct SecondReading<'a>(Vec<&'a mut Gap>);

impl Consumer for SecondReading<'_> {
    fn add(&mut self, _: &Selection, event: &Event, item: Item) -> Result<()> {
        for gap in &mut self.0 {
            match item {
                Item::Call { call, .. } => gap.consider_call(call.name, event.start, event.end()),
                Item::RangeEnd {
                    range, is_unended, ..
                } => gap.consider_range(range, if is_unended { u64::MAX } else { event.end() }),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The latest intervals of one kind, in the order in which they came.
#[derive(Clone, Debug)]
struct History<T> {
    entries: VecDeque<Entry<T>>,
    /// The latest end among the entries that have been dropped.
    forgotten_until: Option<u64>,
}

#[derive(Clone, Debug)]
struct Entry<T> {
    start: u64,
    end: u64,
    /// The latest end of this entry and all before it.
    latest_end: u64,
    value: T,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            forgotten_until: None,
        }
    }
}

impl<T> History<T> {
    fn push(&mut self, start: u64, end: u64, value: T) {
        let latest_end = self
            .entries
            .back()
            .map_or(end, |last| last.latest_end.max(end));
        if self.entries.len() == MAX_HISTORY {
            self.forgotten_until = self.entries.pop_front().map(|first| first.latest_end);
        }
        self.entries.push_back(Entry {
            start,
            end,
            latest_end,
            value,
        });
    }

    /// Returns whether an entry that ends at `time` or later has been dropped.
    fn lacks(&self, time: u64) -> bool {
        self.forgotten_until.is_some_and(|end| end >= time)
    }

    /// Returns at least the entries that end at `time` or later.
    fn since(&self, time: u64) -> impl Iterator<Item = &Entry<T>> {
        let first = self
            .entries
            .partition_point(|entry| entry.latest_end < time);
        self.entries.range(first..)
    }
}
