//! Keeps CUPTI from crashing on a module that has been unloaded.
//!
//! `Fault::UnloadedModuleCrash`: to count a metric with `sass` in its name, CUPTI changes each
//! kernel's code. Every release remembers those kernels until `cuptiRangeProfilerDisable`, even if
//! their module goes, and can read their freed memory at any later launch that it measures. So
//! launches and unloads take turns, and the profiler ends before a launch that follows an unload.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::object::Object;
use crate::attached::Attached;
use crate::callback::{Call, Callbacks, ModuleWatch};
use crate::ffi::{self, Thread};
use crate::metrics::Plan;
use crate::{Api, ContextId, Error, Functions, Result};

pub(super) fn is_unload(function: &str) -> bool {
    matches!(function, "cuModuleUnload" | "cuLibraryUnload")
}

/// Makes one profiler's launches and unloads take turns. The guard needs callbacks only if the plan
/// has a `sass` metric.
#[derive(Debug, Default)]
pub(super) struct UnloadGuard(Option<(Arc<Guard>, ModuleWatch, Callbacks)>);

#[derive(Debug)]
struct Guard {
    object: Weak<Attached<Object>>,
    /// The error that the profiler ends with.
    error: Error,
    /// How long a launch or an unload waits for the other.
    timeout: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// The thread of each call that is under way.
    launches: Vec<Thread>,
    unloads: Vec<Thread>,
    has_unloaded: bool,
    /// This is set once the exits of calls will no longer be seen.
    is_closed: bool,
}

/// Returns whether another thread made one of `calls`. A call cannot wait for one that its own
/// thread is inside.
fn has_another_thread(calls: &[Thread]) -> bool {
    calls.iter().any(|&thread| thread != Thread::current())
}

impl UnloadGuard {
    pub fn on(
        context: ContextId,
        plan: &Plan,
        object: &Arc<Attached<Object>>,
        timeout: Duration,
    ) -> Result<Self> {
        let Some(quantity) = plan.counted_in_code() else {
            return Ok(Self::default());
        };
        let metric = quantity.name().to_owned();
        let guard = Arc::new(Guard {
            object: Arc::downgrade(object),
            error: Error::ModuleUnloaded { metric },
            timeout,
            state: Mutex::default(),
            changed: Condvar::new(),
        });

        let (for_calls, for_modules) = (guard.clone(), guard.clone());
        let on_entry = move |call: &Call| {
            if is_unload(call.name()) {
                // A library's modules are in every context, whichever is current.
                Some(for_calls.begin_unload())
            } else {
                (call.context_id() == Some(context)).then(|| for_calls.begin_launch())
            }
        };
        let on_unload = move || ffi::lock(&for_modules.state).has_unloaded = true;
        let modules = ModuleWatch::unloads(context, on_unload)?;
        let launches = Functions::launches();
        let is_followed = |api, name: &str| {
            api == Api::Driver && (is_unload(name) || launches.contains(api, name))
        };
        let callbacks = Callbacks::builder()
            .on_call_where(is_followed, on_entry, |_, _| {})
            .start_guard()?;
        Ok(Self(Some((guard, modules, callbacks))))
    }

    /// Returns whether a module has been unloaded since the last call. If so, the object has to be
    /// renewed before it runs again.
    pub fn take(&self) -> bool {
        let Some((guard, ..)) = &self.0 else {
            return false;
        };
        // An unload that is under way may not have freed its module yet.
        let mut state = guard.wait_while(|state| has_another_thread(&state.unloads));
        let has_unloaded = state.has_unloaded;
        state.has_unloaded &= !state.unloads.is_empty();
        has_unloaded
    }
}

impl Drop for UnloadGuard {
    fn drop(&mut self) {
        if let Some((guard, ..)) = &self.0 {
            ffi::lock(&guard.state).is_closed = true;
            guard.changed.notify_all();
        }
    }
}

impl Guard {
    fn begin_launch(self: &Arc<Self>) -> CallUnderWay {
        let mut state = self.wait_while(|state| has_another_thread(&state.unloads));
        if state.has_unloaded || has_another_thread(&state.unloads) {
            drop(state);
            self.end_profiler_if_running();
            state = ffi::lock(&self.state);
        }
        state.launches.push(Thread::current());
        CallUnderWay {
            guard: self.clone(),
            list: |state| &mut state.launches,
        }
    }

    fn begin_unload(self: &Arc<Self>) -> CallUnderWay {
        ffi::lock(&self.state).unloads.push(Thread::current());
        let unload = CallUnderWay {
            guard: self.clone(),
            list: |state| &mut state.unloads,
        };
        // A profiler that starts from here on waits for the unload, in `take` or at a launch.
        let has_launch = |state: &State| has_another_thread(&state.launches);
        // A resource handler can unload in the middle of its own thread's launch.
        if self.is_running() && !self.wait_while(has_launch).launches.is_empty() {
            self.end_profiler_if_running();
        }
        unload
    }

    fn is_running(&self) -> bool {
        let object = self.object.upgrade();
        object.is_some_and(|object| object.with(|open| Ok(open.is_running())).unwrap_or(false))
    }

    /// Ends the profiler by making it fail. A failure closes the object, and is kept for the
    /// object's owner.
    fn end_profiler_if_running(&self) {
        if let Some(object) = self.object.upgrade() {
            let _ = object.with(|open| {
                if open.is_running() {
                    return Err(self.error.clone());
                }
                Ok(())
            });
        }
    }

    fn wait_while(&self, is_busy: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let must_wait = |state: &mut State| !state.is_closed && is_busy(state);
        let state = ffi::lock(&self.state);
        let waited = (self.changed).wait_timeout_while(state, self.timeout, must_wait);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// A launch or an unload, from its call's entry to its exit.
struct CallUnderWay {
    guard: Arc<Guard>,
    list: fn(&mut State) -> &mut Vec<Thread>,
}

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        let mut state = ffi::lock(&self.guard.state);
        let calls = (self.list)(&mut state);
        if let Some(index) = calls.iter().position(|&thread| thread == Thread::current()) {
            calls.swap_remove(index);
        }
        self.guard.changed.notify_all();
    }
}
