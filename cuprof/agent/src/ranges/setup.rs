//! Sets up the registry, in a new process and in a forked child.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{MutexGuard, Once};

use super::autograd::{CALLERS_BY_STATE, CallersByState};
use super::current_thread;
use super::limits::{OPEN_RANGES, QUEUED_EVENTS};
use super::registry::{self, REGISTRY, Registry};
use super::strings::{STRINGS, Strings};
use crate::clock::Clock;
use crate::lock::lock;
use crate::os::pthread;

/// Starts recording NVTX's calls. Only the first call of this function does anything.
pub fn set_up(clock: Clock) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| pthread::at_fork(before_fork, after_fork_in_parent, after_fork_in_child));
    lock(&REGISTRY).get_or_insert_with(|| Registry::new(clock, false));
}

/// Tells the registry that a child which is forked from now on cannot use CUDA, and so needs no events.
pub fn on_cuda_start() {
    registry::with(|registry| registry.has_cuda_started = true);
}

/// A fork holds these, or the child could inherit one from a thread that it does not have. The
/// locks of the threads' logs are not among them, since the child uses none of those logs.
struct ForkLocks {
    registry: MutexGuard<'static, Option<Registry>>,
    _strings: MutexGuard<'static, Strings>,
    _callers: MutexGuard<'static, CallersByState>,
}

thread_local! {
    /// This has no destructor, since an exit handler may fork.
    static FORK_LOCKS: ManuallyDrop<Cell<Option<ForkLocks>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

extern "C" fn before_fork() {
    let locks = ForkLocks {
        registry: lock(&REGISTRY),
        _strings: lock(&STRINGS),
        _callers: lock(&CALLERS_BY_STATE),
    };
    FORK_LOCKS.with(|slot| slot.set(Some(locks)));
}

extern "C" fn after_fork_in_parent() {
    drop(FORK_LOCKS.with(|slot| slot.take()));
}

extern "C" fn after_fork_in_child() {
    if let Some(mut locks) = FORK_LOCKS.with(|slot| slot.take())
        && let Some(registry) = &mut *locks.registry
    {
        reset(registry);
    }
}

/// Forgets all ranges, events and names. Handles stay valid, and the ranges' ids go on counting.
pub fn reset(registry: &mut Registry) {
    current_thread::reset();
    *registry = Registry::new(registry.clock, registry.has_cuda_started);
    OPEN_RANGES.reset();
    QUEUED_EVENTS.reset();
}
