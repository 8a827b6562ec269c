//! Compares the time of each line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Line, Report, Source};
use crate::sums::add;

#[derive(Debug, Serialize)]
pub struct LineChange {
    /// The line as it is after the change, unless it is gone.
    #[serde(flatten)]
    pub source: Source,
    pub before: Option<LineTimes>,
    pub after: Option<LineTimes>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LineTimes {
    pub gpu_ns: u64,
    pub idle_ns: u64,
    /// The same times for one step, if both programs have a loop.
    pub mean_gpu_ns: Option<u64>,
    pub mean_idle_ns: Option<u64>,
}

impl LineTimes {
    /// Returns the GPU time that can be compared with the other side's.
    pub fn compared_gpu_ns(self) -> u64 {
        self.mean_gpu_ns.unwrap_or(self.gpu_ns)
    }

    /// Returns the idle time that can be compared with the other side's.
    pub fn compared_idle_ns(self) -> u64 {
        self.mean_idle_ns.unwrap_or(self.idle_ns)
    }
}

/// An edit moves the lines below it, so a line is matched by its function and its text where it can be.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Text { function: &'a str, checksum: u16 },
    Place(&'a Source),
}

impl<'a> Key<'a> {
    fn of(source: &'a Source) -> Self {
        match source
            .frame()
            .map(|frame| (&*frame.function, frame.checksum))
        {
            Some((function, Some(checksum))) => Self::Text { function, checksum },
            _ => Self::Place(source),
        }
    }
}

/// Returns the rows, from the largest change. They cover the steady steps if `is_for_each_step`.
pub fn compare(reports: [&Report; 2], is_for_each_step: bool) -> Vec<LineChange> {
    if reports.iter().any(|report| report.lines.is_empty()) {
        return Vec::new();
    }
    let mut rows = BTreeMap::<Key, (&Source, [Option<LineTimes>; 2])>::new();
    for (side, report) in reports.into_iter().enumerate() {
        let (lines, steps) = match report.steady.as_ref().filter(|_| is_for_each_step) {
            Some(steady) => (&steady.lines, Some(report.step_count().max(1))),
            None => (&report.lines, None),
        };
        let has_time = |line: &&Line| line.gpu_ns > 0 || line.idle_ns > 0;
        for line in lines.iter().filter(has_time) {
            let (source, sides) = rows
                .entry(Key::of(&line.source))
                .or_insert((&line.source, [None; 2]));
            if sides[side].is_none() {
                *source = &line.source;
            }
            let times = sides[side].get_or_insert_default();
            add(&mut times.gpu_ns, line.gpu_ns);
            add(&mut times.idle_ns, line.idle_ns);
            times.mean_gpu_ns = steps.map(|steps| times.gpu_ns / steps);
            times.mean_idle_ns = steps.map(|steps| times.idle_ns / steps);
        }
    }
    let rows = rows
        .into_values()
        .map(|(source, [before, after])| LineChange {
            source: source.clone(),
            before,
            after,
        });
    let mut rows: Vec<_> = rows.collect();
    let total = |side: Option<LineTimes>| {
        side.map_or(0, |times| {
            times
                .compared_gpu_ns()
                .saturating_add(times.compared_idle_ns())
        })
    };
    rows.sort_by_key(|row| Reverse(total(row.before).abs_diff(total(row.after))));
    rows
}
