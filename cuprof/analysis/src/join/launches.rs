//! The calls that started GPU activity, kept until that activity comes.

use std::mem;

use cuprof_format::{Direction, GpuActivity, Task};

use super::item::{Launch, Wait};

/// How many launches are remembered. CUDA queues only about a thousand for each stream.
pub const MAX_LAUNCHES: usize = 1 << 17;
/// Correlation ids count up in steps of any size. Modulo a prime, they still spread evenly.
const BUCKETS: u32 = 131_071;

/// A hash table whose entries are in a ring, so that the oldest is overwritten. Unlike a `HashMap`,
/// it keeps the latest launches side by side in memory, and those are the ones that are looked up.
#[derive(Clone, Debug, Default)]
pub struct Launches {
    /// Launches are numbered from 1. The ring has the latest [`MAX_LAUNCHES`] of them.
    ring: Vec<Entry>,
    count: u64,
    /// The number of each bucket's latest launch, or 0.
    buckets: Vec<u64>,
    first_id: Option<u32>,
    /// A new launch mostly has a greater id than this, and so needs no lookup.
    greatest_id: u32,
    /// The waits since the latest launch.
    wait: Option<Wait>,
    /// Whether activity came whose launch had been forgotten.
    has_forgotten: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    launch: Launch,
    correlation_id: u32,
    /// The number of the bucket's launch before this one, or 0.
    older_in_bucket: u64,
    /// Whether the function has `Async` in its name.
    is_async: bool,
    /// The waits between the launch before and this one.
    wait: Option<Wait>,
    /// Whether the call was a copy that returned only once the GPU had caught up. Only the copy's
    /// activity says where it went, so this is set when that comes.
    has_blocked: bool,
    has_had_activity: bool,
}

impl Launches {
    pub fn contains(&self, correlation_id: u32) -> bool {
        correlation_id <= self.greatest_id && self.number_of(correlation_id).is_some()
    }

    pub fn add(&mut self, correlation_id: u32, launch: Launch, is_async: bool) {
        if self.first_id.is_none() {
            self.first_id = Some(correlation_id);
            self.buckets = vec![0; BUCKETS as usize];
        }
        self.count += 1;
        self.greatest_id = self.greatest_id.max(correlation_id);
        let bucket = &mut self.buckets[(correlation_id % BUCKETS) as usize];
        let entry = Entry {
            launch,
            correlation_id,
            older_in_bucket: mem::replace(bucket, self.count),
            is_async,
            wait: self.wait.take(),
            has_blocked: false,
            has_had_activity: false,
        };
        match self.ring.get_mut(index_of(self.count)) {
            Some(oldest) => *oldest = entry,
            None => self.ring.push(entry),
        }
    }

    /// Notes that the host has called a function that waits for the GPU.
    pub fn add_wait(&mut self, wait: Wait) {
        self.wait = Some(wait.and(self.wait));
    }

    /// Returns the launch of `activity`, and the wait if the activity is the first since one.
    /// Activity with no times comes out of its turn, so it says nothing about waits.
    pub fn join(
        &mut self,
        correlation_id: u32,
        activity: GpuActivity,
        is_timed: bool,
    ) -> Option<(&Launch, Option<Wait>)> {
        let Some(number) = self.number_of(correlation_id) else {
            self.has_forgotten |= is_timed && self.is_forgotten(correlation_id);
            return None;
        };
        let blocking_copy = self.entry(number - 1).filter(|copy| copy.has_blocked);
        let blocking_copy = blocking_copy.map(|Entry { launch, .. }| Wait {
            stack: launch.stack,
            duration: launch.end - launch.start,
        });
        let entry = &mut self.ring[index_of(number)];
        let is_first = is_timed && !mem::replace(&mut entry.has_had_activity, true);
        entry.has_blocked |=
            is_timed && activity.graph.is_none() && blocks_host(activity.task, entry.is_async);
        let wait = blocking_copy
            .map(|copy| copy.and(entry.wait))
            .or(entry.wait);
        Some((&entry.launch, wait.filter(|_| is_first)))
    }

    pub fn limit_met(&self) -> Option<String> {
        self.has_forgotten.then(|| {
            format!("some work ran over {MAX_LAUNCHES} launches after its own, and counts for no NVTX range")
        })
    }

    fn number_of(&self, correlation_id: u32) -> Option<u64> {
        let mut number = *self.buckets.get((correlation_id % BUCKETS) as usize)?;
        loop {
            let entry = self.entry(number)?;
            if entry.correlation_id == correlation_id {
                return Some(number);
            }
            number = entry.older_in_bucket;
        }
    }

    fn entry(&self, number: u64) -> Option<&Entry> {
        let is_kept = number > self.count - self.ring.len() as u64;
        is_kept.then(|| &self.ring[index_of(number)])
    }

    /// Ids count up. Activity whose call was not traced has a recent id, or one before the first.
    fn is_forgotten(&self, correlation_id: u32) -> bool {
        let last_id = self.entry(self.count).map(|last| last.correlation_id);
        self.count > MAX_LAUNCHES as u64
            && self.first_id.zip(last_id).is_some_and(|(first, last)| {
                (first..=last.saturating_sub(MAX_LAUNCHES as u32)).contains(&correlation_id)
            })
    }
}

fn index_of(number: u64) -> usize {
    (number - 1) as usize % MAX_LAUNCHES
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
        Direction::DeviceToHost => !is_async || is_pageable,
        Direction::HostToHost => true,
        _ => !is_async,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_activity_whose_launch_was_forgotten_is_mentioned() {
        let (mut launches, last) = (Launches::default(), 10 + 4 * MAX_LAUNCHES as u32);
        for id in (10..=last).step_by(2) {
            let launch = Launch {
                start: id.into(),
                end: 0,
                thread: 1,
                stack: None,
                is_selected: true,
                is_by_worker: false,
                ranges: [].into(),
            };
            launches.add(id, launch, false);
        }
        let oldest = last - 2 * (MAX_LAUNCHES as u32 - 1);
        let results = [1, last, last + 1, oldest, oldest - 2].map(|id| {
            let joined = launches.join(id, GpuActivity::new(0, 7, None, Task::Graph), true);
            let start = joined.map(|(launch, _)| launch.start as u32);
            (start, launches.limit_met().is_some())
        });
        let [found_last, found_oldest] = [last, oldest].map(|id| (Some(id), false));
        assert_eq!(
            results,
            [
                (None, false),
                found_last,
                (None, false),
                found_oldest,
                (None, true)
            ]
        );
    }
}
