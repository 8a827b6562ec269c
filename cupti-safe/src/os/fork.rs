//! Tells an injected tool's process from its forked children.
//!
//! A child has a copy of the tool's memory, with locks that may be held for ever, and none of the
//! tool's threads. So whatever the program can call in a child asks [`is_child`] first, or keeps
//! its state in a [`PerProcess`].
//!
//! No lock is held across a fork. The program's own fork handlers can run between ours, and may
//! call NVTX or wait for a thread that does.

use std::process;
use std::sync::atomic::{AtomicU32, Ordering};

use super::append_only::AppendOnlyList;
use super::pthread;

/// This is 0 until a tool starts. A child that was forked before then can start its own.
static TOOL_PID: AtomicU32 = AtomicU32::new(0);

/// Makes the calling process the tool's.
pub(crate) fn set_tool_process() {
    watch();
    TOOL_PID.store(process::id(), Ordering::Release);
}

/// Returns whether a tool has started in this very process.
///
/// This function asks the kernel each time, since `vfork` and `clone` run no fork handler that could
/// set a flag. It writes nothing and takes no lock, so a signal handler may call it.
pub fn is_tool_process() -> bool {
    TOOL_PID.load(Ordering::Acquire) == process::id()
}

/// Returns whether `fork` has made this process from one in which a tool had started.
#[inline]
pub fn is_child() -> bool {
    let tool = TOOL_PID.load(Ordering::Acquire);
    tool != 0 && tool != process_id()
}

/// This is the process's id, unless a fork is under way.
static CACHED_PID: AtomicU32 = AtomicU32::new(0);
static FORKS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);

/// Keeps [`process_id`] right from now on. A second call only adds handlers that repeat the work.
pub fn watch() {
    extern "C" fn before() {
        FORKS_UNDER_WAY.fetch_add(1, Ordering::SeqCst);
    }
    extern "C" fn in_parent() {
        FORKS_UNDER_WAY.fetch_sub(1, Ordering::SeqCst);
    }
    extern "C" fn in_child() {
        CACHED_PID.store(process::id(), Ordering::Relaxed);
        FORKS_UNDER_WAY.store(0, Ordering::Release);
    }
    CACHED_PID.store(process::id(), Ordering::Relaxed);
    pthread::at_fork(Some(before), Some(in_parent), Some(in_child));
}

/// Returns the process's id, or 0 before [`watch`]. This function makes a system call only during a
/// fork, when a handler of the program's may be running in the child ahead of ours.
#[inline]
pub fn process_id() -> u32 {
    if FORKS_UNDER_WAY.load(Ordering::Acquire) == 0 {
        CACHED_PID.load(Ordering::Relaxed)
    } else {
        process::id()
    }
}

/// A value that a forked child does not inherit. The child leaks its parent's value, which may be
/// locked or half changed, and starts from the default.
#[derive(Debug, Default)]
pub struct PerProcess<T>(AppendOnlyList<(u32, T)>);

impl<T: Default + Send> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AppendOnlyList::new())
    }

    /// Returns this process's value. If two threads make one at once, both get the older.
    pub fn get(&self) -> &T {
        loop {
            let process = process_id();
            let own = self.0.iter().take_while(|(owner, _)| *owner == process);
            match own.last() {
                Some((_, value)) => return value,
                None => self.0.push((process, T::default())),
            }
        }
    }
}
