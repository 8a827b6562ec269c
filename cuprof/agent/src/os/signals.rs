//! Inspects and sends signals, for both the agent and `cuprof record`.

use std::ffi::c_int;

pub use cupti_safe::os::signals::{blocked_during, die_of, handler_of};
use nix::libc;

pub fn is_ignored(signal: c_int) -> bool {
    handler_of(signal) == libc::SIG_IGN
}

/// Sends any signal, including the real-time ones that nix has no name for. A negative `pid`
/// names a process group. With a `value`, the signal is sent as `sigqueue` sends it.
pub fn send(pid: i32, signal: c_int, value: Option<u64>) {
    // SAFETY: neither call follows a pointer.
    unsafe {
        match value {
            Some(value) => {
                let sival_ptr = std::ptr::without_provenance_mut(value as usize);
                libc::sigqueue(pid, signal, libc::sigval { sival_ptr })
            }
            None => libc::kill(pid, signal),
        }
    };
}
