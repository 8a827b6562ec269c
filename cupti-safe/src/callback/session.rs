//! Collects handlers, starts them and finishes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use cupti_sys::CUPTI_CB_DOMAIN_RESOURCE;

use super::handlers::{CallHandler, Handlers, Switch};
use super::{Call, Notice, NvtxEvent, ResourceAction, ResourceEvent, Synchronized};
use super::{nesting, subscription};
use crate::in_use::InUse;
use crate::{Api, Error, Functions, Library, Result, Version, ffi};

/// The first release that has the state domain.
const NOTICES_SINCE: Version = Version::new(12, 2);
/// The actions that the oldest releases cannot be asked for, each with the first release that can.
const LATER_ACTIONS: [(ResourceAction, Version); 2] = [
    (ResourceAction::NODE_CREATING, Version::new(12, 0)),
    (ResourceAction::STREAM_CHANGED, Version::new(12, 2)),
];

/// Collects the handlers of a [`Callbacks`]. Each method can be called many times.
#[derive(Debug, Default)]
#[must_use = "no handler runs until `start` is called"]
pub struct CallbacksBuilder(Handlers);

impl CallbacksBuilder {
    /// Runs `on_entry` as one of `functions` is entered, and `on_exit` as it
    /// returns, with what `on_entry` returned.
    ///
    /// The handlers run in pairs: a call that was under way when the session started reaches
    /// neither. For a call that is still under way when the session finishes, `on_exit` does not
    /// run, and the value is dropped later, on its own thread.
    #[doc(alias = "cuptiEnableCallback", alias = "correlationData")]
    pub fn on_call<T: 'static>(
        mut self,
        functions: Functions,
        on_entry: impl Fn(&Call) -> T + Send + Sync + 'static,
        on_exit: impl Fn(&Call, T) + Send + Sync + 'static,
    ) -> Self {
        self.0.calls.push(CallHandler {
            wanted: functions,
            functions: BTreeSet::new(),
            on_entry: Box::new(move |call| Box::new(on_entry(call))),
            on_exit: Some(Box::new(move |call, value| {
                on_exit(call, *value.downcast().expect("`on_entry` made it"));
            })),
        });
        self
    }

    /// Runs `handler` as one of `functions` is entered. That costs less than a pair of handlers.
    pub fn on_entry(
        self,
        functions: Functions,
        handler: impl Fn(&Call) + Send + Sync + 'static,
    ) -> Self {
        let mut builder = self.on_call(functions, handler, |_, ()| {});
        let added = builder.0.calls.last_mut().expect("`on_call` adds one");
        added.on_exit = None;
        builder
    }

    /// Does what `on_call` does, for functions that have been resolved already.
    pub(crate) fn on_call_ids<T: 'static>(
        self,
        functions: BTreeSet<(Api, u32)>,
        on_entry: impl Fn(&Call) -> T + Send + Sync + 'static,
        on_exit: impl Fn(&Call, T) + Send + Sync + 'static,
    ) -> Self {
        let mut builder = self.on_call(Functions::default(), on_entry, on_exit);
        let added = builder.0.calls.last_mut().expect("`on_call` adds one");
        added.functions = functions;
        builder
    }

    /// Does what `on_call` does, for the loaded CUPTI's functions whose name is wanted.
    pub(crate) fn on_call_where<T: 'static>(
        self,
        is_wanted: impl Fn(Api, &str) -> bool,
        on_entry: impl Fn(&Call) -> T + Send + Sync + 'static,
        on_exit: impl Fn(&Call, T) + Send + Sync + 'static,
    ) -> Self {
        let mut functions = BTreeSet::new();
        for api in [Api::Driver, Api::Runtime] {
            let wanted = api.functions().filter(|(_, name)| is_wanted(api, name));
            functions.extend(wanted.map(|(id, _)| (api, id)));
        }
        self.on_call_ids(functions, on_entry, on_exit)
    }

    /// Runs `handler` as contexts, streams, modules and graphs come and go.
    ///
    /// The driver holds locks of its own here, so the handler must not call CUDA.
    #[doc(alias = "cuptiEnableDomain")]
    pub fn on_resource(mut self, handler: impl Fn(&ResourceEvent) + Send + Sync + 'static) -> Self {
        self.0
            .resource_switches
            .insert(Switch::Domain(CUPTI_CB_DOMAIN_RESOURCE.0));
        self.0.resources.push(Box::new(handler));
        self
    }

    /// Does what [`on_resource`](Self::on_resource) does, for these actions only. That is cheaper
    /// during a trace, when [`MODULE_PROFILED`](ResourceAction::MODULE_PROFILED) comes at every launch.
    pub fn on_resource_actions(
        mut self,
        actions: impl IntoIterator<Item = ResourceAction>,
        handler: impl Fn(&ResourceEvent) + Send + Sync + 'static,
    ) -> Self {
        let actions: Vec<ResourceAction> = actions.into_iter().collect();
        let switches = actions.iter().map(|action| Switch::Resource(action.get()));
        self.0.resource_switches.extend(switches);
        self.0.resources.push(Box::new(move |event| {
            if actions.contains(&event.action()) {
                handler(event);
            }
        }));
        self
    }

    /// Runs `handler` when a wait for a stream or a context has ended. The handler must not call
    /// CUDA.
    pub fn on_synchronized(
        mut self,
        handler: impl Fn(&Synchronized) + Send + Sync + 'static,
    ) -> Self {
        self.0.synchronizations.push(Box::new(handler));
        self
    }

    /// Runs `handler` for each [NVTX](crate::nvtx) mark, range and name.
    pub fn on_nvtx(mut self, handler: impl Fn(&NvtxEvent) + Send + Sync + 'static) -> Self {
        self.0.nvtx.push(Box::new(handler));
        self
    }

    /// Runs `handler` when CUPTI reports trouble of its own. The handler must not call CUDA or
    /// CUPTI. Notices need CUPTI 12.2, and are not verified on hardware, where no such trouble has been seen.
    pub fn on_notice(mut self, handler: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.0.notices.push(Box::new(handler));
        self
    }

    /// Starts calling the handlers, for every thread of the process.
    #[doc(alias = "cuptiSubscribe", alias = "cuptiSubscribe_v2")]
    pub fn start(self) -> Result<Callbacks> {
        self.subscribe(Some(InUse::by("callbacks")))
    }

    /// Starts handlers that guard against a fault of CUPTI's. They also see what other handlers
    /// do, and they run closest to the call: last at its entry, and first at its exit.
    pub(crate) fn start_guard(mut self) -> Result<Callbacks> {
        self.0.is_guard = true;
        self.start()
    }

    /// Starts a guard that does not keep CUPTI from being detached. Detaching has to end the guard
    /// first.
    pub(crate) fn start_trace_guard(mut self) -> Result<Callbacks> {
        self.0.is_guard = true;
        self.subscribe(None)
    }

    fn subscribe(mut self, cupti: Option<InUse>) -> Result<Callbacks> {
        for handler in &mut self.0.calls {
            handler.functions.extend(handler.wanted.resolve()?);
        }
        if !self.0.notices.is_empty() {
            Library::load()?.require(NOTICES_SINCE, || "`on_notice`".into())?;
        }
        let switches = self.0.switches();
        for (action, since) in LATER_ACTIONS {
            if switches.contains(&Switch::Resource(action.get())) {
                Library::load()?.require(since, || format!("the event \"{action}\""))?;
            }
        }
        if switches.is_empty() {
            return Err(Error::NothingToObserve);
        }
        let handlers = Arc::new(self.0);
        // If joining fails, dropping `callbacks` undoes what was done.
        let callbacks = Callbacks {
            handlers: Some(handlers.clone()),
            _cupti: cupti,
        };
        let joined = subscription::join(&handlers, switches);
        drop(handlers);
        joined.map_err(Error::blame_missing_driver)?;
        Ok(callbacks)
    }
}

