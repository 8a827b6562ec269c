//! One process's busy and idle time, by stack. The tables of lines, modules and kinds come from this.

use cuprof_format::{Direction, Task};
use rustc_hash::FxHashMap;

use super::idle::IdleCause;
use crate::sums::add;

/// Beyond this many pairs of a stack and a use, a new pair loses its stack, and then its kernel.
const MAX_ROWS: usize = 500_000;

/// What a GPU's time was used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimeUse {
    /// This has the id of the kernel's symbol, if there was room for that.
    Kernel(Option<u32>),
    Copy(Direction),
    Memset,
    WholeGraph,
    Idle(IdleCause),
    /// This time is the host's, which was blocked until the GPU had caught up.
    Wait,
}

impl TimeUse {
    #[inline]
    pub fn of(task: Task) -> Self {
        match task {
            Task::Kernel(kernel) => Self::Kernel(Some(kernel.name)),
            Task::Copy { direction, .. } => Self::Copy(direction),
            Task::Graph => Self::WholeGraph,
            _ => Self::Memset,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StackTime {
    pub stack: Option<u32>,
    pub used_for: TimeUse,
    pub count: u64,
    pub total: u64,
}

#[derive(Clone, Debug, Default)]
pub struct StackTimes {
    /// Each row has a count and a total.
    rows: FxHashMap<(Option<u32>, TimeUse), (u64, u64)>,
    has_lost_stacks: bool,
}

impl StackTimes {
    #[inline]
    pub fn add(&mut self, stack: Option<u32>, used_for: TimeUse, duration: u64) {
        let mut key = (stack, used_for);
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&key) {
            self.has_lost_stacks |= stack.is_some();
            key.0 = None;
            if matches!(used_for, TimeUse::Kernel(_)) && !self.rows.contains_key(&key) {
                key.1 = TimeUse::Kernel(None);
            }
        }
        let (count, total) = self.rows.entry(key).or_default();
        *count += 1;
        add(total, duration);
    }

    pub fn limit_met(&self) -> Option<String> {
        self.has_lost_stacks.then(|| {
            format!("a process has over {MAX_ROWS} pairs of a stack and a kernel, and the later ones are charged to no line")
        })
    }

    /// Returns the rows in the order of their stacks.
    pub fn finish(self) -> Vec<StackTime> {
        let rows = self
            .rows
            .into_iter()
            .map(|((stack, used_for), (count, total))| StackTime {
                stack,
                used_for,
                count,
                total,
            });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by_key(|row| (row.stack, row.used_for));
        rows
    }
}
