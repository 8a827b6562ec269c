//! The calling thread's id, its log, and whether it is one of PyTorch's autograd threads.
//!
//! No thread-local here has a destructor, since the program's own destructors may call NVTX.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

use cuprof_format::AUTOGRAD_THREAD_PREFIX;
use nix::sys::prctl;
use nix::unistd::gettid;

use super::registry::{self, SharedLog};
use super::thread_log::ThreadLog;
use crate::os::pthread::ThreadExitHandler;

thread_local! {
    static ID: Cell<Option<u32>> = const { Cell::new(None) };
    static IS_AUTOGRAD: Cell<Option<bool>> = const { Cell::new(None) };
    static LOG: ManuallyDrop<Cell<Option<SharedLog>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Returns the system's id for the thread. `gettid` is a system call, so each thread makes it once.
pub fn id() -> u32 {
    let id = ID.get().unwrap_or_else(|| gettid().as_raw() as u32);
    ID.set(Some(id));
    id
}

/// Returns whether the system's name for the thread is that of an autograd thread. If so, the first
/// call records the name, which a reader needs before the thread's first range.
pub fn is_autograd() -> bool {
    if let Some(is_autograd) = IS_AUTOGRAD.get() {
        return is_autograd;
    }
    let name = prctl::get_name().unwrap_or_default();
    let name = name.to_string_lossy();
    let is_autograd = name.starts_with(AUTOGRAD_THREAD_PREFIX);
    if is_autograd {
        registry::with(|registry| registry.name_thread_now(id(), name.into()));
    }
    IS_AUTOGRAD.set(Some(is_autograd));
    is_autograd
}

/// Runs `work` with the thread's log. Returns `None` before [`set_up`](super::set_up).
#[inline]
pub fn with_log<T>(work: impl FnOnce(&Mutex<ThreadLog>) -> T) -> Option<T> {
    LOG.with(|slot| {
        let log = slot.take().or_else(acquire_log)?;
        let result = work(&log);
        slot.set(Some(log));
        Some(result)
    })
}

/// Gets the thread's log from the registry, until the thread ends. A destructor that calls NVTX
/// even later gets the log again, with the ranges that are still open.
#[cold]
fn acquire_log() -> Option<SharedLog> {
    extern "C" fn release_log(_: *mut c_void) {
        drop(LOG.with(|slot| slot.take()));
        registry::with(|registry| registry.on_thread_exit(id()));
    }
    static AT_EXIT: ThreadExitHandler = ThreadExitHandler::new(release_log);
    registry::with(|registry| {
        // The registry's lock keeps a fork away from the handler's first use.
        AT_EXIT.arm();
        Some(registry.log_of(id()))
    })
}

/// Forgets the id and the log that a forked child has from its parent's thread.
pub fn reset() {
    ID.set(None);
    drop(LOG.with(|slot| slot.take()));
}
