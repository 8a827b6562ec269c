//! The calling thread's id, its log, and whether it is one of PyTorch's autograd threads.
//!
//! No thread-local here has a destructor, since the program's own destructors may call NVTX. The id
//! and the log are kept with their process's id, since a forked child needs new ones.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, OnceLock};

use cuprof_format::AUTOGRAD_THREAD_PREFIX;
use cupti_safe::os::fork;
use cupti_safe::os::pthread::ThreadExitHandler;
use nix::sys::prctl;
use nix::unistd::gettid;

use super::interruption::unless_reentered;
use super::registry::{self, SharedLog};
use super::thread_log::ThreadLog;
use crate::lock::lock;

#[derive(Clone, Copy)]
struct CachedId {
    process: u32,
    thread: u32,
}

struct CachedLog {
    process: u32,
    log: SharedLog,
}

/// glibc runs the destructors of a thread's keys in up to four rounds. A thread keeps its log for
/// this many, so that the program's destructors can pop its ranges. One round is spare, for a
/// thread that first calls NVTX from such a destructor.
const ROUNDS_BEFORE_RELEASE: u32 = 3;

static AT_EXIT: OnceLock<Option<ThreadExitHandler>> = OnceLock::new();

thread_local! {
    static ID: Cell<Option<CachedId>> = const { Cell::new(None) };
    static HAS_HAD_LOG: Cell<bool> = const { Cell::new(false) };
    /// How often the thread's exit handler has run.
    static EXIT_ROUNDS: Cell<u32> = const { Cell::new(0) };
    static IS_AUTOGRAD: Cell<Option<bool>> = const { Cell::new(None) };
    static LOG: ManuallyDrop<Cell<Option<CachedLog>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Returns the system's id for the thread. `gettid` is a system call, so each thread makes it once.
pub fn id() -> u32 {
    let process = fork::process_id();
    if let Some(cached) = ID.get().filter(|cached| cached.process == process) {
        return cached.thread;
    }
    let thread = gettid().as_raw() as u32;
    ID.set(Some(CachedId { process, thread }));
    thread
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
        let cached = match slot.take() {
            Some(cached) if cached.process == fork::process_id() => cached,
            Some(parents) => inherit_log(&parents.log)?,
            None => acquire_log()?,
        };
        let result = work(&cached.log);
        slot.set(Some(cached));
        Some(result)
    })
}

/// Gets the thread's log from the registry, until the thread ends. A destructor that calls NVTX
/// even later gets a log again.
#[cold]
fn acquire_log() -> Option<CachedLog> {
    let process = fork::process_id();
    let log = registry::with(|registry| Some(registry.log_of(id())))?;
    if !HAS_HAD_LOG.replace(true) {
        // Linux reuses thread ids, and an earlier thread may have pushed after its last exit handler.
        lock(&log).end_open_ranges();
    }
    arm_exit_handler();
    Some(CachedLog { process, log })
}

/// Gets the forking thread's log in a child, and pushes the ranges that were open in the parent.
/// A log that was locked at the fork stays locked for ever, so its ranges are left behind.
#[cold]
fn inherit_log(parents_log: &Mutex<ThreadLog>) -> Option<CachedLog> {
    let cached = acquire_log()?;
    if let Ok(mut parents_log) = parents_log.try_lock() {
        for (domain, text) in parents_log.open_ranges() {
            registry::with(|registry| registry.announce(domain, &text.to_label(id(), domain)));
            lock(&cached.log).push(domain, text);
        }
    }
    Some(cached)
}

/// Has the forking thread's open ranges start in the child now, and not at its next call of NVTX.
/// With no such range this handler allocates nothing, since a signal handler may have forked.
pub extern "C" fn after_fork_in_child() {
    let Some(cached) = LOG.with(|slot| slot.take()) else {
        return;
    };
    let has_ranges = (cached.log.try_lock()).is_ok_and(|log| log.oldest_start().is_some());
    LOG.with(|slot| slot.set(Some(cached)));
    if has_ranges {
        with_log(|_| {});
    }
}

/// Has each thread that gets a log from now on release it as the thread ends.
pub fn watch_exits() {
    AT_EXIT.get_or_init(|| ThreadExitHandler::new(release_log));
}

fn arm_exit_handler() {
    if let Some(Some(handler)) = AT_EXIT.get() {
        handler.arm();
    }
}

extern "C" fn release_log(_: *mut c_void) {
    EXIT_ROUNDS.set(EXIT_ROUNDS.get() + 1);
    if EXIT_ROUNDS.get() < ROUNDS_BEFORE_RELEASE {
        return arm_exit_handler();
    }
    unless_reentered(|| {
        with_log(|log| lock(log).end_open_ranges());
        drop(LOG.with(|slot| slot.take()));
        registry::with_unless_stuck(|registry| registry.on_thread_exit(id()));
    });
}
