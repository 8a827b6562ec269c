//! Finds out whether the process made a graph before CUPTI began to watch it.
//!
//! `Fault::OlderGraphHang`: if such a graph is launched while kernels are traced, CUPTI 11.8 waits for
//! ever in `cuptiActivityFlushAll`. CUPTI begins to watch at the first subscription or trace.

use std::ptr;
use std::sync::OnceLock;

use crate::faults::Fault;
use crate::{GraphId, Result};

/// Returns whether kernels cannot be traced for that reason. The first call decides, so it has to
/// come before the first subscription or trace.
pub(crate) fn would_hang() -> bool {
    static HAD_GRAPHS: OnceLock<bool> = OnceLock::new();
    // The driver numbers its graphs from 1. It makes none before CUDA is initialized.
    let had_graphs = || next_graph_id().is_ok_and(|id| id.get() > 1);
    Fault::OlderGraphHang.is_present() && *HAD_GRAPHS.get_or_init(had_graphs)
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
