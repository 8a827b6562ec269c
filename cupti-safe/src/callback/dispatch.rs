//! The one function that CUPTI calls, which passes each event to the handlers.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Weak;

use cupti_sys::*;

use super::handlers::{Carried, Handlers};
use super::listeners::{CallListener, for_each_of_call, for_each_session};
use super::nesting::{self, Cause};
use super::{
    Call, Notice, NvtxEvent, ResourceEvent, Synchronized, presence, subscription, tracker,
};
use crate::os::fork;
use crate::{Api, CorrelationId, Error};

/// What pairs an exit with its entry. A runtime call shares its correlation id with the driver
/// calls within it, and so may the calls that a handler makes.
#[derive(PartialEq)]
struct CallKey {
    api: Api,
    callback_id: u32,
    correlation_id: CorrelationId,
    cause: Cause,
}

impl CallKey {
    fn of(call: &Call, cause: Cause) -> Self {
        Self {
            api: call.api(),
            callback_id: call.callback_id(),
            correlation_id: call.correlation_id(),
            cause,
        }
    }
}

/// An entry that is waiting for its exit.
///
/// CUPTI has a slot for such a value, `correlationData`, but when a callback is enabled in the
/// middle of a call, the exit finds junk there. So each thread keeps its own list.
struct Pending {
    call: CallKey,
    session: Weak<Handlers>,
    handler: usize,
    value: Carried,
}

/// Empties `PENDING` as its thread ends, and leaves it usable.
struct PendingCleanup;

impl Drop for PendingCleanup {
    fn drop(&mut self) {
        drop(with_pending(mem::take));
    }
}

thread_local! {
    /// This list has no destructor, since other thread-locals' destructors may call CUDA.
    static PENDING: ManuallyDrop<RefCell<Vec<Pending>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static PENDING_CLEANUP: PendingCleanup = const { PendingCleanup };
}

/// Runs `work` on this thread's pending entries. `work` must not run a handler or drop an entry,
/// either of which may call CUDA.
fn with_pending<T>(work: impl FnOnce(&mut Vec<Pending>) -> T) -> T {
    PENDING.with(|pending| work(&mut pending.borrow_mut()))
}

pub(super) unsafe extern "C" fn dispatch(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    id: CUpti_CallbackId,
    data: *const c_void,
) {
    // A forked child of an injected tool's process may have inherited the tool's locks held.
    if data.is_null() || fork::is_child() {
        return;
    }
    let handle_event = |cause| {
        // Each handler's panic is caught further in. This call catches a panic in a `Drop`.
        // SAFETY: CUPTI passes the data of this domain and id, valid until we return.
        let handled = panic::catch_unwind(|| unsafe { handle(domain, id, data, cause) });
        let _ = handled.map_err(Error::from_panic);
    };
    presence::in_callback(
        || nesting::handle(domain, handle_event),
        subscription::unsubscribe_as_last_step,
    );
}

/// # Safety
///
/// `data` is what CUPTI passed for `domain` and `id`, and is still valid.
unsafe fn handle(domain: CUpti_CallbackDomain, id: u32, data: *const c_void, cause: Cause) {
    let tell = |work: &dyn Fn(&Handlers)| for_each_session(cause, |session| run(session, work));
    // SAFETY: the caller keeps the contract above. Each domain has its own type of data.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_RESOURCE if cause == Cause::ThisCrate => {
                tracker::before_handlers(&ResourceEvent::new(id, &*data.cast()), cause);
            }
            _ if cause == Cause::ThisCrate => {}
            CUPTI_CB_DOMAIN_DRIVER_API => {
                on_call(&Call::new(Api::Driver, id, &*data.cast()), cause);
            }
            CUPTI_CB_DOMAIN_RUNTIME_API => {
                on_call(&Call::new(Api::Runtime, id, &*data.cast()), cause);
            }
            CUPTI_CB_DOMAIN_RESOURCE => {
                let event = ResourceEvent::new(id, &*data.cast());
                tracker::before_handlers(&event, cause);
                tell(&|session| session.resources.iter().for_each(|handler| handler(&event)));
                tracker::after_handlers(&event, cause);
            }
            CUPTI_CB_DOMAIN_SYNCHRONIZE => {
                let event = Synchronized::new(id, &*data.cast());
                tell(&|session| {
                    session
                        .synchronizations
                        .iter()
                        .for_each(|handler| handler(&event))
                });
            }
            CUPTI_CB_DOMAIN_NVTX => {
                if let Some(event) = NvtxEvent::new(id, &*data.cast()) {
                    tell(&|session| session.nvtx.iter().for_each(|handler| handler(&event)));
                }
            }
            CUPTI_CB_DOMAIN_STATE => {
                if let Some(notice) = Notice::new(id, &*data.cast()) {
                    tell(&|session| session.notices.iter().for_each(|handler| handler(&notice)));
                }
            }
            _ => {}
        }
    }
}

fn on_call(call: &Call, cause: Cause) {
    if call.has_returned() {
        on_exit(call, cause);
    } else {
        on_entry(call, cause);
    }
    // The first use of `PENDING_CLEANUP` has it dropped when this thread ends. After that, nothing
    // else would free the list.
    if PENDING_CLEANUP.try_with(|_| {}).is_err() {
        with_pending(Vec::shrink_to_fit);
    }
}

fn on_entry(call: &Call, cause: Cause) {
    // These entries were waiting for exits that their sessions did not live to see.
    while take_last_pending(|entry| entry.session.strong_count() == 0).is_some() {}
    for_each_of_call(call, cause, |listener| {
        run(&listener.session, |session| {
            enter(call, cause, listener, session)
        });
    });
}

/// Runs one entry handler, and keeps its value if it has an exit handler.
#[inline]
fn enter(call: &Call, cause: Cause, listener: &CallListener, session: &Handlers) {
    let handler = &session.calls[listener.handler];
    let value = (handler.on_entry)(call);
    if handler.on_exit.is_some() {
        let entry = Pending {
            value,
            call: CallKey::of(call, cause),
            session: listener.session.clone(),
            handler: listener.handler,
        };
        with_pending(|pending| pending.push(entry));
    }
}

/// Runs the exit handlers. The last handler to see the entry is the first to see the exit.
fn on_exit(call: &Call, cause: Cause) {
    let key = CallKey::of(call, cause);
    while let Some(entry) = take_last_pending(|entry| entry.call == key) {
        run(&entry.session, |session| {
            if let Some(on_exit) = &session.calls[entry.handler].on_exit {
                on_exit(call, entry.value);
            }
        });
    }
}

fn take_last_pending(is_wanted: impl Fn(&Pending) -> bool) -> Option<Pending> {
    with_pending(|pending| {
        let index = pending.iter().rposition(is_wanted)?;
        Some(pending.remove(index))
    })
}

/// Runs `work` unless the session has finished or has panicked.
fn run(session: &Weak<Handlers>, work: impl FnOnce(&Handlers)) {
    if let Some(session) = session.upgrade()
        && session.panic.get().is_none()
        && let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| work(&session)))
    {
        let _ = session.panic.set(Error::from_panic(panic));
    }
}
