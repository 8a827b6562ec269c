//! Deciding which thread a worker works for when several threads take turns as the lead.
//!
//! Two threads may train at once, or one may prepare batches on the GPU beside the trainer. The
//! thread that launched most lately is then often not the one that waits for the worker. But a
//! thread that calls PyTorch's `backward` launches one kernel, the first gradient, and then waits.
//! So only a thread whose last act was a launch can be waiting. It is more likely to be if the
//! range that it is in never has more launches of the thread's own.

use rustc_hash::{FxHashMap, FxHashSet};

/// A thread that has launched fewer kernels than this does not train.
const MIN_LAUNCHES: u64 = 16;
/// With more rivals than this, most have ended, and all are forgotten.
const MAX_RIVALS: usize = 64;
const MAX_NAMES: usize = 65_536;

/// The hash of a range's name.
pub type NameHash = u64;

/// What an annotated thread is doing now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// Its innermost range of the program's own.
    pub range: Option<NameHash>,
    /// How many kernels it has launched since such a range last started or ended.
    pub launches_here: u64,
    pub launches_in_all: u64,
}

#[derive(Debug, Default)]
pub struct Rivals {
    /// The threads that have lost the lead, each with whether it has taken turns with another.
    has_taken_turns: FxHashMap<u32, bool>,
    /// The ranges in which a thread launches several kernels itself, such as `forward`.
    launching_ranges: FxHashSet<NameHash>,
}

impl Rivals {
    pub fn on_launch(&mut self, position: Position) {
        if position.launches_here == 2 && self.launching_ranges.len() < MAX_NAMES {
            self.launching_ranges.extend(position.range);
        }
    }

    pub fn on_new_lead(&mut self, new: u32, old: u32, old_position: Position) {
        if old_position.launches_in_all < MIN_LAUNCHES {
            return;
        }
        if self.has_taken_turns.len() >= MAX_RIVALS {
            self.has_taken_turns.clear();
        }
        let has_returned = self.has_taken_turns.contains_key(&new);
        self.has_taken_turns
            .entry(new)
            .and_modify(|turns| *turns = true);
        *self.has_taken_turns.entry(old).or_default() |= has_returned;
    }

    /// Returns the threads that may be waiting for a worker now. There is at least one.
    pub fn candidates(&self, lead: u32, position_of: impl Fn(u32) -> Position) -> Vec<u32> {
        let mut rivals: Vec<u32> = (self.has_taken_turns.keys().copied())
            .filter(|&thread| thread != lead && position_of(thread).launches_here > 0)
            .collect();
        rivals.sort_unstable();
        let waiting: Vec<u32> = ([lead].iter().chain(&rivals).copied())
            .filter(|&thread| self.is_like_backward(position_of(thread)))
            .collect();
        if !waiting.is_empty() {
            return waiting;
        }
        // A thread that launched only before the lead began has set the job up.
        rivals.retain(|thread| self.has_taken_turns[thread]);
        let position = position_of(lead);
        if rivals.is_empty() || position.range.is_some() || position.launches_here > 0 {
            rivals.insert(0, lead);
        }
        rivals
    }

    fn is_like_backward(&self, position: Position) -> bool {
        let never_launches_more = |name| !self.launching_ranges.contains(&name);
        position.launches_here == 1 && position.range.is_some_and(never_launches_more)
    }
}
