//! Counts the launches and unloads that can make CUPTI lose values without an error.

use std::mem;
use std::sync::{Arc, Mutex};

use crate::callback::{Call, Callbacks, ModuleWatch};
use crate::{Api, ContextId, Error, Functions, Result, ffi};

/// What one context has done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LaunchCounts {
    pub kernels: usize,
    pub unloaded_modules: usize,
    graphs: usize,
}

impl LaunchCounts {
    /// Fails if a graph was launched. Profilers that work kernel by kernel record only some kernels
    /// of a graph that is older than they are, or none, and can lose the kernels that follow.
    pub fn without_graphs(self) -> Result<Self> {
        match self.graphs {
            0 => Ok(self),
            _ => Err(Error::GraphLaunched),
        }
    }
}

/// Counts one context's launches and unloads. The default monitor sees nothing, and needs no
/// callbacks.
#[derive(Debug, Default)]
pub(crate) struct LaunchMonitor {
    counts: Arc<Mutex<LaunchCounts>>,
    _modules: Option<ModuleWatch>,
    _callbacks: Option<Callbacks>,
}

impl LaunchMonitor {
    pub fn on(context: ContextId) -> Result<Self> {
        let counts = Arc::new(Mutex::new(LaunchCounts::default()));
        let (of_calls, of_modules) = (counts.clone(), counts.clone());
        let on_entry = move |call: &Call| {
            if call.api() == Api::Driver && call.context_id() == Some(context) {
                match call.name() {
                    "cuGraphLaunch" => ffi::lock(&of_calls).graphs += 1,
                    _ => ffi::lock(&of_calls).kernels += 1,
                }
            }
        };
        let on_unload = move || ffi::lock(&of_modules).unloaded_modules += 1;
        let modules = ModuleWatch::unloads(context, on_unload)?;
        let callbacks = Callbacks::builder()
            .on_call(Functions::launches(), on_entry, |_, ()| {})
            .start_guard()?;
        Ok(Self {
            counts,
            _modules: Some(modules),
            _callbacks: Some(callbacks),
        })
    }

    /// Returns what the monitor has seen since the last call.
    pub fn take(&self) -> LaunchCounts {
        mem::take(&mut ffi::lock(&self.counts))
    }
}
