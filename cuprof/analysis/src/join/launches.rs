//! The calls that started GPU activity, kept until that activity comes.

use cuprof_format::{Direction, Event, GpuActivity, SECOND, Task};

use super::item::{Launch, Wait};
use super::launch_table::{LaunchTable, MAX_LAUNCHES};

/// A function with one of these in its name starts work whose parts can run at any distance in time.
const NAMES_OF_WORK_IN_PARTS: [&str; 4] = ["Graph", "Batch", "Peer", "MultiDevice"];
/// The driver may split any other copy or memset too. Each part follows the one before within this time.
const LONGEST_GAP_BETWEEN_PARTS: u64 = SECOND;

#[derive(Clone, Debug, Default)]
pub struct Launches {
    table: LaunchTable<Entry>,
    first_id: Option<u32>,
    last_id: u32,
    /// A new launch mostly has a greater id than this, and so needs no lookup.
    greatest_id: u32,
    /// The waits since the latest launch.
    wait: Option<Wait>,
    /// Whether activity came whose launch had been forgotten.
    has_forgotten: bool,
}

/// What a function's name says about the work that it starts.
#[derive(Clone, Copy, Debug)]
pub struct FunctionTraits {
    is_async: bool,
    has_parts: bool,
}

impl FunctionTraits {
    pub fn of(name: &str) -> Self {
        Self {
            is_async: name.contains("Async"),
            has_parts: NAMES_OF_WORK_IN_PARTS
                .iter()
                .any(|word| name.contains(word)),
        }
    }
}

#[derive(Clone, Debug)]
struct Entry {
    launch: Launch,
    function: FunctionTraits,
    /// The waits between the launch before and this one.
    wait: Option<Wait>,
    /// Whether the call was a copy that returned only once the GPU had caught up. Only the copy's
    /// activity says where it went, so this is set when that comes.
    has_blocked: bool,
    /// No activity that starts after this time will need the entry. The time is unknown until the
    /// launch's first activity has come.
    needed_until: Option<u64>,
}

impl Entry {
    /// Takes in activity that has times and ends at `end`. Returns whether that is the launch's first activity.
    fn add_activity(&mut self, activity: GpuActivity, end: u64) -> bool {
        self.has_blocked |=
            activity.graph.is_none() && blocks_host(activity.task, self.function.is_async);
        let has_parts = self.function.has_parts || activity.graph.is_some();
        // A blocking copy is the wait of the next launch, whose work can come at any time.
        let needed_until = match activity.task {
            _ if has_parts || self.has_blocked => u64::MAX,
            Task::Kernel(_) => end,
            _ => end.saturating_add(LONGEST_GAP_BETWEEN_PARTS),
        };
        let is_first = self.needed_until.is_none();
        self.needed_until = self.needed_until.max(Some(needed_until));
        is_first
    }
}

impl Launches {
    pub fn contains(&self, correlation_id: u32) -> bool {
        correlation_id <= self.greatest_id && self.table.number_of(correlation_id).is_some()
    }

    pub fn add(&mut self, correlation_id: u32, launch: Launch, function: FunctionTraits) {
        self.first_id.get_or_insert(correlation_id);
        self.last_id = correlation_id;
        self.greatest_id = self.greatest_id.max(correlation_id);
        let now = launch.start;
        let entry = Entry {
            launch,
            function,
            wait: self.wait.take(),
            has_blocked: false,
            needed_until: None,
        };
        let is_needed = |older: &Entry| older.needed_until.is_none_or(|until| now <= until);
        self.table.add(correlation_id, entry, is_needed);
    }

    /// Notes that the host has called a function that waits for the GPU.
    pub fn add_wait(&mut self, wait: Wait) {
        self.wait = Some(wait.and(self.wait));
    }

