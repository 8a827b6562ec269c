//! The process's one tracker of contexts and modules.
//!
//! The dispatcher gives every resource event to this module. When a context is about to be
//! destroyed, the tracker closes what depends on that context. When a module is loaded or
//! unloaded, the tracker tells its listeners. The types in `watch.rs` register both.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use cupti_sys::CUcontext;

use super::nesting::{Cause, unobserved};
use super::{Module, ResourceAction, ResourceEvent};
use crate::{ContextId, Error, Result, ffi};

struct Tracker {
    contexts: Vec<Weak<TrackedContext>>,
    module_listeners: Vec<Weak<ModuleListener>>,
}

/// This lock is never held while a dependant is closed or a listener runs.
static TRACKER: Mutex<Tracker> = Mutex::new(Tracker {
    contexts: Vec::new(),
    module_listeners: Vec::new(),
});

/// An object that has to be closed before its context is destroyed.
pub(crate) trait Dependant: Send + Sync {
    fn close(&self);
}

type Dependants = Vec<Weak<dyn Dependant>>;

/// A context that belongs to the program, which can destroy it at any time.
#[derive(Debug)]
pub(crate) struct TrackedContext {
    /// CUDA may give the same address to a later context.
    address: usize,
    /// This is `None` once the context is being destroyed.
    dependants: Mutex<Option<Dependants>>,
}

impl TrackedContext {
    /// Starts tracking a context that is live.
    pub fn register(context: CUcontext) -> Arc<Self> {
        let tracked = Arc::new(Self {
            address: context.expose_provenance(),
            dependants: Mutex::new(Some(Vec::new())),
        });
        add(&mut ffi::lock(&TRACKER).contexts, &tracked);
        tracked
    }

    /// Returns the handle, which is valid only within [`Self::while_live`].
    pub fn handle(&self) -> CUcontext {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// Runs `work` if the context exists, and holds up the context's destruction meanwhile.
    pub fn while_live<T>(&self, work: impl FnOnce(&mut Dependants) -> Result<T>) -> Result<T> {
        let mut dependants = ffi::lock(&self.dependants);
        work(dependants.as_mut().ok_or(Error::NoContext)?)
    }

    fn close_dependants(&self) {
        let dependants = ffi::lock(&self.dependants).take().unwrap_or_default();
        for dependant in dependants.iter().filter_map(Weak::upgrade) {
            unobserved(|| dependant.close());
        }
    }
}

/// What is happening to a module.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ModuleChange {
    Loaded,
    Unloading,
}

type OnChange = dyn Fn(ModuleChange, Module) + Send + Sync;

/// The events that a listener wants, and the function that takes them.
pub(super) enum Interest {
    /// The listener wants each module that the program loads or unloads, in any context.
    Changes(Box<OnChange>),
    /// The listener wants each unload in one context, even if a handler is the cause.
    Unloads(ContextId, Box<dyn Fn() + Send + Sync>),
}

pub(super) struct ModuleListener {
    interest: Interest,
    /// The listener's first panic sets this, and the listener does not run again.
    pub panic: OnceLock<Error>,
}

impl ModuleListener {
    pub fn register(interest: Interest) -> Arc<Self> {
        let panic = OnceLock::new();
        let listener = Arc::new(Self { interest, panic });
        add(&mut ffi::lock(&TRACKER).module_listeners, &listener);
        listener
    }

    pub fn unregister(self: &Arc<Self>) {
        let listeners = &mut ffi::lock(&TRACKER).module_listeners;
        listeners.retain(|other| other.as_ptr() != Arc::as_ptr(self));
    }

    fn notify(&self, change: ModuleChange, event: &ResourceEvent, cause: Cause) {
        match &self.interest {
            Interest::Changes(on_change) => {
                if cause == Cause::Program
                    && let Some(module) = event.module()
                {
                    on_change(change, module);
                }
            }
            Interest::Unloads(context, on_unload) => {
                if change == ModuleChange::Unloading && event.context_id() == Some(*context) {
                    on_unload();
                }
            }
        }
    }
}

fn add<T>(list: &mut Vec<Weak<T>>, entry: &Arc<T>) {
    list.retain(|other| other.strong_count() > 0);
    list.push(Arc::downgrade(entry));
}

/// Takes a resource event before any handler has seen it. A context's destruction counts whatever
/// its cause, since a profiler that outlived its context would crash CUPTI.
pub(super) fn before_handlers(event: &ResourceEvent, cause: Cause) {
    match (event.action(), event.context()) {
        (ResourceAction::CONTEXT_DESTROYING, Some(context)) => on_context_destroying(context),
        (ResourceAction::MODULE_LOADED, _) if cause != Cause::ThisCrate => {
            on_module(ModuleChange::Loaded, event, cause);
        }
        _ => {}
    }
}

/// Takes a resource event after the handlers, so that a guard that one of them has just started
/// hears of an unload.
pub(super) fn after_handlers(event: &ResourceEvent, cause: Cause) {
    if event.action() == ResourceAction::MODULE_UNLOADING {
        on_module(ModuleChange::Unloading, event, cause);
    }
}

fn on_context_destroying(context: CUcontext) {
    let contexts = ffi::lock(&TRACKER).contexts.clone();
    for tracked in contexts.iter().filter_map(Weak::upgrade) {
        if tracked.address == context.addr() {
            tracked.close_dependants();
        }
    }
}

fn on_module(change: ModuleChange, event: &ResourceEvent, cause: Cause) {
    let listeners = ffi::lock(&TRACKER).module_listeners.clone();
    for listener in listeners.iter().filter_map(Weak::upgrade) {
        let notify = AssertUnwindSafe(|| listener.notify(change, event, cause));
        if listener.panic.get().is_none()
            && let Err(panic) = panic::catch_unwind(notify)
        {
            let _ = listener.panic.set(Error::from_panic(panic));
        }
    }
}
