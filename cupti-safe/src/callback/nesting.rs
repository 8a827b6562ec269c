//! Whether this thread is inside a callback, or inside this crate's own calls to CUDA.

use std::cell::Cell;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use cupti_sys::*;

const HANDLER_POLL_PERIOD: Duration = Duration::from_micros(100);

thread_local! {
    /// The event that this thread is handling.
    static HANDLING: Cell<Option<Event>> = const { Cell::new(None) };
    static IS_UNOBSERVED: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, Debug)]
struct Event {
    domain: CUpti_CallbackDomain,
    cause: Cause,
    /// Whether the event's handler is inside [`for_the_caller`].
    is_for_caller: bool,
}

impl Event {
    fn new(domain: CUpti_CallbackDomain, cause: Cause) -> Self {
        Self {
            domain,
            cause,
            is_for_caller: false,
        }
    }
}

/// Who made the call that led to an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    Program,
    /// A handler made the call, so only guards are told of the event.
    Handler,
    /// This crate made the call inside [`unobserved`], so no handler is told of the event.
    ThisCrate,
}

/// Runs `work` as this thread's handling of an event of `domain`. `work` must not panic.
pub(super) fn handle(domain: CUpti_CallbackDomain, work: impl FnOnce(Cause)) {
    let outer = HANDLING.get();
    let cause = match outer {
        _ if IS_UNOBSERVED.get() => Cause::ThisCrate,
        Some(outer) if outer.is_for_caller && domain == CUPTI_CB_DOMAIN_RESOURCE => outer.cause,
        Some(_) => Cause::Handler,
        None => Cause::Program,
    };
    HANDLING.set(Some(Event::new(domain, cause)));
    work(cause);
    HANDLING.set(outer);
}

/// Runs `work` as a part of the call that this thread is handling, if any. So the modules that `work`
/// loads count as the caller's. `work` must not panic.
pub(crate) fn for_the_caller<T>(work: impl FnOnce() -> T) -> T {
    let event = HANDLING.get();
    HANDLING.set(event.map(|event| Event {
        is_for_caller: true,
        ..event
    }));
    let result = work();
    HANDLING.set(event);
    result
}

/// Waits until no other thread is running `handlers`. Inside a handler this function returns at
/// once, since the thread could be waiting for itself.
pub(super) fn await_other_owners<T>(mut handlers: Arc<T>) -> Arc<T> {
    while !is_in_handler() {
        // Unwrapping also cuts off the weak references through which handlers are started.
        match Arc::try_unwrap(handlers) {
            Ok(unshared) => return Arc::new(unshared),
            Err(shared) => handlers = shared,
        }
        thread::sleep(HANDLER_POLL_PERIOD);
    }
    handlers
}

pub(crate) fn is_in_handler() -> bool {
    HANDLING.get().is_some()
}

/// Returns whether this thread is where CUPTI would deadlock if asked to flush.
pub(crate) fn forbids_flushing() -> bool {
    matches!(
        HANDLING.get().map(|event| event.domain),
        Some(CUPTI_CB_DOMAIN_RESOURCE | CUPTI_CB_DOMAIN_SYNCHRONIZE)
    )
}

/// Runs `work`, which holds a lock of ours. What `work` makes CUDA do reaches no handler and no
/// guard.
pub(crate) fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    struct Restore {
        handling: Option<Event>,
        was_unobserved: bool,
    }
    impl Drop for Restore {
        fn drop(&mut self) {
            HANDLING.set(self.handling);
            IS_UNOBSERVED.set(self.was_unobserved);
        }
    }
    let outer = Restore {
        handling: HANDLING.get(),
        was_unobserved: IS_UNOBSERVED.replace(true),
    };
    let no_event = Event::new(CUPTI_CB_DOMAIN_INVALID, Cause::ThisCrate);
    HANDLING.set(outer.handling.or(Some(no_event)));
    work()
}
