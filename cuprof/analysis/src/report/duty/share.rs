//! How much of a process's work its windows hold, and how well that is known.

use std::iter::Sum;
use std::ops::{Add, Range};

use cuprof_format::{Duty, LaunchCounts, Process};

/// Windows fall on another place in each period. So the time between two windows is up to this many
/// times its mean.
const MAX_GAP_FACTOR: f64 = 1.62;
/// A gap has a burst if its launches come this many times as fast as in any window, and as in most
/// gaps.
const BURST_FACTOR: f64 = 3.0;
/// How many nanoseconds longer a graph may take for each kernel that is traced. The figure is a
/// little above the highest in `book/src/output/overhead.md`, which is that of `generation`.
const GRAPH_NODE_COST: f64 = 2000.0;
/// An untraced graph takes at least this many nanoseconds for each kernel, even an empty one.
const MIN_GRAPH_NODE_TIME: f64 = 500.0;

/// An interval of time, in nanoseconds.
pub type Interval = Range<f64>;

/// Counts of kernels, within the report's selection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub traced: f64,
    /// The estimate of all that ran.
    pub all: f64,
    /// How far `all` can be off.
    pub error: f64,
}

impl Add for Share {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            traced: self.traced + other.traced,
            all: self.all + other.all,
            error: self.error + other.error,
        }
    }
}

impl Sum for Share {
    fn sum<I: Iterator<Item = Self>>(shares: I) -> Self {
        shares.fold(Self::default(), Add::add)
    }
}

#[derive(Debug)]
struct Window {
    interval: Interval,
    launches: LaunchCounts,
    /// The untraced time before the window. Without an earlier window, it reaches back to where one
    /// would have been, or to the recording's start.
    before: Interval,
    /// The untraced time after the window, which is bounded in the same way.
    after: Interval,
}

impl Window {
    fn launch_rate(&self) -> f64 {
        self.launches.traced as f64 / length(&self.interval).max(1.0)
    }

    fn has_kernels(&self) -> bool {
        self.launches.traced > 0 || self.launches.in_graphs > 0
    }
}

/// The closed windows of one process.
#[derive(Debug)]
pub struct Windows {
    windows: Vec<Window>,
    /// The time that the report selects.
    selection: Interval,
}

impl Windows {
    /// Collects the process's closed windows. `recorded` is when the process could have been
    /// traced.
    pub fn new(process: &Process, duty: Duty, recorded: Interval, selection: Interval) -> Self {
        let closed = process.windows.iter().zip(&process.launches);
        let closed = closed.filter(|((start, end), _)| start < end && *end != u64::MAX);
        let reach = longest_gap(duty);
        let windows = closed.map(|(&(start, end), &launches)| {
            let (start, end) = (start as f64, end as f64);
            Window {
                interval: start..end,
                launches,
                before: recorded.start.max(start - reach)..start,
                after: end..recorded.end.min(end + reach),
            }
        });
        let mut windows: Vec<_> = windows.collect();
        for index in 1..windows.len() {
            let gap = windows[index - 1].interval.end..windows[index].interval.start;
            windows[index - 1].after = gap.clone();
            windows[index].before = gap;
        }
        Self { windows, selection }
    }

    /// Returns the share of the process's kernels.
    pub fn of_kernels(&self) -> Share {
        let mut in_graphs = self.by_time(|window| window.launches.in_graphs as f64);
        // Nothing shows how much faster graphs run between the windows.
        let selected = self
            .selected()
            .filter(|window| window.launches.in_graphs > 0);
        let time: f64 = selected.map(|window| self.overlap(&window.interval)).sum();
        let node_time = time / in_graphs.traced.max(1.0);
        let untraced_node_time = (node_time - GRAPH_NODE_COST).max(MIN_GRAPH_NODE_TIME);
        let slowdown = (node_time / untraced_node_time - 1.0).max(0.0);
        in_graphs.error += in_graphs.all * slowdown;
        self.of_launches() + in_graphs
    }

    /// Returns the share of the time, which serves for a process that launches no kernel.
    pub fn of_time(&self) -> Share {
        self.by_time(|window| length(&window.interval))
    }

