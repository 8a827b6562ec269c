//! Keeping CUPTI from crashing on a module that has been unloaded.
//!
//! To count a metric with `sass` in its name, CUPTI changes each kernel's code. It
//! remembers those kernels until the profiler is disabled, even if their module goes,
//! and can read their freed memory at any later launch that it measures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::object::Object;
use crate::attached::Attached;
use crate::callback::{Call, Callbacks};
use crate::lookout::on_launches_and_unloads;
use crate::metrics::Plan;
use crate::{ContextId, Error, Result};

/// Ends a profiler just before such a launch. It needs callbacks only if the plan
/// has such a metric.
#[derive(Debug, Default)]
pub(super) struct UnloadGuard {
    has_unloaded: Arc<AtomicBool>,
    _callbacks: Option<Callbacks>,
}

impl UnloadGuard {
    pub fn on(context: ContextId, plan: &Plan, object: &Arc<Attached<Object>>) -> Result<Self> {
        let Some(quantity) = plan.counted_in_code() else {
            return Ok(Self::default());
        };
        let metric = quantity.name().to_owned();
        let error = Error::ModuleUnloaded { metric };
        let has_unloaded = Arc::new(AtomicBool::new(false));
        let (of_calls, of_modules) = (has_unloaded.clone(), has_unloaded.clone());
        let object = Arc::downgrade(object);
        let on_launch = move |_: &Call| {
            if of_calls.load(Ordering::SeqCst)
                && let Some(object) = object.upgrade()
            {
                // A failure closes the object, and is kept for its owner.
                let _ = object.with(|object| match object.is_running() {
                    true => Err(error.clone()),
                    false => Ok(()),
                });
            }
        };
        let on_unload = move || of_modules.store(true, Ordering::SeqCst);
        Ok(Self {
            has_unloaded,
            _callbacks: Some(on_launches_and_unloads(context, on_launch, on_unload)?),
        })
    }

    /// Whether a module has been unloaded since the last call. If so, the object
    /// has to be renewed before it runs again.
    pub fn take(&self) -> bool {
        self.has_unloaded.swap(false, Ordering::SeqCst)
    }
}
