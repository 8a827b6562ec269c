//! Which of a process's events the user has chosen.

use super::rows::Recent;
use super::{Filter, Stretches};
use crate::format::{Call, Detail, Event, Process};

#[derive(Debug)]
pub struct Part {
    pub times: Stretches,
    /// When the process was traced.
    pub windows: Stretches,
    /// The index of the window that the events have reached.
    window: usize,
    is_by_range: bool,
    /// Until when the work of each of `times` ran.
    work_ends: Vec<u64>,
    /// When each thread's latest call ended.
    call_ends: Recent<u32, u64, 10_000>,
}

impl Part {
    /// `ranges` is what [`Filter::ranges_in`] gave.
    pub fn new(process: &Process, filter: &Filter, ranges: &Stretches) -> Self {
        // With the notes lost, take it that the process was traced throughout.
        let always = process.windows.is_empty().then_some((0, u64::MAX));
        let times = ranges.and(&filter.times());
        Self {
            windows: Stretches::of(process.windows.iter().copied().chain(always).collect()),
            window: 0,
            is_by_range: filter.range.is_some(),
            work_ends: vec![0; times.bounds().len()],
            call_ends: Recent::default(),
            times,
        }
    }

    /// Returns whether `event` is the first of a window that follows another. Ask for each in turn.
    pub fn enters_later_window(&mut self, event: &Event) -> bool {
        let (before, windows) = (self.window, self.windows.bounds());
        // Work comes later than the host's events of the same time.
        while !matches!(event.detail, Detail::Work(_))
            && (windows.get(self.window + 1)).is_some_and(|&(start, _)| start <= event.start)
        {
            self.window += 1;
        }
        self.window > before
    }

    pub fn has(&self, time: u64) -> bool {
        self.times.find(time).is_some()
    }

    pub fn has_range(&self, start: u64, end: u64) -> bool {
        self.has(start) || self.times.overlap(start, end) > 0
    }

    /// Ask for each call in turn. The runtime's functions call the driver's, whose time would
    /// count twice.
    pub fn takes_call(&mut self, event: &Event, call: Call) -> bool {
        if (self.call_ends.get(&call.thread)).is_some_and(|&end| event.start < end) {
            return false;
        }
        self.call_ends.insert(call.thread, event.end());
        self.has(event.start)
    }

    /// Which of `times` the work belongs to, if any. A range's may run long after the range.
    pub fn takes_work(&mut self, event: &Event, launched: Option<u64>) -> Option<usize> {
        let time = launched.filter(|_| self.is_by_range);
        let index = self.times.find(time.unwrap_or(event.start))?;
        self.work_ends[index] = self.work_ends[index].max(event.end());
        Some(index)
    }
}

/// When samples count: while any process was traced and in its part, or that part's work ran.
#[derive(Debug, Default)]
pub struct Sampled(Stretches);

impl Sampled {
    /// Once `part` has been asked about all its work.
    pub fn add(&mut self, part: &Part) {
        let times = part.times.bounds().iter().zip(&part.work_ends);
        let times =
            times.flat_map(|(&(start, end), &last)| part.windows.pieces(start, end.max(last)));
        self.0 = Stretches::of(times.chain(self.0.bounds().iter().copied()).collect());
    }

    pub fn has(&self, sample: &Event) -> bool {
        self.0.overlap(sample.start, sample.end()) > 0
    }
}
