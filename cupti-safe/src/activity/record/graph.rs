//! Records of whole graphs, and of host functions in streams and graphs.

use crate::ids::if_known;
use crate::{ContextId, DeviceId, GraphId, GraphNodeId, ThreadId};

view! {
    /// One run of a whole graph, from its first node to its last.
    #[doc(alias = "CUpti_ActivityGraphTrace")]
    pub struct Graph: CUpti_ActivityGraphTrace2 + on_stream {
        /// Returns the graph's id.
        pub fn graph_id(graphId) -> GraphId { GraphId(graphId) }
    }
}

view! {
    /// One run of a graph that a kernel launched.
    #[doc(alias = "CUpti_ActivityDeviceGraphTrace")]
    pub struct DeviceGraph: CUpti_ActivityDeviceGraphTrace + timed {
        /// Returns the graph's id.
        pub fn graph_id(graphId) -> GraphId { GraphId(graphId) }
        /// Returns the graph that launched this graph, if CUPTI knows.
        pub fn launcher_id(launcherGraphId) -> Option<GraphId> { if_known(launcherGraphId).map(GraphId) }
        /// Returns the GPU that the graph ran on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the context that the graph ran in.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
    }
}

view! {
    /// One run of a graph's node that calls a host function.
    #[doc(alias = "CUpti_ActivityGraphHostNode")]
    pub struct GraphHostNode: CUpti_ActivityGraphHostNode + on_stream {
        /// Returns the graph's id.
        pub fn graph_id(graphId) -> GraphId { GraphId(graphId) }
        /// Returns the node's id.
        pub fn graph_node_id(graphNodeId) -> GraphNodeId { GraphNodeId(graphNodeId) }
        /// Returns the driver's thread that ran the function.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
    }
}

view! {
    /// One run of a host function queued with `cuLaunchHostFunc`.
    #[doc(alias = "CUpti_ActivityHostLaunch")]
    pub struct HostFunction: CUpti_ActivityHostLaunch + on_stream {
        /// Returns the driver's thread that ran the function.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
    }
}
