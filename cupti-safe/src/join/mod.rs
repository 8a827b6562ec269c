//! A streaming join: each kernel, copy and memset, with the call that launched it and the NVTX
//! ranges that were open at that call.
//!
//! ```no_run
//! use cupti_safe::Functions;
//! use cupti_safe::activity::{Kind, Trace};
//! use cupti_safe::join::Join;
//!
//! # fn run_and_wait_for_the_gpu() {}
//! let mut join = Join::new(|work| {
//!     println!("{:?} in {}", work.record().duration(), work.range_path());
//! });
//! let trace = Trace::builder()
//!     .kinds([Kind::Kernel, Kind::Marker])
//!     .functions(Functions::launches())
//!     .stream(move |batch| join.add(batch.records()))?;
//! run_and_wait_for_the_gpu();
//! trace.finish()?; // This drops the join, which hands over the work that it still holds.
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! A kernel often runs after its range has ended, so its own times do not tell which range it belongs
//! to. Its correlation id leads to its call, and the call's thread and time lead to the ranges. So
//! trace the calls too: `Functions::launches()` for kernels, `copies()` and `memsets()` for the rest.
//!
//! A range counts only for the thread that opened it. PyTorch launches its backward pass from a
//! thread of its own, so those kernels have no range.
//!
//! # Limits
//!
//! The join takes about 50 MiB at most, however long the trace runs. It remembers the latest 65,536
//! calls and the latest 262,144 starts and ends of ranges, and holds up to 65,536 records of work
//! whose call has not come yet. Beyond those limits, work is still handed over, with its call or its
//! ranges unknown.

mod calls;
mod ranges;
#[cfg(test)]
mod tests;
mod work;

use std::collections::VecDeque;
use std::{fmt, thread};

use calls::Calls;
pub use ranges::Range;
use ranges::Ranges;
pub use work::Work;

use crate::activity::{OwnedRecord, Record};

const MAX_WAITING: usize = 65_536;

/// Takes a trace's records as they come, and gives each piece of GPU work to a handler, once.
pub struct Join<F: FnMut(Work)> {
    handler: F,
    calls: Calls,
    ranges: Ranges,
    /// The work whose call has not come yet, oldest first.
    waiting: VecDeque<OwnedRecord>,
}

impl<F: FnMut(Work)> Join<F> {
    /// Makes a join that gives its work to `handler`.
    pub fn new(handler: F) -> Self {
        Self {
            handler,
            calls: Calls::default(),
            ranges: Ranges::default(),
            waiting: VecDeque::new(),
        }
    }

    /// Takes the records of a batch or of a whole log, in any order. Work whose call is known goes
    /// to the handler now, and the rest waits for a later batch.
    ///
    /// A range's start has to come no later than the work that was launched in the range.
    pub fn add<'a>(&mut self, records: impl Iterator<Item = Record<'a>>) {
        let (mut markers, mut calls, mut work) = (Vec::new(), Vec::new(), Vec::new());
        for record in records {
            match record {
                Record::Marker(marker) => markers.push(marker),
                Record::ApiCall(call) => calls.push(call),
                _ if work::is_gpu_work(record) => work.push(record),
                _ => {}
            }
        }
        markers.sort_by_key(|marker| marker.timestamp());
        markers
            .into_iter()
            .for_each(|marker| self.ranges.add(marker));
        let has_new_calls = !calls.is_empty();
        calls.into_iter().for_each(|call| self.calls.add(call));

        if has_new_calls {
            let mut waiting = std::mem::take(&mut self.waiting);
            waiting.retain(|record| !self.hand_over_if_joined(record.record()));
            self.waiting = waiting;
        }
        for record in work {
            if !self.hand_over_if_joined(record) {
                self.waiting.push_back(record.into());
                self.give_up_beyond(MAX_WAITING);
            }
        }
        // Forgetting comes last, so that one large log is joined whole.
        self.calls.forget_oldest();
        self.ranges.forget_oldest();
    }

    /// Hands over the work whose call never came. Dropping the join does the same.
    pub fn finish(self) {}

    fn hand_over_if_joined(&mut self, record: Record) -> bool {
        let Some(call) = record.correlation_id().and_then(|id| self.calls.get(id)) else {
            return false;
        };
        let ranges = (call.start()).and_then(|time| self.ranges.open_at(call.thread_id(), time));
        (self.handler)(Work::new(record, Some(call), ranges));
        true
    }

    fn give_up_beyond(&mut self, count: usize) {
        while self.waiting.len() > count
            && let Some(oldest) = self.waiting.pop_front()
        {
            (self.handler)(Work::new(oldest.record(), None, None));
        }
    }
}

impl<F: FnMut(Work)> Drop for Join<F> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.give_up_beyond(0);
        }
    }
}

impl<F: FnMut(Work)> fmt::Debug for Join<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Join").field("waiting", &self.waiting.len())).finish_non_exhaustive()
    }
}
