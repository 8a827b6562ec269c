//! Events of the resource domain.

use std::ffi::c_void;
use std::{fmt, slice};

use cupti_sys::*;

use super::Module;
use crate::{ContextId, DeviceId, GraphId, GraphNodeId, ModuleId, StreamId, handles};

open_enum! {
    /// What happened to a resource.
    #[doc(alias = "CUpti_CallbackIdResource")]
    pub struct ResourceAction {
        CUDA_INITIALIZED = CUPTI_CBID_RESOURCE_CU_INIT_FINISHED => "CUDA initialized",
        CONTEXT_CREATED = CUPTI_CBID_RESOURCE_CONTEXT_CREATED => "context created",
        CONTEXT_DESTROYING = CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => "context about to be destroyed",
        STREAM_CREATED = CUPTI_CBID_RESOURCE_STREAM_CREATED => "stream created",
        STREAM_DESTROYING = CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING => "stream about to be destroyed",
        /// This action needs CUPTI 12.2.
        STREAM_CHANGED = CUPTI_CBID_RESOURCE_STREAM_ATTRIBUTE_CHANGED => "stream changed",
        MODULE_LOADED = CUPTI_CBID_RESOURCE_MODULE_LOADED => "module loaded",
        MODULE_UNLOADING = CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => "module about to be unloaded",
        MODULE_PROFILED = CUPTI_CBID_RESOURCE_MODULE_PROFILED => "module profiled",
        GRAPH_CREATED = CUPTI_CBID_RESOURCE_GRAPH_CREATED => "graph created",
        GRAPH_CLONED = CUPTI_CBID_RESOURCE_GRAPH_CLONED => "graph cloned",
        GRAPH_DESTROYING = CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING => "graph about to be destroyed",
        GRAPH_INSTANTIATED = CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED => "graph instantiated",
        /// This action needs CUPTI 12.0.
        NODE_CREATING = CUPTI_CBID_RESOURCE_GRAPHNODE_CREATE_STARTING => "node about to be created",
        NODE_CREATED = CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => "node created",
        NODE_CLONED = CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => "node cloned",
        NODE_DESTROYING = CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING => "node about to be destroyed",
    }
}

open_enum! {
    /// What a graph's node does.
    #[doc(alias = "CUgraphNodeType")]
    pub struct NodeType {
        KERNEL = CU_GRAPH_NODE_TYPE_KERNEL => "kernel",
        MEMCPY = CU_GRAPH_NODE_TYPE_MEMCPY => "copy",
        MEMSET = CU_GRAPH_NODE_TYPE_MEMSET => "memset",
        HOST = CU_GRAPH_NODE_TYPE_HOST => "host function",
        CONDITIONAL = CU_GRAPH_NODE_TYPE_CONDITIONAL => "branch or loop",
    }
}

/// A context, stream, module or graph came or went.
#[doc(alias = "CUpti_ResourceData")]
pub struct ResourceEvent<'a> {
    action: ResourceAction,
    data: &'a CUpti_ResourceData,
}

impl<'a> ResourceEvent<'a> {
    /// # Safety
    ///
    /// `data` is what CUPTI passed for `id`, and the callback lasts for `'a`.
    pub(super) unsafe fn new(id: u32, data: &'a CUpti_ResourceData) -> Self {
        let action = ResourceAction(id);
        Self { action, data }
    }

    /// Returns what happened.
    pub fn action(&self) -> ResourceAction {
        self.action
    }

    /// Returns the context that comes or goes, or whose stream or module does.
    pub fn context_id(&self) -> Option<ContextId> {
        // SAFETY: the context lives through the callback.
        unsafe { handles::context_id(self.context()?) }.ok()
    }

    /// Returns the GPU of the event's context.
    #[doc(alias = "cuptiGetDeviceId")]
    pub fn device_id(&self) -> Option<DeviceId> {
        let (context, mut id) = (self.context()?, 0);
        // SAFETY: the context lives through the callback, and `id` is a place for the answer.
        unsafe { cupti!(cuptiGetDeviceId(context, &mut id)) }.ok()?;
        Some(DeviceId(id))
    }

    pub(crate) fn context(&self) -> Option<CUcontext> {
        let of_contexts = [
            ResourceAction::CONTEXT_CREATED,
            ResourceAction::CONTEXT_DESTROYING,
        ];
        let has_context =
            of_contexts.contains(&self.action) || self.is_stream() || self.is_module();
        has_context.then_some(self.data.context)
    }

    /// Returns the stream that comes or goes.
    pub fn stream_id(&self) -> Option<StreamId> {
        if !self.is_stream() {
            return None;
        }
        // SAFETY: these events have a context and a stream, which live through the callback.
        unsafe { handles::stream_id(self.data.context, self.data.resourceHandle.stream, false) }
            .ok()
    }