/// Running handlers. Dropping it does what [`finish`](Self::finish) does, without
/// the result.
#[derive(Debug)]
#[must_use = "dropping it stops the handlers"]
pub struct Callbacks {
    handlers: Option<Arc<Handlers>>,
    _cupti: Option<InUse>,
}

impl Callbacks {
    /// Begins to collect handlers.
    pub fn builder() -> CallbacksBuilder {
        CallbacksBuilder::default()
    }

    /// Stops the handlers, waits for any that are running, and drops them. So do not hold a lock
    /// that they take. Called from a handler, this method does not wait.
    ///
    /// If a handler panicked, the error says so.
    #[doc(alias = "cuptiUnsubscribe")]
    pub fn finish(mut self) -> Result<()> {
        self.stop()
    }

    /// Lets the handlers run for as long as the process does. If one has panicked, the error says so.
    pub(crate) fn keep(self) -> Result<()> {
        let panic = self
            .handlers
            .as_ref()
            .and_then(|handlers| handlers.panic.get().cloned());
        ffi::leak_for_cupti(self);
        panic.map_or(Ok(()), Err)
    }

    fn stop(&mut self) -> Result<()> {
        let Some(handlers) = self.handlers.take() else {
            return Ok(());
        };
        let left = subscription::leave(&handlers);
        let panic = nesting::await_other_owners(handlers).panic.get().cloned();
        let unsubscribed = subscription::unsubscribe_if_unused();
        panic.map_or(left.and(unsubscribed), Err)
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
