//! What the agent learns about the program from both CUPTI's callbacks and its records.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cuprof_format::UntracedWork;
use cupti_safe::callback::{NodeType, ResourceAction, ResourceEvent};

use crate::clock::Clock;
use crate::connection::Connection;
use crate::lock::lock;
use crate::memory::Allocations;
use crate::untraced::UntracedReporter;

#[derive(Debug)]
pub struct Observations {
    pub allocations: Mutex<Allocations>,
    pub untraced: UntracedReporter,
    /// Whether any graph has a conditional node, and so may loop.
    pub may_have_loops: AtomicBool,
}

impl Observations {
    pub fn new(clock: Clock, connection: Arc<Connection>) -> Self {
        Self {
            allocations: Mutex::new(Allocations::new(clock)),
            untraced: UntracedReporter::new(connection),
            may_have_loops: AtomicBool::new(false),
        }
    }

    pub fn on_resource(&self, event: &ResourceEvent) {
        match event.node_type() {
            Some(NodeType::HOST) => self.untraced.report(UntracedWork::HostFunctions),
            Some(NodeType::CONDITIONAL) => self.may_have_loops.store(true, Ordering::Relaxed),
            _ => {}
        }
        let Some(context) = event.context_id() else {
            return;
        };
        match (event.action(), event.module()) {
            (ResourceAction::MODULE_LOADED, Some(module)) => {
                if module.can_launch_kernels() {
                    self.untraced.report(UntracedWork::ChildKernels);
                }
                if module.can_launch_graphs() {
                    self.untraced.report(UntracedWork::DeviceGraphLaunches);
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
