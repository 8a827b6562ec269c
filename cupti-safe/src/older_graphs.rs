//! Finds out whether the process made a graph before CUPTI began to watch it.
//!
//! `Fault::OlderGraphHang`: if such a graph is launched while kernels are traced, CUPTI 11.8 waits for
//! ever in `cuptiActivityFlushAll`. CUPTI begins to watch at the first subscription or trace.

use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::faults::Fault;
use crate::{GraphId, Result};

/// Whether such a graph may exist.
static MAY_EXIST: LazyLock<AtomicBool> = LazyLock::new(|| {
    // The driver numbers its graphs from 1. It makes none before CUDA is initialized.
    AtomicBool::new(next_graph_id().is_ok_and(|id| id.get() > 1))
});

/// Returns whether this CUPTI has the fault, and such a graph may exist. The first call has to come
/// before the first subscription or trace.
pub(crate) fn may_exist() -> bool {
    Fault::OlderGraphHang.is_present() && MAY_EXIST.load(Ordering::Relaxed)
}

/// Notes that the process has no context, and so no graph that could be launched.
pub(crate) fn note_no_context() {
    MAY_EXIST.store(false, Ordering::Relaxed);
}

fn next_graph_id() -> Result<GraphId> {
    let mut graph = ptr::null_mut();
    // SAFETY: `graph` is a place for the handle, which is used only before it is destroyed.
    unsafe {
        driver!(cuGraphCreate(&mut graph, 0))?;
        let id = GraphId::of_raw(graph.cast());
        driver!(cuGraphDestroy(graph))?;
        id
    }
}
