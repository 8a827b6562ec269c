//! Marking which thread's backward pass each of PyTorch's autograd threads is running.
//!
//! [`crate::os::autograd`] says where the calls come from.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::{FIRST_ID, Ranges, this_thread};
use cuprof_format::{EventKind, Label};

/// With more states than this, nearly all have been destroyed, and all are forgotten.
const MAX_STATES: usize = 65_536;

thread_local! {
    /// The thread whose node this autograd thread is running now.
    static CALLER: Cell<Option<u32>> = const { Cell::new(None) };
}

#[derive(Debug, Default)]
pub(super) struct BackwardPasses {
    /// The thread that each `at::ThreadLocalState` stands for, by the state's address.
    callers_by_state: FxHashMap<usize, u32>,
    /// The latest caller of each autograd thread.
    latest_callers: FxHashMap<u32, u32>,
}

impl Ranges {
    /// A backward pass can start another, as checkpointing does. Both have the same caller.
    pub fn on_state_captured(&mut self, state: usize) {
        let callers = &mut self.backward_passes.callers_by_state;
        if callers.len() >= MAX_STATES {
            callers.clear();
        }
        callers.insert(state, CALLER.get().unwrap_or_else(this_thread));
    }

    /// After each node, an autograd thread applies the state that it had before the node.
    pub fn on_state_applied(&mut self, state: usize) {
        if !self.is_autograd_thread() {
            return;
        }
        let (thread, passes) = (this_thread(), &mut self.backward_passes);
        let Some(&caller) = passes.callers_by_state.get(&state) else {
            return;
        };
        CALLER.set((caller != thread).then_some(caller));
        if caller != thread && passes.latest_callers.insert(thread, caller) != Some(caller) {
            self.mark_caller(thread, caller);
        }
    }

    /// Marks each autograd thread's latest caller again, as a window opens.
    pub(super) fn mark_latest_callers(&mut self) {
        for (thread, caller) in self.backward_passes.latest_callers.clone() {
            self.mark_caller(thread, caller);
        }
    }

    /// There is always room for this mark, without which work would go to another thread's ranges.
    fn mark_caller(&mut self, thread: u32, caller: u32) {
        let mark = EventKind::Mark(Label::of_backward_pass(thread, caller));
        self.queue(self.clock.now(), FIRST_ID, mark);
    }
}
