//! Marks which thread's backward pass each of PyTorch's autograd threads is running.
//!
//! [`crate::os::autograd`] says where the calls come from. They come at every node, and take the
//! registry's lock only when an autograd thread turns to another caller.

use std::cell::Cell;
use std::sync::Mutex;

use cupti_safe::os::fork::PerProcess;
use rustc_hash::FxHashMap;

use super::interruption::unless_reentered;
use super::{current_thread, registry};
use crate::lock::lock;
use crate::stacks;

/// With more states than this, nearly all have been destroyed, and all are forgotten.
const MAX_STATES: usize = 65_536;

/// The thread that each `at::ThreadLocalState` stands for, by the state's address.
static CALLERS_BY_STATE: PerProcess<Mutex<FxHashMap<usize, u32>>> = PerProcess::new();

thread_local! {
    /// The thread whose node this autograd thread is running now.
    static CALLER: Cell<Option<u32>> = const { Cell::new(None) };
    /// The caller in this autograd thread's latest mark.
    static MARKED_CALLER: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Returns the thread whose backward pass this autograd thread is running now.
#[inline]
pub fn backward_caller() -> Option<u32> {
    CALLER.get()
}

/// Remembers whom `state` stands for. A backward pass can start another, as checkpointing does, and
/// both passes then have the same caller.
pub fn on_state_captured(state: usize) {
    let caller = CALLER.get().unwrap_or_else(current_thread::id);
    // An autograd thread also captures its own state before each node, in order to restore it.
    if !current_thread::is_autograd() {
        stacks::on_backward_call(caller);
    }
    let mut callers = lock(CALLERS_BY_STATE.get());
    if callers.len() >= MAX_STATES {
        callers.clear();
    }
    callers.insert(state, caller);
}

/// Marks the caller that `state` stands for. After each node, an autograd thread applies the state
/// that it had before the node, which stands for no caller.
pub fn on_state_applied(state: usize) {
    unless_reentered(|| mark_caller(state));
}

fn mark_caller(state: usize) {
    if !current_thread::is_autograd() {
        return;
    }
    let Some(caller) = lock(CALLERS_BY_STATE.get()).get(&state).copied() else {
        return;
    };
    let thread = current_thread::id();
    CALLER.set((caller != thread).then_some(caller));
    if caller != thread && MARKED_CALLER.replace(Some(caller)) != Some(caller) {
        registry::with(|registry| registry.mark_backward_caller(thread, caller));
    }
}
