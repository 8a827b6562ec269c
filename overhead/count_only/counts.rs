//! How many records the client has seen.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;

static KERNELS: AtomicU64 = AtomicU64::new(0);
static CALLS: AtomicU64 = AtomicU64::new(0);

/// Adds one buffer's counts.
pub fn add(kernels: u64, calls: u64) {
    KERNELS.fetch_add(kernels, Relaxed);
    CALLS.fetch_add(calls, Relaxed);
}

/// Writes the counts. `dropped` is `None` if CUPTI does not say how many records it has dropped.
pub fn save(dropped: Option<usize>) -> Result<()> {
    let [kernels, calls] = [&KERNELS, &CALLS].map(|count| count.load(Relaxed));
    let counts = serde_json::json!({ "kernels": kernels, "calls": calls, "dropped": dropped });
    Ok(fs::write("counts.json", counts.to_string())?)
}
