//! Keeps each call's correlation id its own from one trace to the next.
//!
//! If tracing stops while a thread is in a call, CUPTI 13.0 never sees that call return. It takes
//! all the thread's later calls to be inside it, and gives them and their work its id. A callback
//! on the function lets CUPTI see the return. So the guard's callbacks outlive the trace, until the
//! calls that are under way have returned.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use crate::callback::{Call, Callbacks};
use crate::{Api, Functions, Library, Version, ffi};

/// The releases on either side are known to be free of the fault.
const SUSPECT_RELEASES: Range<Version> = Version::new(12, 8)..Version::new(13, 5);

/// The guard and each call that is under way own this. The last owner ends the callbacks.
type SharedCallbacks = Mutex<Option<Callbacks>>;

/// The latest guard, which another user shares if it has all of that user's functions.
static CURRENT: Mutex<Weak<CorrelationGuard>> = Mutex::new(Weak::new());
/// The guards that cannot end, such as those that started too late to see a call begin.
static KEPT: Mutex<Vec<Arc<CorrelationGuard>>> = Mutex::new(Vec::new());
/// The callbacks of dropped guards, which wait for a call to return.
static LINGERING: Mutex<Vec<Weak<SharedCallbacks>>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub struct CorrelationGuard {
    functions: BTreeSet<(Api, u32)>,
    callbacks: Arc<SharedCallbacks>,
}

impl CorrelationGuard {
    /// Guards `functions`, and those that CUPTI follows to trace GPU work. Returns `None` if no
    /// guard is needed, or if there can be none now.
    pub fn start(mut functions: BTreeSet<(Api, u32)>) -> Option<Arc<Self>> {
        if !SUSPECT_RELEASES.contains(&Library::load().ok()?.version()) {
            return None;
        }
        let work = Functions::launches() | Functions::copies() | Functions::memsets();
        let followed = work | Functions::allocations() | Functions::waits();
        functions.extend(followed.resolve().ok()?);

        let mut current = ffi::lock(&CURRENT);
        if let Some(guard) = current.upgrade()
            && guard.functions.is_superset(&functions)
        {
            return Some(guard);
        }
        let callbacks = Arc::<SharedCallbacks>::default();
        let for_calls = Arc::downgrade(&callbacks);
        let on_entry = move |_: &Call| for_calls.upgrade();
        let builder = Callbacks::builder().on_call_ids(functions.clone(), on_entry, |_, _| {});
        *ffi::lock(&callbacks) = Some(builder.start_trace_guard().ok()?);
        let guard = Arc::new(Self {
            functions,
            callbacks,
        });
        *current = Arc::downgrade(&guard);
        Some(guard)
    }

    /// Keeps the guard until CUPTI is detached.
    pub fn keep(self: Arc<Self>) {
        let mut kept = ffi::lock(&KEPT);
        if !kept.iter().any(|guard| Arc::ptr_eq(guard, &self)) {
            kept.push(self);
        }
    }
}

impl Drop for CorrelationGuard {
    fn drop(&mut self) {
        let mut lingering = ffi::lock(&LINGERING);
        lingering.retain(|callbacks| callbacks.strong_count() > 0);
        lingering.push(Arc::downgrade(&self.callbacks));
    }
}

/// Ends the callbacks that only a finished trace has a use for.
pub fn stop_lingering() {
    ffi::lock(&KEPT).clear();
    let lingering = mem::take(&mut *ffi::lock(&LINGERING));
    for callbacks in lingering.iter().filter_map(Weak::upgrade) {
        *ffi::lock(&callbacks) = None;
    }
}
