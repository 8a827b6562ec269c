//! Keeps each call's correlation id its own from one trace to the next.
//!
//! `Fault::StuckCorrelationId`: if `cuptiActivityDisable` runs while a thread is in a call, CUPTI
//! 13.0 never sees that call return. CUPTI takes all the thread's later calls to be inside that
//! call, and gives them and their work that call's id. A callback on the function lets CUPTI see
//! the return. So the guard's callbacks outlive the trace, until the calls that are under way have
//! returned.
//!
//! Only a thread that starts or stops a trace ends those callbacks, and never the thread whose call
//! returns. Under 13.0, ending them from that call's exit crashes the process while other threads
//! launch and start traces.

use std::collections::BTreeSet;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::callback::{Call, Callbacks};
use crate::faults::Fault;
use crate::{Api, Functions, ffi};

/// How long a guard that ends waits for the calls that are under way.
const RETURN_TIMEOUT: Duration = Duration::from_millis(20);

/// The latest guard, which another user shares if the guard has all of that user's functions.
static CURRENT: Mutex<Weak<CorrelationGuard>> = Mutex::new(Weak::new());
/// The guards that cannot end, such as those that started too late to see a call begin.
static KEPT: Mutex<Vec<Arc<CorrelationGuard>>> = Mutex::new(Vec::new());
/// The callbacks of dropped guards, whose calls had not returned in time.
static LINGERING: Mutex<Vec<CallWatch>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub struct CorrelationGuard {
    functions: BTreeSet<(Api, u32)>,
    /// This is `None` only while the guard is dropped.
    watch: Option<CallWatch>,
}

#[derive(Debug)]
struct CallWatch {
    /// Whether calls that begin now are guarded. Each such call owns a clone until it returns.
    is_guarding: Arc<AtomicBool>,
    _callbacks: Callbacks,
}

impl CallWatch {
    fn has_calls(&self) -> bool {
        Arc::strong_count(&self.is_guarding) > 1
    }
}

impl CorrelationGuard {
    /// Guards `functions`. Returns `None` if no guard is needed, or if there can be none now.
    pub fn start(functions: BTreeSet<(Api, u32)>) -> Option<Arc<Self>> {
        if !Fault::StuckCorrelationId.is_present() {
            return None;
        }
        let mut current = ffi::lock(&CURRENT);
        if let Some(guard) = current.upgrade()
            && guard.functions.is_superset(&functions)
        {
            return Some(guard);
        }
        let is_guarding = Arc::new(AtomicBool::new(true));
        let for_calls = Arc::downgrade(&is_guarding);
        let on_entry = move |_: &Call| {
            for_calls
                .upgrade()
                .filter(|is_guarding| is_guarding.load(Ordering::Relaxed))
        };
        let builder = Callbacks::builder().on_call_ids(functions.clone(), on_entry, |_, _| {});
        let _callbacks = builder.start_trace_guard().ok()?;
        let watch = Some(CallWatch {
            is_guarding,
            _callbacks,
        });
        let guard = Arc::new(Self { functions, watch });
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
        let Some(watch) = self.watch.take() else {
            return;
        };
        watch.is_guarding.store(false, Ordering::Relaxed);
        let start = Instant::now();
        while watch.has_calls() && start.elapsed() < RETURN_TIMEOUT {
            thread::sleep(Duration::from_micros(50));
        }
        let mut lingering = ffi::lock(&LINGERING);
        lingering.push(watch);
        let ended: Vec<CallWatch> = lingering
            .extract_if(.., |watch| !watch.has_calls())
            .collect();
        // Ending callbacks waits for their handlers, so no lock is held meanwhile.
        drop(lingering);
        drop(ended);
    }
}

/// Returns the functions that CUPTI follows to trace GPU work, whether or not it records their calls.
pub fn followed_for_work() -> Functions {
    let work = Functions::launches() | Functions::copies() | Functions::memsets();
    work | Functions::allocations() | Functions::waits()
}

/// Ends the callbacks that only a finished trace has a use for.
pub fn stop_lingering() {
    let kept = mem::take(&mut *ffi::lock(&KEPT));
    drop(kept);
    let lingering = mem::take(&mut *ffi::lock(&LINGERING));
    drop(lingering);
}
