//! The callbacks that tell what no record does: of [memory](crate::memory), and of
//! [untraced work](crate::untraced). None of them runs at a launch or a copy.

use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cupti_safe::Functions;
use cupti_safe::callback::{Call, Callbacks, NodeType, ResourceAction, ResourceEvent};

use crate::lock::lock;
use crate::memory::{Allocations, FREE_CALLS, MAPPING_CALLS, PHYSICAL_MEMORY_CALLS};
use crate::untraced::UntracedNotes;
use cuprof_format::UntracedWork;

const RESOURCE_ACTIONS: [ResourceAction; 4] = [
    ResourceAction::MODULE_LOADED,
    ResourceAction::MODULE_UNLOADING,
    ResourceAction::CONTEXT_DESTROYING,
    ResourceAction::NODE_CREATING,
];

/// What both the callbacks and the records add to.
#[derive(Debug)]
pub struct Observations {
    pub allocations: Mutex<Allocations>,
    pub untraced: UntracedNotes,
    /// Whether any graph has a conditional node, and so may loop.
    pub may_have_loops: AtomicBool,
}

pub fn start(observations: &Arc<Observations>) -> cupti_safe::Result<Callbacks> {
    let builder = Callbacks::builder().on_resource_actions(RESOURCE_ACTIONS, {
        let (observations, pid) = (observations.clone(), process::id());
        move |event| {
            if process::id() == pid {
                observations.on_resource(event);
            }
        }
    });
    // A forked child has copies of the locks, which may be held for ever, and so runs no handler.
    let handler = |handle: fn(&Observations, &Call)| {
        let (observations, pid) = (observations.clone(), process::id());
        move |call: &Call| {
            if process::id() == pid {
                handle(&observations, call);
            }
        }
    };
    let on_mapping =
        handler(|all, call| lock(&all.allocations).on_mapping_call(call.correlation_id()));
    let on_physical = handler(|all, call| lock(&all.allocations).on_physical_memory_call(call));
    let on_pool_destruction = handler(|all, _| lock(&all.allocations).on_pool_destruction());
    let on_free = handler(|all, call| lock(&all.allocations).on_free(call));
    let on_managed = handler(|all, _| all.untraced.send(UntracedWork::PageMigrations));
    let on_host_function = handler(|all, _| all.untraced.send(UntracedWork::HostFunctions));
    builder
        // The call's record can be delivered before the call returns.
        .on_call(Functions::named(MAPPING_CALLS), on_mapping, |_, ()| {})
        .on_call(
            Functions::named(PHYSICAL_MEMORY_CALLS),
            |_| {},
            move |call, ()| on_physical(call),
        )
        .on_call(
            Functions::named(["cuMemPoolDestroy"]),
            on_pool_destruction,
            |_, ()| {},
        )
        // Once the call has returned, another thread may have the same address.
        .on_call(Functions::named(FREE_CALLS), on_free, |_, ()| {})
        .on_call(
            Functions::named(["cuMemAllocManaged"]),
            on_managed,
            |_, ()| {},
        )
        .on_call(Functions::host_functions(), on_host_function, |_, ()| {})
        .start()
}

impl Observations {
    fn on_resource(&self, event: &ResourceEvent) {
        match event.node_type() {
            Some(NodeType::HOST) => self.untraced.send(UntracedWork::HostFunctions),
            Some(NodeType::CONDITIONAL) => self.may_have_loops.store(true, Ordering::Relaxed),
            _ => {}
        }
        let Some(context) = event.context_id() else {
            return;
        };
        match (event.action(), event.module()) {
            (ResourceAction::MODULE_LOADED, Some(module)) => {
                if module.can_launch_kernels() {
                    self.untraced.send(UntracedWork::ChildKernels);
                }
                if module.can_launch_graphs() {
                    self.untraced.send(UntracedWork::DeviceGraphLaunches);
                }
                if let Some(device) = event.device_id() {
                    lock(&self.allocations).on_module_load(context, device, module);
                }
            }
            (ResourceAction::MODULE_UNLOADING, Some(module)) => {
                lock(&self.allocations).on_module_unload(context, module.id());
            }
            (ResourceAction::CONTEXT_DESTROYING, _) => {
                lock(&self.allocations).on_context_destruction(context);
            }
            _ => {}
        }
    }
}
