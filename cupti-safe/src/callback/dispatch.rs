//! The one function that CUPTI calls, which passes each event to the handlers.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, PoisonError, RwLock, Weak};

use cupti_sys::*;

use super::session::{Carried, Handlers};
use super::{Call, Notice, NvtxEvent, ResourceEvent, Synchronized, watch};
use crate::{Api, Error};

/// The lock is held only to replace or to clone the list, never around a handler.
static SESSIONS: RwLock<Option<Arc<[Weak<Handlers>]>>> = RwLock::new(None);

/// An entry that is waiting for its exit.
///
/// CUPTI has a slot for such a value, but when a callback is enabled in the middle
/// of a call, the exit finds junk there. So each thread keeps its own list.
struct Pending {
    call: (Api, u32, u32),
    session: Weak<Handlers>,
    handler: usize,
    value: Carried,
}

/// Empties `PENDING` as its thread ends, and leaves it usable.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        // It is borrowed if a handler has called `exit`.
        drop(PENDING.with(|it| it.try_borrow_mut().map(|mut it| mem::take(&mut *it))));
    }
}

thread_local! {
    /// It has no destructor, since other thread-locals' destructors may call CUDA.
    static PENDING: ManuallyDrop<RefCell<Vec<Pending>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static SWEEPER: Sweeper = const { Sweeper };
    /// The domain of the event that this thread is handling.
    static HANDLING: Cell<Option<CUpti_CallbackDomain>> = const { Cell::new(None) };
}

pub(super) fn set_sessions(sessions: Vec<Weak<Handlers>>) {
    *SESSIONS.write().unwrap_or_else(PoisonError::into_inner) = Some(sessions.into());
}

pub(crate) fn is_in_handler() -> bool {
    HANDLING.get().is_some()
}

/// Whether this thread is where CUPTI would deadlock if asked to flush.
pub(crate) fn forbids_flushing() -> bool {
    matches!(
        HANDLING.get(),
        Some(CUPTI_CB_DOMAIN_RESOURCE | CUPTI_CB_DOMAIN_SYNCHRONIZE)
    )
}

/// Runs `work`, which holds a lock of ours. What it makes CUDA do reaches no handler.
pub(crate) fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Option<CUpti_CallbackDomain>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HANDLING.set(self.0);
        }
    }
    let outer = Restore(HANDLING.get());
    HANDLING.set(outer.0.or(Some(CUPTI_CB_DOMAIN_INVALID)));
    work()
}

pub(super) unsafe extern "C" fn dispatch(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    id: CUpti_CallbackId,
    data: *const c_void,
) {
    if data.is_null() {
        return;
    }
    let outer = HANDLING.replace(Some(domain));
    // Handlers' panics are caught further in. This is for those of a `Drop`.
    // SAFETY: CUPTI passes the data of this domain and id, valid until we return.
    let handled = panic::catch_unwind(|| unsafe {
        // This one has to be heard of even when a handler is the cause.
        if (domain, id)
            == (
                CUPTI_CB_DOMAIN_RESOURCE,
                CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING.0,
            )
        {
            watch::on_destroy((*data.cast::<CUpti_ResourceData>()).context);
        }
        if outer.is_none() {
            handle(domain, id, data);
        }
    });
    let _ = handled.map_err(Error::from_panic);
    HANDLING.set(outer);
}

/// # Safety
///
/// `data` is what CUPTI passed for `domain` and `id`, and is still valid.
unsafe fn handle(domain: CUpti_CallbackDomain, id: u32, data: *const c_void) {
    // SAFETY: the caller's promise. Each domain has its own type of data.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_DRIVER_API => on_call(&Call::new(Api::Driver, id, &*data.cast())),
            CUPTI_CB_DOMAIN_RUNTIME_API => on_call(&Call::new(Api::Runtime, id, &*data.cast())),
            CUPTI_CB_DOMAIN_RESOURCE => {
                let event = ResourceEvent::new(id, &*data.cast());
                for_each_session(|session| session.resources.iter().for_each(|on| on(&event)));
            }
            CUPTI_CB_DOMAIN_SYNCHRONIZE => {
                let event = Synchronized::new(id, &*data.cast());
                for_each_session(|session| {
                    session.synchronizations.iter().for_each(|on| on(&event))
                });
            }
            CUPTI_CB_DOMAIN_NVTX => {
                if let Some(event) = NvtxEvent::new(id, &*data.cast()) {
                    for_each_session(|session| session.nvtx.iter().for_each(|on| on(&event)));
                }
            }
            CUPTI_CB_DOMAIN_STATE => {
                if let Some(notice) = Notice::new(id, &*data.cast()) {
                    for_each_session(|session| session.notices.iter().for_each(|on| on(&notice)));
                }
            }
            _ => {}
        }
    }
}

fn on_call(call: &Call) {
    PENDING.with(|pending| {
        // Handlers are not re-entered, so nothing else borrows it meanwhile.
        let pending = &mut pending.borrow_mut();
        if call.has_returned() {
            on_exit(call, pending);
        } else {
            on_entry(call, pending);
        }
        // The first use has it run when this thread ends. After that, it is gone.
        if SWEEPER.try_with(|_| {}).is_err() {
            pending.shrink_to_fit();
        }
    });
}

fn on_entry(call: &Call, pending: &mut Vec<Pending>) {
    // These were waiting for exits that their sessions did not live to see.
    pending.retain(|entry| entry.session.strong_count() > 0);
    for_each_session(|session| {
        for (index, handler) in session.calls.iter().enumerate() {
            if handler
                .functions
                .contains(&(call.api(), call.callback_id()))
            {
                pending.push(Pending {
                    value: (handler.on_entry)(call),
                    call: identity(call),
                    session: Arc::downgrade(session),
                    handler: index,
                });
            }
        }
    });
}

/// The last to see the entry is the first to see the exit.
fn on_exit(call: &Call, pending: &mut Vec<Pending>) {
    while let Some(at) = pending
        .iter()
        .rposition(|entry| entry.call == identity(call))
    {
        let entry = pending.remove(at);
        run(&entry.session, |session| {
            (session.calls[entry.handler].on_exit)(call, entry.value)
        });
    }
}

/// A runtime call shares its correlation id with the driver calls within it.
fn identity(call: &Call) -> (Api, u32, u32) {
    (call.api(), call.callback_id(), call.correlation_id().get())
}

fn for_each_session(mut work: impl FnMut(&Arc<Handlers>)) {
    let sessions = SESSIONS
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .clone();
    for session in sessions.iter().flat_map(|sessions| sessions.iter()) {
        run(session, &mut work);
    }
}

/// Runs `work` unless the session has finished or has panicked.
fn run(session: &Weak<Handlers>, work: impl FnOnce(&Arc<Handlers>)) {
    if let Some(session) = session.upgrade()
        && session.panic.get().is_none()
        && let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| work(&session)))
    {
        let _ = session.panic.set(Error::from_panic(panic));
    }
}
