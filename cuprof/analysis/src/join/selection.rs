//! Which of a process's events the filter keeps.

use cuprof_format::{Call, Event, EventKind, Process};

use crate::intervals::IntervalSet;
use crate::recent::Recent;

#[derive(Clone, Debug)]
pub struct Selection {
    pub(crate) times: IntervalSet,
    /// When the process was traced.
    pub(crate) windows: IntervalSet,
    /// The index of the window that the events have reached.
    window: usize,
    is_by_range: bool,
    /// Until when the GPU activity of each interval of `times` ran.
    activity_ends: Vec<u64>,
    /// When each thread's latest call ended.
    call_ends: Recent<u32, u64>,
}

impl Selection {
    /// With `is_by_range`, GPU activity is selected by the time of its launch.
    pub(super) fn new(process: &Process, times: IntervalSet, is_by_range: bool) -> Self {
        Self {
            windows: windows_of(process),
            window: 0,
            is_by_range,
            activity_ends: vec![0; times.bounds().len()],
            call_ends: Recent::default(),
            times,
        }
    }

    /// Selects an interval that is later than all the others, and than the events so far.
    pub(super) fn extend(&mut self, start: u64, end: u64) {
        self.times.push(start, end);
        self.activity_ends.resize(self.times.bounds().len(), 0);
    }

    /// Takes the process's windows anew, and returns whether they are as they were until `time`.
    pub(super) fn update_windows(&mut self, process: &Process, time: u64) -> bool {
        let (windows, end) = (windows_of(process), time.saturating_add(1));
        let are_same = windows.pieces(0, end).eq(self.windows.pieces(0, end));
        self.windows = windows;
        are_same
    }

    /// Returns whether `event` is the first of a window that follows another. Ask for each in turn.
    pub(super) fn enters_later_window(&mut self, event: &Event) -> bool {
        let (before, windows) = (self.window, self.windows.bounds());
        // GPU activity comes later than the host's events of the same time.
        while (windows.get(self.window + 1)).is_some_and(|&(start, _)| start <= event.start)
            && !matches!(event.kind, EventKind::Gpu(_))
        {
            self.window += 1;
        }
        self.window > before
    }

    pub(super) fn has(&self, time: u64) -> bool {
        self.times.find(time).is_some()
    }

    /// A call counts where it starts. But a range is cut at a window's start, so a call that was under
    /// way as the window opened counts if the call reaches into the range.
    pub(super) fn has_call(&self, call: &Event) -> bool {
        if self.is_by_range && self.windows.find(call.start).is_none() {
            self.has_range(call.start, call.end())
        } else {
            self.has(call.start)
        }
    }

    pub(super) fn has_range(&self, start: u64, end: u64) -> bool {
        self.has(start) || self.times.overlap(start, end) > 0
    }

    /// Returns whether the call is inside another. Ask for each call in turn. The runtime's functions
    /// call the driver's, whose time would count twice.
    pub(super) fn is_inside_call(&mut self, event: &Event, call: Call) -> bool {
        let last_end = self.call_ends.get_or_insert_with(call.thread, || 0);
        let is_inside = event.start < *last_end;
        if !is_inside {
            *last_end = event.end();
        }
        is_inside
    }

    /// Returns which interval of `times` the activity belongs to. A range's activity may run long
    /// after the range.
    pub(super) fn takes_activity(&mut self, event: &Event, launched: Option<u64>) -> Option<usize> {
        let time = launched.filter(|_| self.is_by_range);
        let index = self.times.find(time.unwrap_or(event.start))?;
        self.activity_ends[index] = self.activity_ends[index].max(event.end());
        Some(index)
    }

    /// Returns when the process was traced and selected, or its selected activity ran.
    pub(super) fn sampled_times(&self) -> SampledTimes {
        let times = self.times.bounds().iter().zip(&self.activity_ends);
        let pieces =
            times.flat_map(|(&(start, end), &last)| self.windows.pieces(start, end.max(last)));
        SampledTimes(IntervalSet::of(pieces.collect()))
    }
}

/// If the metadata is lost, the process is taken to have been traced throughout.
fn windows_of(process: &Process) -> IntervalSet {
    let always = process.windows.is_empty().then_some((0, u64::MAX));
    IntervalSet::of(process.windows.iter().copied().chain(always).collect())
}

/// When a recording's samples count.
#[derive(Clone, Debug, Default)]
pub struct SampledTimes(IntervalSet);

impl SampledTimes {
    pub fn merge(&mut self, other: &Self) {
        self.0 = IntervalSet::of([self.0.bounds(), other.0.bounds()].concat());
    }

    /// Returns the start and the end of each stretch, in order.
    pub fn bounds(&self) -> &[(u64, u64)] {
        self.0.bounds()
    }

    pub fn has(&self, sample: &Event) -> bool {
        self.0.overlap(sample.start, sample.end()) > 0
    }
}
