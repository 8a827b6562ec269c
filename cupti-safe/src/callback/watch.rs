//! Registrations with the tracker of contexts and modules.
//!
//! Each registration holds a session of callbacks, which keeps CUPTI sending resource events.

use std::fmt;
use std::sync::Arc;

use cupti_sys::CUcontext;

use super::tracker::{Interest, ModuleChange, ModuleListener, TrackedContext};
use super::{Call, Callbacks, LaunchArguments, Module, nesting};
use crate::{Context, ContextId, Error, Functions, Result};

fn subscribe_to_resources() -> Result<Callbacks> {
    Callbacks::builder().on_resource(|_| {}).start()
}

impl LaunchArguments<'_> {
    /// Returns the context, to start a [range profiler](crate::range_profiler) in.
    ///
    /// The context can be kept, though the program may destroy it at any time. A profiler is then
    /// stopped in time, with what it has recorded, and whatever else needs the context fails with
    /// [`Error::NoContext`]. To learn of that, we stay subscribed to callbacks for as long as the
    /// context is kept.
    pub fn context(&self) -> Result<Context> {
        // SAFETY: the program is in a call that uses the context.
        unsafe { track(self.raw_context()) }
    }
}

impl Call<'_> {
    /// Does what [`LaunchArguments::context`] does, for a call that launches a kernel or a graph,
    /// and for `cuMemAlloc` and `cuStreamBeginCapture`. Any other call gets [`Error::NoContext`], since
    /// its context may be destroyed while it runs.
    pub fn context(&self) -> Result<Context> {
        let uses = Functions::launches() | Functions::named(["cuMemAlloc", "cuStreamBeginCapture"]);
        if !uses.contains(self.api(), self.name()) {
            return Err(Error::NoContext);
        }
        // SAFETY: the program is in a call that uses the context, and that does not destroy it.
        unsafe { track(self.raw_context()) }
    }
}

/// # Safety
///
/// `handle` is null, or a context that lives until this function returns.
unsafe fn track(handle: CUcontext) -> Result<Context> {
    if handle.is_null() {
        return Err(Error::NoContext);
    }
    let subscription = Arc::new(subscribe_to_resources()?);
    // SAFETY: the caller keeps the contract above, and the subscription brings the context's
    // destruction to the tracker.
    Ok(unsafe { Context::tracked(handle, TrackedContext::register(handle), subscription) })
}

/// Passes module events to a function, until the watch is finished or dropped. The function runs
/// under the driver's locks, so it must not call CUDA.
pub(crate) struct ModuleWatch(Option<(Arc<ModuleListener>, Callbacks)>);

impl ModuleWatch {
    /// Calls `on_change` as the program loads or unloads a module, in any context.
    pub fn changes(
        on_change: impl Fn(ModuleChange, Module) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::start(Interest::Changes(Box::new(on_change)))
    }

    /// Calls `on_unload` as the program or a handler unloads a module of `context`.
    pub fn unloads(
        context: ContextId,
        on_unload: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::start(Interest::Unloads(context, Box::new(on_unload)))
    }

    fn start(interest: Interest) -> Result<Self> {
        let listener = ModuleListener::register(interest);
        Ok(Self(Some((listener, subscribe_to_resources()?))))
    }

    /// Stops the watch, and waits for its function to return. Fails if that function panicked.
    pub fn finish(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        let Some((listener, subscription)) = self.0.take() else {
            return Ok(());
        };
        listener.unregister();
        let panic = nesting::await_other_owners(listener).panic.get().cloned();
        let finished = subscription.finish();
        panic.map_or(finished, Err)
    }
}

impl Drop for ModuleWatch {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

impl fmt::Debug for ModuleWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModuleWatch").finish_non_exhaustive()
    }
}