    /// Returns the module that comes or goes.
    pub fn module(&self) -> Option<Module<'a>> {
        if !self.is_module() {
            return None;
        }
        let descriptor = self.data.resourceDescriptor;
        // SAFETY: for these events the descriptor is this struct, and the cubin has the size given.
        unsafe {
            let module = descriptor.cast::<CUpti_ModuleResourceData>().as_ref()?;
            let cubin = match module.pCubin.cast::<u8>() {
                null if null.is_null() => &[],
                cubin => slice::from_raw_parts(cubin, module.cubinSize),
            };
            let id = ModuleId(module.moduleId);
            Some(Module::new(id, cubin))
        }
    }

    /// Returns the graph that comes or goes, or whose node does. When a graph is instantiated, the
    /// id is that of the new instance, which is what records refer to. CUPTI before 12.3 cannot
    /// give an instance's id.
    #[doc(alias = "cuptiGetGraphId", alias = "cuptiGetGraphExecId")]
    pub fn graph_id(&self) -> Option<GraphId> {
        let of_graphs = [
            ResourceAction::GRAPH_CREATED,
            ResourceAction::GRAPH_CLONED,
            ResourceAction::GRAPH_DESTROYING,
        ];
        // SAFETY: each of these events sets that handle, which lives through the callback.
        let id = unsafe {
            if self.action == ResourceAction::GRAPH_INSTANTIATED {
                GraphId::of_raw_exec(self.graph_handle(|data| data.graphExec)?)
            } else if of_graphs.contains(&self.action) || self.is_node() {
                GraphId::of_raw(self.graph_handle(|data| data.graph)?)
            } else {
                return None;
            }
        };
        id.ok()
    }

    /// Returns the node that comes or goes.
    #[doc(alias = "cuptiGetGraphNodeId")]
    pub fn graph_node_id(&self) -> Option<GraphNodeId> {
        if !self.is_node() {
            return None;
        }
        // SAFETY: the reasons in `graph_id` hold here too.
        unsafe { GraphNodeId::of_raw(self.graph_handle(|data| data.node)?) }.ok()
    }

    /// Returns the node of which this one is a clone. Instantiating a graph clones its nodes, and
    /// records refer to the clones.
    pub fn original_graph_node_id(&self) -> Option<GraphNodeId> {
        if self.action != ResourceAction::NODE_CLONED {
            return None;
        }
        // SAFETY: the reasons in `graph_id` hold here too.
        unsafe { GraphNodeId::of_raw(self.graph_handle(|data| data.originalNode)?) }.ok()
    }

    /// Returns the type of the node that is about to be created. CUPTI gives the type only with
    /// [`NODE_CREATING`](ResourceAction::NODE_CREATING).
    pub fn node_type(&self) -> Option<NodeType> {
        if self.action != ResourceAction::NODE_CREATING {
            return None;
        }
        let data = self.data.resourceDescriptor.cast::<CUpti_GraphData>();
        // SAFETY: for this event the descriptor is that struct.
        Some(NodeType(unsafe { data.as_ref() }?.nodeType.0))
    }

    /// # Safety
    ///
    /// The event is about a graph or a node.
    unsafe fn graph_handle<T>(&self, field: fn(&CUpti_GraphData) -> *mut T) -> Option<*mut c_void> {
        // SAFETY: for those events the descriptor is this struct.
        let data = unsafe {
            self.data
                .resourceDescriptor
                .cast::<CUpti_GraphData>()
                .as_ref()
        }?;
        Some(field(data).cast::<c_void>()).filter(|handle| !handle.is_null())
    }

    fn is_node(&self) -> bool {
        [
            ResourceAction::NODE_CREATED,
            ResourceAction::NODE_CLONED,
            ResourceAction::NODE_DESTROYING,
        ]
        .contains(&self.action)
    }

    fn is_stream(&self) -> bool {
        [
            ResourceAction::STREAM_CREATED,
            ResourceAction::STREAM_DESTROYING,
        ]
        .contains(&self.action)
    }

    fn is_module(&self) -> bool {
        [
            ResourceAction::MODULE_LOADED,
            ResourceAction::MODULE_UNLOADING,
        ]
        .contains(&self.action)
    }
}

impl fmt::Debug for ResourceEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ResourceEvent"))
            .field("action", &self.action)
            .field("context_id", &self.context_id())
            .field("stream_id", &self.stream_id())
            .field("module", &self.module())
            .field("graph_id", &self.graph_id())
            .field("graph_node_id", &self.graph_node_id())
            .finish()
    }
}