    /// Returns the launch of `activity`, and the wait if the activity is the first since one.
    /// Activity with no times comes out of its turn, so it says nothing about waits.
    pub fn join(
        &mut self,
        event: &Event,
        activity: GpuActivity,
    ) -> Option<(&Launch, Option<Wait>)> {
        let is_timed = event.duration.is_some();
        let Some(number) = self.table.number_of(event.correlation_id) else {
            self.has_forgotten |= is_timed && self.is_forgotten(event.correlation_id);
            return None;
        };
        let previous = self.table.get_mut(number - 1);
        let blocking_copy = previous.filter(|copy| copy.has_blocked);
        let blocking_copy = blocking_copy.map(|Entry { launch, .. }| Wait {
            stack: launch.stack,
            duration: launch.end - launch.start,
        });
        let entry = self.table.get_mut(number)?;
        let is_first = is_timed && entry.add_activity(activity, event.end());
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

    /// Ids count up. Activity whose call was not traced has a recent id, or one before the first.
    fn is_forgotten(&self, correlation_id: u32) -> bool {
        let last_forgotten = self.last_id.saturating_sub(MAX_LAUNCHES as u32);
        self.table.count() > MAX_LAUNCHES as u64
            && (self.first_id)
                .is_some_and(|first| (first..=last_forgotten).contains(&correlation_id))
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
        Direction::DeviceToHost => !is_async || is_pageable,
        Direction::HostToHost => true,
        _ => !is_async,
    }
}

#[cfg(test)]
mod tests {
    use cuprof_format::{EventKind, Kernel};

    use super::super::launch_table::LATEST_LAUNCHES;
    use super::*;

    /// Adds a launch whose call starts at the time `id`.
    fn add(launches: &mut Launches, id: u32, function: &str) {
        let launch = Launch {
            start: id.into(),
            end: id.into(),
            thread: 1,
            stack: None,
            is_selected: true,
            is_by_worker: false,
            ranges: [].into(),
        };
        launches.add(id, launch, FunctionTraits::of(function));
    }

    /// Joins activity that starts at the time `id`, and returns the start of its launch.
    fn join(launches: &mut Launches, id: u32, task: Task, duration: Option<u64>) -> Option<u32> {
        let activity = GpuActivity::new(0, 7, None, task);
        let event = Event::new(id.into(), duration, id, EventKind::Gpu(activity));
        let (launch, _) = launches.join(&event, activity)?;
        Some(launch.start as u32)
    }

    #[test]
    fn only_activity_whose_launch_was_forgotten_is_mentioned() {
        let (mut launches, last) = (Launches::default(), 10 + 4 * MAX_LAUNCHES as u32);
        for id in (10..=last).step_by(2) {
            add(&mut launches, id, "cudaLaunchKernel");
        }
        let oldest = last - 2 * (MAX_LAUNCHES as u32 - 1);
        let results = [1, last, last + 1, oldest, oldest - 2].map(|id| {
            let start = join(&mut launches, id, Task::Graph, Some(1));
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

    #[test]
    fn an_old_launch_is_kept_only_while_more_of_its_work_can_come() {
        let kernel = Task::Kernel(Kernel::default());
        let memset = Task::Memset { bytes: 1 };
        for (function, task, duration, is_kept) in [
            ("cudaLaunchKernel", kernel, Some(1), false),
            ("cudaLaunchKernel", kernel, None, true),
            ("cudaGraphLaunch", kernel, Some(1), true),
            (
                "cuLaunchCooperativeKernelMultiDevice",
                kernel,
                Some(1),
                true,
            ),
            ("cudaMemset3DAsync", memset, Some(1), true),
        ] {
            let mut launches = Launches::default();
            add(&mut launches, 1, function);
            join(&mut launches, 1, task, duration);
            for id in 2..2 + LATEST_LAUNCHES as u32 {
                add(&mut launches, id, "cudaLaunchKernel");
            }
            assert_eq!(launches.contains(1), is_kept, "{function} {duration:?}");
        }
    }
}
