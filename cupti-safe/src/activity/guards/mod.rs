//! The guards that make it safe to stop a trace while other threads are in CUDA.
//!
//! Each guard works around a fault of CUPTI's, and does nothing under the releases that are free of it.
//! The guards need callbacks. A trace runs without them if another tool has the subscription.

mod barriers;
mod correlation;
mod early_loads;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

pub(super) use barriers::{Barriers, DRAIN_TIMEOUT, Hazard, Hold};
pub(super) use correlation::{CorrelationGuard, followed_for_work};

use super::Kind;
use crate::in_use::InUse;
use crate::{Functions, Result, callback, ffi, injection};

/// Keeps the guards of traces running between one trace and the next.
///
/// A trace [guards its own end](super#stopping-while-other-threads-run), but cannot see a call that
/// began before its guards did. So hold a `TraceGuards` from the program's start if other threads load
/// modules as a trace starts, or if a trace [until exit](super::TraceBuilder::until_exit) may stop early.
/// It also saves each of many short traces from subscribing to callbacks again.
///
/// Under CUPTI 12, the guards load the modules of the program's kernels before a trace starts or stops.
/// That waits for the running kernels, and can take GPU memory.
#[derive(Debug)]
#[must_use = "dropping it stops the guards"]
pub struct TraceGuards {
    _barriers: Barriers,
    _correlation: Option<Arc<CorrelationGuard>>,
    _cupti: InUse,
}

impl TraceGuards {
    /// Starts the guards of traces that record kernels, copies and the calls of `functions`. If another
    /// tool has the subscription, this succeeds and guards nothing.
    pub fn start(functions: Functions) -> Result<Self> {
        Ok(Self {
            _cupti: InUse::by("the guards of traces"),
            _barriers: Barriers::start(&Hazard::ALL),
            _correlation: CorrelationGuard::start((functions | followed_for_work()).resolve()?),
        })
    }

    /// Starts only the guards of a graph's launch, a module's load and a copy, which cost
    /// nothing at a kernel's launch. They are for a trace
    /// [until exit](super::TraceBuilder::until_exit) that may stop early. Such a stop still allows
    /// only 20 ms for a kernel's first launch, which may load a module.
    pub fn for_early_stop() -> Self {
        Self {
            _cupti: InUse::by("the guards of traces"),
            _barriers: Barriers::start(&[Hazard::ModuleLoad, Hazard::GraphLaunch, Hazard::Copy]),
            _correlation: None,
        }
    }

    /// Ends the callbacks that finished traces have left behind, so that another tool can subscribe.
    /// Under CUPTI 13.0, a thread that is still in a call that such a trace saw begin may then keep
    /// that call's correlation id.
    pub fn release_subscription() {
        if let Some(left_on) = ffi::lock(&LEFT_ON).as_mut() {
            left_on.barriers = Barriers::default();
        }
        // Ending callbacks waits for their handlers, which a signal may have stopped.
        if !injection::is_exiting() {
            Barriers::end_kept();
        }
        correlation::stop_lingering();
        let _ = callback::unsubscribe_if_unused();
    }
}

/// The kinds that a trace could not switch off without the risk of a deadlock or a crash.
#[derive(Debug, Default)]
pub(super) struct KindsLeftOn {
    pub kinds: BTreeSet<Kind>,
    /// The barriers that know which call was in the way.
    pub barriers: Barriers,
}

static LEFT_ON: Mutex<Option<KindsLeftOn>> = Mutex::new(None);

impl KindsLeftOn {
    /// Leaves the kinds for the next trace to switch off. CUPTI's records are discarded until then.
    pub fn store(self) {
        *ffi::lock(&LEFT_ON) = Some(self);
    }

    pub fn take() -> Self {
        ffi::lock(&LEFT_ON).take().unwrap_or_default()
    }
}

/// Removes what finished traces have left behind, so that CUPTI can be detached.
/// The caller knows that no other thread is in a call that could deadlock.
pub(crate) fn release_guards() -> Result<()> {
    let left_on = KindsLeftOn::take();
    let results: Vec<_> = left_on.kinds.iter().map(|kind| kind.disable()).collect();
    Barriers::end_kept();
    correlation::stop_lingering();
    drop(left_on);
    callback::unsubscribe_if_unused()?;
    results.into_iter().collect()
}
