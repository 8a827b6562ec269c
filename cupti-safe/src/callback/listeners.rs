//! The sessions that are told of events, and their handlers for each function.
//!
//! Sessions seldom start or finish, so each thread keeps the latest list, and a call takes no lock.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use rustc_hash::FxHashMap;

use super::Call;
use super::handlers::Handlers;
use super::nesting::Cause;
use crate::{Api, ffi};

/// The lock is held only to replace or to clone the list, never around a handler.
static LATEST: LazyLock<Mutex<Arc<Listeners>>> = LazyLock::new(Mutex::default);
static LATEST_VERSION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static KEPT: Cell<Option<Arc<Listeners>>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Listeners {
    version: u64,
    users: Group,
    guards: Group,
}

/// Sessions, in the order in which they started.
#[derive(Default)]
struct Group {
    sessions: Vec<Weak<Handlers>>,
    by_function: FxHashMap<(Api, u32), Vec<CallListener>>,
}

pub(super) struct CallListener {
    pub session: Weak<Handlers>,
    /// The handler's index in the session's `calls`.
    pub handler: usize,
}

impl Group {
    fn add(&mut self, session: &Arc<Handlers>) {
        self.sessions.push(Arc::downgrade(session));
        for (handler, calls) in session.calls.iter().enumerate() {
            for &function in &calls.functions {
                let session = Arc::downgrade(session);
                let listeners = self.by_function.entry(function).or_default();
                listeners.push(CallListener { session, handler });
            }
        }
    }
}

pub(super) fn set_sessions(sessions: &[Weak<Handlers>]) {
    let mut listeners = Listeners::default();
    for session in sessions.iter().filter_map(Weak::upgrade) {
        if session.is_guard {
            listeners.guards.add(&session);
        } else {
            listeners.users.add(&session);
        }
    }
    let mut latest = ffi::lock(&LATEST);
    listeners.version = latest.version + 1;
    LATEST_VERSION.store(listeners.version, Ordering::SeqCst);
    *latest = Arc::new(listeners);
}

/// Runs `work` for each session that is told of an event with this cause.
///
/// This function leaves `KEPT` alone. A thread's first use of `KEPT` takes the loader's lock, which
/// could deadlock inside the driver or a library's constructor.
pub(super) fn for_each_session(cause: Cause, work: impl Fn(&Weak<Handlers>)) {
    for_each_group(None, cause, |group| group.sessions.iter().for_each(&work));
}

/// Runs `work` for each handler that is told of a call with this cause.
#[inline]
pub(super) fn for_each_of_call(call: &Call, cause: Cause, work: impl Fn(&CallListener)) {
    let function = (call.api(), call.callback_id());
    // A thread that is ending has no list, and neither has one that is inside another call's handler.
    let kept = KEPT.try_with(Cell::take).unwrap_or_default();
    let listeners = for_each_group(kept, cause, |group| {
        let listeners = group.by_function.get(&function);
        listeners.into_iter().flatten().for_each(&work);
    });
    let _ = KEPT.try_with(|kept| kept.set(Some(listeners)));
}

/// Guards come last, so a guard that a handler has just started sees the same event. Returns the
/// latest list.
fn for_each_group(
    kept: Option<Arc<Listeners>>,
    cause: Cause,
    work: impl Fn(&Group),
) -> Arc<Listeners> {
    let mut listeners = up_to_date(kept);
    if cause == Cause::Program {
        work(&listeners.users);
        listeners = up_to_date(Some(listeners));
    }
    work(&listeners.guards);
    listeners
}

#[inline]
fn up_to_date(kept: Option<Arc<Listeners>>) -> Arc<Listeners> {
    let version = LATEST_VERSION.load(Ordering::SeqCst);
    (kept.filter(|kept| kept.version == version)).unwrap_or_else(|| ffi::lock(&LATEST).clone())
}
