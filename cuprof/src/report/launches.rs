//! The calls that started work, kept until that work comes.

use std::cell::Cell;
use std::mem;

use super::findings::Cause;
use crate::clock::MICROSECOND;
use crate::format::{Call, Event, Work};
use crate::scan::MAX_LAUNCHES;
use crate::scan::ranges::OpenRanges;
use crate::scan::rows::Recent;

/// Work takes up to this long to get from a call that has returned to an idle GPU.
const LATENCY: u64 = 50 * MICROSECOND;

#[derive(Debug)]
pub struct Launch {
    pub start: u64,
    end: u64,
    /// The rows of the ranges that it was in.
    pub ranges: Box<[u32]>,
    /// Whether it is the first since the host waited for a GPU, and none of its work has come.
    follows_wait: Cell<bool>,
}

#[derive(Debug, Default)]
pub struct Launches {
    by_id: Recent<u32, Launch, MAX_LAUNCHES>,
    has_waited: bool,
}

impl Launches {
    // ANCHOR: launch
    /// `waits` says whether the GPU has nothing left of the caller's when the call returns.
    pub fn add(&mut self, event: &Event, call: Call, waits: bool, open: &OpenRanges<usize>) {
        if call.role.starts_work() && self.of(event).is_none() {
            let mut rows = Vec::from_iter(open.around(call.thread).map(|&row| row as u32));
            // A range inside one of the same name counts once.
            rows.sort_unstable();
            rows.dedup();
            let launch = Launch {
                start: event.start,
                end: event.end(),
                ranges: rows.into(),
                follows_wait: mem::take(&mut self.has_waited).into(),
            };
            self.by_id.insert(event.id, launch);
        }
        self.has_waited |= waits;
    }
    // ANCHOR_END: launch

    pub fn of(&self, work: &Event) -> Option<&Launch> {
        self.by_id.get(&work.id)
    }

    /// What the GPU was waiting for, if it has been idle since `idle_since`. Ask for all work.
    /// Only its call can tell that.
    pub fn cause(&self, event: &Event, work: Work, idle_since: Option<u64>) -> Option<Cause> {
        let launch = self.of(event)?;
        let follows_wait = launch.follows_wait.take();
        let was_queued = launch.end.saturating_add(LATENCY) < idle_since?;
        match follows_wait {
            true => Some(Cause::Wait),
            false => (!was_queued && work.graph.is_none()).then_some(Cause::Launch),
        }
    }
}
