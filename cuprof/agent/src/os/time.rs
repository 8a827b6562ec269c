//! Reads the system's clock.

use cuprof_format::SECOND;
use nix::libc;

/// Returns `CLOCK_MONOTONIC` in nanoseconds. Each NVTX push and pop calls this function, and nix's
/// wrapper would add a tenth to their time.
#[inline]
pub fn monotonic() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only writes to `time`. It cannot fail, since Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}
