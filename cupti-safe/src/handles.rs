//! Asks CUPTI for the ids by which records refer to CUDA's handles.

use std::ffi::c_void;
use std::ptr;

use cupti_sys::{CUcontext, CUstream};

use crate::{ContextId, GraphId, GraphNodeId, Library, Result, StreamId, Version};

impl GraphId {
    /// Returns the id by which records refer to the launches of a graph. This method needs CUPTI 12.3.
    #[cfg(feature = "cudarc")]
    #[doc(alias = "cuptiGetGraphExecId")]
    pub fn of(graph: &cudarc::driver::CudaGraph) -> Result<Self> {
        // SAFETY: cudarc keeps the graph alive while it is borrowed.
        unsafe { Self::of_raw_exec(graph.cu_graph_exec().cast()) }
    }

    /// Returns the id by which records refer to the launches of a `CUgraphExec`. This method needs CUPTI 12.3.
    ///
    /// # Safety
    ///
    /// `graph` is a live `CUgraphExec`.
    #[doc(alias = "cuptiGetGraphExecId")]
    pub unsafe fn of_raw_exec(graph: *mut c_void) -> Result<Self> {
        Library::load()?.require(Version::new(12, 3), || {
            "the id of a graph's instance".into()
        })?;
        let mut id = 0;
        // SAFETY: the caller keeps the contract above, and `id` is a place for the answer.
        unsafe { cupti!(cuptiGetGraphExecId(graph.cast(), &mut id)) }?;
        Ok(Self(id))
    }

    /// Returns the id of a `CUgraph`. Records have that of its instance instead.
    ///
    /// # Safety
    ///
    /// `graph` is a live `CUgraph`.
    #[doc(alias = "cuptiGetGraphId")]
    pub unsafe fn of_raw(graph: *mut c_void) -> Result<Self> {
        let mut id = 0;
        // SAFETY: the caller keeps the contract above, and `id` is a place for the answer.
        unsafe { cupti!(cuptiGetGraphId(graph.cast(), &mut id)) }?;
        Ok(Self(id))
    }
}

impl GraphNodeId {
    /// Returns the id of a `CUgraphNode`. Records have that of its copy in the graph's instance:
    /// see
    /// [`ResourceEvent::original_graph_node_id`](crate::callback::ResourceEvent::original_graph_node_id).
    ///
    /// # Safety
    ///
    /// `node` is a live `CUgraphNode`.
    #[doc(alias = "cuptiGetGraphNodeId")]
    pub unsafe fn of_raw(node: *mut c_void) -> Result<Self> {
        let mut id = 0;
        // SAFETY: the caller keeps the contract above, and `id` is a place for the answer.
        unsafe { cupti!(cuptiGetGraphNodeId(node.cast(), &mut id)) }?;
        Ok(Self(id))
    }
}

impl StreamId {
    /// Returns the id by which records refer to a `CUstream` or a `cudaStream_t` of any context.
    /// For a context's default stream, see
    /// [`Context::raw_stream_id`](crate::Context::raw_stream_id).
    ///
    /// # Safety
    ///
    /// `stream` is a live stream. Null gives an error.
    #[doc(alias = "cuptiGetStreamIdEx")]
    pub unsafe fn of_raw(stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller keeps the contract above. With no context, CUPTI does not check whose
        // stream it is.
        unsafe { stream_id(ptr::null_mut(), stream.cast(), false) }
    }
}

/// # Safety
///
/// `context` is null or live.
pub(crate) unsafe fn context_id(context: CUcontext) -> Result<ContextId> {
    let mut id = 0;
    // SAFETY: the caller keeps the contract above, and `id` is a place for the answer.
    unsafe { cupti!(cuptiGetContextId(context, &mut id)) }?;
    Ok(ContextId(id))
}

/// Returns the id of a stream. `per_thread` makes a null stream mean the thread's default, not the
/// context's.
///
/// # Safety
///
/// `context` and `stream` are each null or live.
pub(crate) unsafe fn stream_id(
    context: CUcontext,
    stream: CUstream,
    per_thread: bool,
) -> Result<StreamId> {
    let mut id = 0;
    // SAFETY: the caller keeps the contract above, and `id` is a place for the answer.
    unsafe {
        cupti!(cuptiGetStreamIdEx(
            context,
            stream,
            per_thread.into(),
            &mut id
        ))
    }?;
    Ok(StreamId(id))
}
