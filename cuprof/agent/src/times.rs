//! Tells CUPTI's wrong times from its right ones.

use std::collections::VecDeque;

use cuprof_format::{Event, EventKind, MILLISECOND};

/// The GPU's clock and the host's disagree by far less than this.
const TOLERANCE: u64 = 100 * MILLISECOND;
/// The calls that are kept are at least this far apart.
const CALL_SPACING: u64 = 10 * MILLISECOND;
/// This many calls cover ten minutes, and no work is queued for longer.
const MAX_CALLS: usize = 60_000;

#[derive(Clone, Copy, Debug)]
struct CallStart {
    id: u32,
    time: u64,
}

/// What the events so far say about the next one's time.
#[derive(Debug)]
pub struct Times {
    /// The latest start, which stands in for a missing one.
    latest: u64,
    latest_of_work: u64,
    /// A sample of the latest calls, in the order of both their ids and their times.
    calls: VecDeque<CallStart>,
}

impl Times {
    pub fn since(start: u64) -> Self {
        Self {
            latest: start,
            latest_of_work: 0,
            calls: VecDeque::new(),
        }
    }

    /// Returns the event. A call or a GPU activity whose time is missing, reversed or stale gets no
    /// duration.
    pub fn event(
        &mut self,
        id: u32,
        kind: EventKind,
        start: Option<u64>,
        end: Option<u64>,
    ) -> Event {
        let is_in_graph = matches!(kind, EventKind::Gpu(work) if work.graph.is_some());
        let start = start.filter(|&start| !(is_in_graph && self.is_stale(id, start)));
        if let Some(start) = start {
            self.latest = self.latest.max(start);
            match kind {
                EventKind::Call(_) => self.add_call(CallStart { id, time: start }),
                EventKind::Gpu(_) => self.latest_of_work = self.latest_of_work.max(start),
                _ => {}
            }
        }
        Event::new(
            start.unwrap_or(self.latest),
            match kind {
                EventKind::Call(_) | EventKind::Gpu(_) => {
                    start.and_then(|start| end?.checked_sub(start))
                }
                _ => Some(0),
            },
            id,
            kind,
        )
    }

    fn add_call(&mut self, call: CallStart) {
        let is_due =
            |last: &CallStart| call.time >= last.time + CALL_SPACING && follows(call.id, last.id);
        if self.calls.back().is_none_or(is_due) {
            if self.calls.len() == MAX_CALLS {
                self.calls.pop_front();
            }
            self.calls.push_back(call);
        }
    }

    /// Returns whether `start` is too early to be true. In its `CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL`
    /// records, CUPTI 12.9 can give a graph's kernels the times of others that ran long before. Work
    /// cannot start before an earlier call than its own, and ids go up from call to call.
    fn is_stale(&self, id: u32, start: u64) -> bool {
        // If the GPU's clock is merely behind, all work is early, and none is stale.
        if start + TOLERANCE >= self.latest_of_work {
            return false;
        }
        let earlier_calls = self.calls.partition_point(|call| follows(id, call.id));
        let latest = self.calls.range(..earlier_calls).next_back();
        latest.is_some_and(|call| start + TOLERANCE < call.time)
    }
}

/// Returns whether `id` is `other` or was given out after it. Ids wrap around.
fn follows(id: u32, other: u32) -> bool {
    id.wrapping_sub(other) as i32 >= 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use cuprof_format::{Call, GpuActivity, Role, Task};

    fn add(times: &mut Times, id: u32, kind: EventKind, ms: u64) -> (u64, Option<u64>) {
        let start = ms * MILLISECOND;
        let event = times.event(id, kind, Some(start), Some(start + 800));
        (event.start / MILLISECOND, event.duration)
    }

    fn call(times: &mut Times, id: u32, ms: u64) {
        let (name, role, thread) = (0, Role::Launch, 1);
        add(
            times,
            id,
            EventKind::Call(Call::new(name, role, thread)),
            ms,
        );
    }

    fn memset(graph: Option<u32>) -> EventKind {
        EventKind::Gpu(GpuActivity::new(0, 7, graph, Task::Memset { bytes: 1 }))
    }

    fn work(times: &mut Times, id: u32, ms: u64) -> (u64, Option<u64>) {
        add(times, id, memset(Some(1)), ms)
    }

    #[test]
    fn a_graphs_work_from_long_before_its_launch_has_no_time() {
        for id in [1104, u32::MAX] {
            let mut times = Times::since(0);
            work(&mut times, id, 1001);
            call(&mut times, id, 1000);
            let next = id.wrapping_add(1);
            assert_eq!(work(&mut times, next, 750), (1001, None));
            assert_eq!(add(&mut times, next, memset(None), 750), (750, Some(800)));
            assert_eq!(work(&mut times, next, 1002), (1002, Some(800)));
        }
    }

    #[test]
    fn later_calls_do_not_hide_a_stale_time() {
        let mut times = Times::since(0);
        for id in 1..=20 {
            call(&mut times, id, u64::from(id) * 100);
        }
        work(&mut times, 10, 2001);
        assert_eq!(work(&mut times, 10, 750), (2001, None));
        assert_eq!(work(&mut times, 7, 750), (750, Some(800)));
    }

    #[test]
    fn work_that_is_only_handed_over_late_keeps_its_time() {
        let mut times = Times::since(0);
        call(&mut times, 9, 1000);
        work(&mut times, 9, 1001);
        assert_eq!(work(&mut times, 3, 200), (200, Some(800)));
    }

    #[test]
    fn so_does_that_of_a_gpu_whose_clock_is_behind() {
        let mut times = Times::since(0);
        for (id, ms) in [(1, 1000), (2, 2000), (3, 3000)] {
            call(&mut times, id, ms);
            assert_eq!(work(&mut times, id, ms - 500), (ms - 500, Some(800)));
        }
    }
}
