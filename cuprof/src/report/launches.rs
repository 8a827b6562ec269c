//! The calls that started work, kept until that work comes.

use std::cell::Cell;
use std::mem;
use std::rc::Rc;

use super::findings::Cause;
use crate::clock::MICROSECOND;
use crate::format::{Call, Direction, Event, Role, Task, Work};
use crate::scan::MAX_LAUNCHES;
use crate::scan::ranges::OpenRanges;
use crate::scan::rows::Recent;

/// Work takes up to this long to get from a call that has returned to an idle GPU.
const LATENCY: u64 = 50 * MICROSECOND;

#[derive(Debug)]
pub struct Launch {
    pub start: u64,
    end: u64,
    /// The names of the ranges that it was in.
    pub ranges: Rc<[Rc<str>]>,
    pub is_by_worker: bool,
    /// Whether the function has `Async` in its name.
    is_async: bool,
    /// The id of the launch before it.
    previous: Option<u32>,
    /// Whether the host called a function that waits between that launch and this.
    follows_wait: bool,
    /// Whether it was a copy that returned only once the GPU had caught up. Only the copy's
    /// work says where it went, so this is set when that comes.
    has_blocked: Cell<bool>,
    has_had_work: Cell<bool>,
}

#[derive(Debug, Default)]
pub struct Launches {
    by_id: Recent<u32, Launch, MAX_LAUNCHES>,
    count: usize,
    first_id: Option<u32>,
    last_id: Option<u32>,
    last_ranges: Rc<[Rc<str>]>,
    has_waited: bool,
    /// Whether work came whose launch had been forgotten.
    has_forgotten: Cell<bool>,
}

impl Launches {
    // ANCHOR: launch
    /// Takes each call in turn. `name` is its function's.
    pub fn add(&mut self, event: &Event, call: Call, name: &str, open: &OpenRanges<Rc<str>>) {
        if call.role.starts_work() && self.of(event).is_none() {
            let mut ranges: Vec<_> = open.around(call.thread).cloned().collect();
            // A range inside one of the same name counts once.
            ranges.sort_unstable();
            ranges.dedup();
            // Launches in a row are mostly in the same ranges, and share one list.
            if *self.last_ranges != *ranges {
                self.last_ranges = ranges.into();
            }
            let launch = Launch {
                start: event.start,
                end: event.end(),
                ranges: self.last_ranges.clone(),
                is_by_worker: open.is_worker(call.thread),
                is_async: name.contains("Async"),
                previous: self.last_id.replace(event.id),
                follows_wait: mem::take(&mut self.has_waited),
                has_blocked: Cell::new(false),
                has_had_work: Cell::new(false),
            };
            self.by_id.insert(event.id, launch);
            self.first_id.get_or_insert(event.id);
            self.count += 1;
        }
        self.has_waited |= call.role == Role::Wait;
    }
    // ANCHOR_END: launch

    pub fn of(&self, work: &Event) -> Option<&Launch> {
        self.by_id.get(&work.id)
    }

    /// What the GPU was waiting for, if it has been idle since `idle_since`. Ask for all work.
    /// Only its call can tell that.
    pub fn cause(&self, event: &Event, work: Work, idle_since: Option<u64>) -> Option<Cause> {
        let Some(launch) = self.of(event) else {
            self.note_work_without_launch(event.id);
            return None;
        };
        if work.graph.is_none() && blocks_host(work.task, launch.is_async) {
            launch.has_blocked.set(true);
        }
        let is_first_work = !launch.has_had_work.replace(true);
        let previous = launch.previous.and_then(|id| self.by_id.get(&id));
        let follows_blocking_copy = previous.is_some_and(|copy| copy.has_blocked.get());
        let was_queued = launch.end.saturating_add(LATENCY) < idle_since?;
        if is_first_work && (launch.follows_wait || follows_blocking_copy) {
            Some(Cause::Wait)
        } else {
            (!was_queued && work.graph.is_none()).then_some(Cause::Launch)
        }
    }

    /// Ids count up. Work whose call was not traced has a recent id, or one before the first.
    fn note_work_without_launch(&self, id: u32) {
        if let (Some(first), Some(last)) = (self.first_id, self.last_id)
            && self.count > MAX_LAUNCHES
            && (first..=last.saturating_sub(MAX_LAUNCHES as u32)).contains(&id)
        {
            self.has_forgotten.set(true);
        }
    }

    pub fn limit_met(&self) -> Option<String> {
        self.has_forgotten.get().then(|| {
            format!("some work ran over {MAX_LAUNCHES} launches after its own, and counts for no NVTX range")
        })
    }
}

/// Returns whether the call that started `task` waited for its stream. The rules are those of
/// "API synchronization behavior" in CUDA's reference.
fn blocks_host(task: Task, is_async: bool) -> bool {
    let Task::Copy {
        direction,
        is_pageable,
        ..
    } = task
    else {
        return false;
    };
    match direction {
        Direction::DeviceToDevice | Direction::PeerToPeer => false,
        Direction::HostToDevice | Direction::Unknown => !is_async,
        Direction::DeviceToHost => !is_async || is_pageable,
        Direction::HostToHost => true,
    }
}
