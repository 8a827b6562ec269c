//! When a GPU is idle, and what the host is doing then.

use std::cmp::Reverse;

use super::model::Gap;
use crate::format::{Detail, Event, Process};
use crate::scan::ranges::{self, OpenRanges, Range};

/// How many of the longest are kept.
pub const MAX_GAPS: usize = 10;

/// The time that stretches cover between them. They have to come in the order of their starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub total: u64,
    start: Option<u64>,
    end: Option<u64>,
}

// ANCHOR: coverage
impl Coverage {
    /// Gives the start of the gap before this stretch, if there is one.
    pub fn add(&mut self, start: u64, end: u64) -> Option<u64> {
        let before = self.end;
        self.total += end.saturating_sub(start.max(before.unwrap_or(0)));
        self.start.get_or_insert(start);
        self.end = before.max(Some(end));
        before.filter(|&before| before < start)
    }
}
// ANCHOR_END: coverage

impl Coverage {
    /// The first start and the last end.
    pub fn span(&self) -> (u64, u64) {
        self.start.zip(self.end).unwrap_or_default()
    }
}

/// `gaps` stays in order, with the longest first.
pub fn keep_if_long(gaps: &mut Vec<Gap>, gap: Gap) {
    let place =
        gaps.partition_point(|other| Reverse(other.duration_ns) <= Reverse(gap.duration_ns));
    if place < MAX_GAPS {
        gaps.insert(place, gap);
        gaps.truncate(MAX_GAPS);
    }
}

/// Fills in the call and the range of each. That takes a pass of its own, since which gaps are
/// the longest is known only at the end.
pub fn explain(gaps: &mut [&mut Gap], process: &Process, events: impl Iterator<Item = Event>) {
    let end_of = |gap: &Gap| gap.start_ns + gap.duration_ns;
    let Some(last) = gaps.iter().map(|gap| end_of(gap)).max() else {
        return;
    };
    let mut open = OpenRanges::new(process);
    let mut innermost: Vec<Option<Range<String>>> = vec![None; gaps.len()];
    let middles = Vec::from_iter(gaps.iter().map(|gap| gap.start_ns + gap.duration_ns / 2));
    let mut consider = |closed: Vec<Range<String>>| {
        for range in closed {
            for (best, middle) in innermost.iter_mut().zip(&middles) {
                if (range.start..=range.end).contains(middle)
                    && best.as_ref().is_none_or(|best| range.start > best.start)
                {
                    *best = Some(range.clone());
                }
            }
        }
    };

    for event in events.take_while(|event| event.start <= last) {
        consider(open.follow(&event, |label| Some(ranges::name_of(label))));
        if let Detail::Call(call) = event.detail {
            for gap in gaps.iter_mut() {
                let overlap = event
                    .end()
                    .min(end_of(gap))
                    .saturating_sub(event.start.max(gap.start_ns));
                if overlap > gap.call_ns.unwrap_or(0) {
                    (gap.call, gap.call_ns) = (Some(process.name(call.name).into()), Some(overlap));
                }
            }
        }
    }
    // Whatever is still open has lasted until now at least.
    let still_open = open.close_all().into_iter();
    consider(
        still_open
            .map(|range| Range {
                end: range.end.max(last),
                ..range
            })
            .collect(),
    );
    for (gap, range) in gaps.iter_mut().zip(innermost) {
        gap.range = range.map(|range| range.tag);
    }
}