    // ANCHOR: estimate
    fn of_launches(&self) -> Share {
        let launching = self
            .windows
            .iter()
            .filter(|window| window.launches.traced > 0);
        let launching: Vec<&Window> = launching.collect();
        let (Some(first), Some(last)) = (launching.first(), launching.last()) else {
            return Share::default();
        };
        let mut share = Share::default();
        for window in &launching {
            share.traced += window.launches.traced as f64 * self.fraction(&window.interval);
        }
        share.all = share.traced;

        // From the first window to the last, the driver has counted the launches.
        let mut rates = Vec::new();
        for (earlier, later) in launching.iter().zip(&launching[1..]) {
            let gap = earlier.interval.end..later.interval.start;
            let skipped = later.launches.skipped as f64;
            share.all += skipped * self.fraction(&gap);
            rates.push(skipped / length(&gap).max(1.0));
        }
        share.error = self.in_unseen_bursts(&launching, &rates);
        let traced_rate = first.launch_rate();
        let rate_or_traced = |rate: Option<&f64>| rate.copied().unwrap_or(traced_rate);
        share
            + self.edge(&first.before, rate_or_traced(rates.first()))
            + self.edge(&last.after, rate_or_traced(rates.last()))
    }

    /// Estimates the work in the gap before the first window or after the last. The work began or
    /// ended at some unknown time in `gap`. So the estimate is half of what the whole gap would
    /// hold at `rate`, and can be off by as much.
    fn edge(&self, gap: &Interval, rate: f64) -> Share {
        let half = rate * self.overlap(gap) / 2.0;
        Share {
            traced: 0.0,
            all: half,
            error: half,
        }
    }
    // ANCHOR_END: estimate

    /// Returns how many launches came in bursts between the windows. The driver has counted those,
    /// but nothing shows which kernels they were. `rates` are those of the gaps between `windows`.
    fn in_unseen_bursts(&self, windows: &[&Window], rates: &[f64]) -> f64 {
        let mut sorted = rates.to_vec();
        sorted.sort_by(f64::total_cmp);
        let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
        let usual = windows
            .iter()
            .map(|window| window.launch_rate())
            .fold(median, f64::max);
        let excess_in = |(pair, rate): (&[&Window], &f64)| {
            let gap = pair[0].interval.end..pair[1].interval.start;
            (rate - BURST_FACTOR * usual).max(0.0) * self.overlap(&gap)
        };
        windows.windows(2).zip(rates).map(excess_in).sum()
    }

    /// Estimates what nothing counts between windows. Each gap gets the mean of the rates in the
    /// windows around it.
    fn by_time(&self, count: impl Fn(&Window) -> f64) -> Share {
        let (Some(first), Some(last)) = (self.windows.first(), self.windows.last()) else {
            return Share::default();
        };
        let rate = |window: &Window| count(window) / length(&window.interval).max(1.0);
        let (mut share, mut variance) = (Share::default(), 0.0);
        for window in &self.windows {
            share.traced += count(window) * self.fraction(&window.interval);
        }
        share.all = share.traced;
        for (earlier, later) in self.windows.iter().zip(&self.windows[1..]) {
            let gap = self.overlap(&earlier.after);
            share.all += gap * (rate(earlier) + rate(later)) / 2.0;
            variance += (gap * (rate(earlier) - rate(later)) / 2.0).powi(2);
        }
        // The errors of different gaps mostly cancel. This allows two standard deviations.
        share.error = 2.0 * variance.sqrt();
        share + self.edge(&first.before, rate(first)) + self.edge(&last.after, rate(last))
    }

    /// Returns how many windows the selection has.
    pub fn count(&self) -> usize {
        self.selected().count()
    }

    /// Returns how many of the selection's windows have kernels.
    pub fn count_with_kernels(&self) -> usize {
        self.selected()
            .filter(|window| window.has_kernels())
            .count()
    }

    /// Returns when the work within the selection is taken to begin and to end.
    pub fn extent(&self) -> Interval {
        let mut working = self.windows.iter().filter(|window| window.has_kernels());
        let first = working.clone().next().or(self.windows.first());
        let Some((first, last)) = first.zip(working.next_back().or(self.windows.last())) else {
            return self.selection.clone();
        };
        let start = first.interval.start - length(&first.before) / 2.0;
        let end = last.interval.end + length(&last.after) / 2.0;
        start.max(self.selection.start)..end.min(self.selection.end)
    }

    fn selected(&self) -> impl Iterator<Item = &Window> {
        let windows = self.windows.iter();
        windows.filter(|window| self.overlap(&window.interval) > 0.0)
    }

    /// Returns how much of `interval` is in the selection.
    fn overlap(&self, interval: &Interval) -> f64 {
        length(&(interval.start.max(self.selection.start)..interval.end.min(self.selection.end)))
    }

    fn fraction(&self, interval: &Interval) -> f64 {
        self.overlap(interval) / length(interval).max(1.0)
    }
}

pub fn longest_gap(duty: Duty) -> f64 {
    MAX_GAP_FACTOR * duty.period.saturating_sub(duty.window) as f64
}

pub fn length(interval: &Interval) -> f64 {
    (interval.end - interval.start).max(0.0)
}
