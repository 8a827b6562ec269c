//! Loads the modules of the program's `CUkernel`s before the tracing of kernels is switched.
//!
//! CUPTI 12 loads such a module in the kernel's first `cuLaunchKernel` in each context, before it runs
//! any callback. No barrier can hold that load back, so a switch leaves none to be made.
//!
//! A load waits for the context's running kernels. So nothing is loaded until a switch needs that.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;
use std::sync::{Arc, Mutex};

use crate::callback::{self, Call, Callbacks, ResourceAction, ResourceEvent, TrackedContext};
use crate::context::in_context;
use crate::{Result, ffi};

const FOLLOWED_FUNCTIONS: [&str; 3] = [
    "cuLibraryGetKernel",
    "cuLibraryEnumerateKernels",
    "cuLibraryUnload",
];

#[derive(Debug)]
pub struct EarlyLoads {
    handles: Arc<Handles>,
    _callbacks: Callbacks,
}

#[derive(Debug, Default)]
struct Handles {
    /// The addresses of the libraries from which the program has got kernels.
    libraries: Mutex<BTreeSet<usize>>,
    /// The contexts by their addresses. One that has been destroyed stays here as `None`, since it can
    /// still be a thread's current context.
    contexts: Mutex<BTreeMap<usize, Option<Arc<TrackedContext>>>>,
    /// Loads are made under this lock, and a library's unload waits for it.
    loading: Mutex<()>,
}

impl EarlyLoads {
    /// Starts to follow the program's libraries and contexts.
    pub fn start() -> Result<Self> {
        let handles = Arc::<Handles>::default();
        let (at_entry, at_exit, for_contexts) = (handles.clone(), handles.clone(), handles.clone());
        let _callbacks = Callbacks::builder()
            .on_call_where(
                |_, name| FOLLOWED_FUNCTIONS.contains(&name),
                move |call| at_entry.on_entry(call),
                move |call, ()| at_exit.on_exit(call),
            )
            .on_resource_actions(
                [
                    ResourceAction::CONTEXT_CREATED,
                    ResourceAction::CONTEXT_DESTROYING,
                ],
                move |event| for_contexts.on_context(event),
            )
            .start_trace_guard()?;
        Ok(Self {
            handles,
            _callbacks,
        })
    }

    /// Loads each library's module into each context. That is quick where the module is loaded.
    pub fn load_all(&self) {
        let _loading = ffi::lock(&self.handles.loading);
        let contexts = ffi::lock(&self.handles.contexts).clone();
        let libraries = ffi::lock(&self.handles.libraries).clone();
        if libraries.is_empty() {
            return;
        }
        let load_libraries = || {
            for &library in &libraries {
                let library = ptr::with_exposed_provenance_mut(library);
                // If a load fails, the program's own launch reports that.
                // SAFETY: the library cannot be unloaded while `loading` is locked.
                let _ = unsafe { driver!(cuLibraryGetModule(&mut ptr::null_mut(), library)) };
            }
            Ok(())
        };
        for context in contexts.into_values().flatten() {
            let _ = context.while_live(|_| {
                // SAFETY: the context is live.
                callback::for_the_caller(|| unsafe { in_context(context.handle(), load_libraries) })
            });
        }
    }
}

impl Handles {
    fn on_entry(&self, call: &Call) {
        if let Some(library) = call.library_to_unload() {
            let _loading = ffi::lock(&self.loading);
            ffi::lock(&self.libraries).remove(&library.addr());
        }
    }

    fn on_exit(&self, call: &Call) {
        if let Some(library) = call.library_of_new_kernels() {
            ffi::lock(&self.libraries).insert(library.expose_provenance());
            // The thread's context may be older than the callbacks.
            let context = call.raw_context();
            let track = || (!context.is_null()).then(|| TrackedContext::register(context));
            (ffi::lock(&self.contexts).entry(context.addr())).or_insert_with(track);
        }
    }

    fn on_context(&self, event: &ResourceEvent) {
        if let Some(context) = event.context() {
            let is_new = event.action() == ResourceAction::CONTEXT_CREATED;
            let tracked = is_new.then(|| TrackedContext::register(context));
            ffi::lock(&self.contexts).insert(context.addr(), tracked);
        }
    }
}
