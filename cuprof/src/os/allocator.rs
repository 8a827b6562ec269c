//! The command's use of memory under `ulimit -v`.

use nix::libc;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

/// Below this limit on the address space, the command starts no thread that only saves time.
const MIN_BYTES_FOR_THREADS: u64 = 2 << 30;

/// Saves address space if that is limited. glibc reserves 64 MiB of it for each thread that
/// allocates, and each thread has a stack. Call this function before any thread starts.
pub fn fit_address_space() {
    let limit = getrlimit(Resource::RLIMIT_AS).map_or(RLIM_INFINITY, |(soft, _)| soft);
    if limit != RLIM_INFINITY {
        // SAFETY: the call takes no pointer, and no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
    if limit < MIN_BYTES_FOR_THREADS {
        cuprof_analysis::use_no_threads();
    }
}
