//! Whether work is spread over rayon's threads.

use std::sync::OnceLock;

static HAS_THREADS: OnceLock<bool> = OnceLock::new();

/// Starts rayon's threads, and returns whether that has worked. It fails under a limit on processes.
pub fn has_threads() -> bool {
    *HAS_THREADS.get_or_init(|| rayon::ThreadPoolBuilder::new().build_global().is_ok())
}

/// Has [`has_threads`] start none, unless it has been called already.
pub fn use_no_threads() {
    HAS_THREADS.get_or_init(|| false);
}
