//! Keeping the program's other threads out of a measurement.
//!
//! Another kernel would be counted with the measured one. A copy could be undone, as CUPTI
//! restores memory between passes. Unloading a module could crash CUPTI. And waiting for the GPU
//! spoils any graph that is being captured.
//!
//! Between measurements nothing waits here, since one thread's launch may depend on another's.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cupti_safe::ContextId;

use super::lock;

/// A call that is under way for longer may be waiting for the very kernel that is to be measured.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// The context that each GPU is being measured in.
    measured: HashMap<u8, ContextId>,
    /// The context of each other call that is under way.
    calls: Vec<ContextId>,
    captures: u32,
    /// Each halves the next launch's patience, so that all of them together take only seconds.
    timeouts: i32,
}

/// It is held from a call's entry to its exit.
#[derive(Debug)]
pub struct Pass<'a> {
    gate: &'a Gate,
    context: ContextId,
    /// The GPU, if the call is measured.
    device: Option<u8>,
}

thread_local! {
    /// The runtime's functions call the driver's, which must not wait for their own caller.
    static HAS_PASS: Cell<bool> = const { Cell::new(false) };
}

impl Gate {
    /// For a call that is not measured. `None` if this thread is inside another.
    pub fn enter(&self, context: ContextId) -> Option<Pass<'_>> {
        if HAS_PASS.replace(true) {
            return None;
        }
        let mut state = self.wait_while(|it| it.measured.values().any(|&it| it == context));
        state.calls.push(context);
        Some(self.pass(context, None))
    }

    /// `None` if the launch cannot have the context to itself.
    pub fn enter_alone(&self, context: ContextId, device: u8) -> Option<Pass<'_>> {
        if HAS_PASS.get() {
            return None;
        }
        let mut state = self.wait_while(|it| it.measured.contains_key(&device));
        if state.captures > 0 {
            return None;
        }
        HAS_PASS.set(true);
        state.measured.insert(device, context);
        let patience = PATIENCE.mul_f64(0.5f64.powi(state.timeouts));
        drop(state);
        let pass = self.pass(context, Some(device));
        if self.wait_for(patience, |it| it.calls.contains(&context)) {
            return Some(pass);
        }
        let mut state = lock(&self.state);
        state.timeouts = state.timeouts.saturating_add(1);
        drop(state); // The pass takes this lock as it goes.
        None
    }

    /// Nothing is measured from its return until the capture ends.
    pub fn begin_capture(&self) {
        lock(&self.state).captures += 1;
        drop(self.wait_while(|it| !it.measured.is_empty()));
    }

    pub fn end_capture(&self) {
        let mut state = lock(&self.state);
        state.captures = state.captures.saturating_sub(1);
    }

    pub fn has_captures(&self) -> bool {
        lock(&self.state).captures > 0
    }

    /// Gives those that are under way some time to end.
    pub fn await_measurements(&self) -> bool {
        self.wait_for(PATIENCE, |it| !it.measured.is_empty())
    }

    fn pass(&self, context: ContextId, device: Option<u8>) -> Pass<'_> {
        Pass {
            gate: self,
            context,
            device,
        }
    }

    fn wait_while(&self, is_shut: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        let state = self.changed.wait_while(lock(&self.state), is_shut);
        state.unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether it opened in time.
    fn wait_for(&self, patience: Duration, is_shut: impl FnMut(&mut State) -> bool) -> bool {
        let waited = (self.changed).wait_timeout_while(lock(&self.state), patience, is_shut);
        waited.is_ok_and(|(_, wait)| !wait.timed_out())
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        HAS_PASS.set(false);
        let mut state = lock(&self.gate.state);
        if let Some(device) = self.device {
            state.measured.remove(&device);
        } else if let Some(at) = state.calls.iter().position(|&it| it == self.context) {
            state.calls.swap_remove(at);
        }
        self.gate.changed.notify_all();
    }
}
