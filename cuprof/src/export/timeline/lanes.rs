//! Keeping spans from crossing. Viewers drop or shorten those that do.
//!
//! What does not fit on its thread's or its stream's own track gets another beside it, and keeps
//! its true times.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// Lanes on which nothing overlaps.
#[derive(Debug, Default)]
pub struct Lanes {
    first_free_at: u64,
    /// When each of the other lanes is free, and its number.
    others: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Lanes {
    /// Returns the lane for a span, counted from 0.
    pub fn place(&mut self, start: u64, end: u64) -> usize {
        if self.first_free_at <= start {
            self.first_free_at = end;
            return 0;
        }
        let lane = match self.others.peek() {
            Some(&Reverse((free_at, lane))) if free_at <= start => {
                self.others.pop();
                lane
            }
            _ => self.others.len() + 1,
        };
        self.others.push(Reverse((end, lane)));
        lane
    }
}

/// A thread's calls, inside its ranges. A range that another thread ends, or one of another
/// domain, need not nest with those.
#[derive(Debug, Default)]
pub struct Nest {
    /// The end of the last span on lane 0.
    busy_until: u64,
    /// The start and the number of each open range that can still go there.
    open: BTreeSet<(u64, u64)>,
    others: Lanes,
}

impl Nest {
    pub fn start_range(&mut self, start: u64, number: u64) {
        if start >= self.busy_until {
            self.open.insert((start, number));
        }
    }

    /// A call goes on lane 0. A range that starts with the call would have had to begin before it.
    pub fn add_call(&mut self, start: u64, end: u64) {
        while self.open.last().is_some_and(|range| range.0 >= start) {
            self.open.pop_last();
        }
        self.busy_until = self.busy_until.max(end);
    }

    /// Returns whether the range could have gone on lane 0.
    pub fn forget_range(&mut self, start: u64, number: u64) -> bool {
        self.open.remove(&(start, number))
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.busy_until == 0 && self.others.first_free_at == 0
    }

    /// Returns the range's lane.
    pub fn end_range(&mut self, start: u64, number: u64, end: u64) -> usize {
        let is_innermost = self.forget_range(start, number)
            && self.open.last().is_none_or(|outer| outer.0 < start);
        if is_innermost && end >= self.busy_until {
            self.busy_until = end;
            return 0;
        }
        1 + self.others.place(start, end)
    }
}
