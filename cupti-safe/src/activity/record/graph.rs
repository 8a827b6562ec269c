//! Records of whole graphs, and of host functions in streams and graphs.

use crate::ids::if_known;
use crate::{ContextId, DeviceId, GraphId, GraphNodeId, ThreadId};

view! {
    /// One run of a whole graph, from its first node to its last.
    #[doc(alias = "CUpti_ActivityGraphTrace")]
    pub struct Graph: CUpti_ActivityGraphTrace2 + on_stream {
        /// The graph.
        pub fn graph_id(graphId) -> GraphId { GraphId(graphId) }
    }
}

view! {
    /// One run of a graph that a kernel launched.
    #[doc(alias = "CUpti_ActivityDeviceGraphTrace")]
    pub struct DeviceGraph: CUpti_ActivityDeviceGraphTrace + timed {
        /// The graph.
        pub fn graph_id(graphId) -> GraphId { GraphId(graphId) }
        /// The graph that launched it, if CUPTI knows.
        pub fn launcher_id(launcherGraphId) -> Option<GraphId> { if_known(launcherGraphId).map(GraphId) }
        /// The GPU that it ran on.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// The context that it ran in.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
    }
}

view! {
    /// One run of a graph's node that calls a host function.
    #[doc(alias = "CUpti_ActivityGraphHostNode")]
    pub struct GraphHostNode: CUpti_ActivityGraphHostNode + on_stream {
        /// The graph.
        pub fn graph_id(graphId) -> GraphId { GraphId(graphId) }
        /// The node.
        pub fn graph_node_id(graphNodeId) -> GraphNodeId { GraphNodeId(graphNodeId) }
        /// The driver's thread that ran the function.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
    }
}

view! {
    /// One run of a host function queued with `cuLaunchHostFunc`.
    #[doc(alias = "CUpti_ActivityHostLaunch")]
    pub struct HostFunction: CUpti_ActivityHostLaunch + on_stream {
        /// The driver's thread that ran the function.
        pub fn thread_id(threadId) -> ThreadId { ThreadId(threadId) }
    }
}
