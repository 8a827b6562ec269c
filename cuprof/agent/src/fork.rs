//! Tells the agent's process from its forked children.
//!
//! A child has a copy of the agent's memory, with locks that may be held for ever, and none of the
//! agent's threads. So whatever the program can call in a child asks [`is_child`] first.

use std::process;
use std::sync::atomic::{AtomicU32, Ordering};

/// This is 0 until an agent starts. A child that was forked before then can start its own.
static AGENT_PID: AtomicU32 = AtomicU32::new(0);

/// Makes the calling process the agent's.
pub fn set_agent_process() {
    AGENT_PID.store(process::id(), Ordering::Release);
}

/// Returns whether this process was forked from one in which the agent had started.
///
/// This function asks the kernel each time, since `vfork` and `clone` run no fork handler that could
/// set a flag. It writes nothing and takes no lock, so a signal handler may call it.
pub fn is_child() -> bool {
    let agent = AGENT_PID.load(Ordering::Acquire);
    agent != 0 && agent != process::id()
}
