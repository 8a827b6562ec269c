//! The agent's one hook on CUDA's API calls. [`start`] lists every call that the agent follows.
//!
//! It follows launches and copies only in a process that has stacks. The guards of `cupti-safe`, and
//! its profiler for `--metrics`, have callbacks of their own.

use cuprof_format::UntracedWork;
use cupti_safe::callback::{Call, Callbacks, CallbacksBuilder, ResourceAction, ResourceEvent};
use cupti_safe::{Functions, Library};

use crate::lock::lock;
use crate::observations::Observations;
use crate::stacks;

/// Starts the hook, which runs until it is dropped. `on_profiler_call` is told whether the program
/// wants to be traced.
pub fn start(
    observations: &'static Observations,
    on_profiler_call: Option<impl Fn(bool) + Send + Sync + 'static>,
) -> cupti_safe::Result<Callbacks> {
    let allocations = || lock(&observations.allocations);
    let untraced = &observations.untraced;
    // CUPTI 11.8 cannot tell a node's type.
    let node_action =
        (Library::load()?.version().major() >= 12).then_some(ResourceAction::NODE_CREATING);
    let mut hook = Hook::default()
        // A module has variables, and may launch work from the GPU. A context frees its memory as
        // it is destroyed. A graph's node may be a host function or a loop.
        .on_resource(
            [
                ResourceAction::MODULE_LOADED,
                ResourceAction::MODULE_UNLOADING,
                ResourceAction::CONTEXT_DESTROYING,
            ]
            .into_iter()
            .chain(node_action),
            |event| observations.on_resource(event),
        )
        // CUPTI records these mappings as if they were memory. A call's record can be delivered
        // before the call returns.
        .on_entry(
            Functions::named([
                "cuMemSetAccess",
                "cuMemUnmap",
                "cuIpcOpenMemHandle",
                "cuIpcCloseMemHandle",
            ]),
            move |call| allocations().on_mapping_call(call.correlation_id()),
        )
        // Physical memory has no records. It lasts until its last handle and mapping are gone.
        .on_exit(
            Functions::named([
                "cuMemCreate",
                "cuMemRetainAllocationHandle",
                "cuMemRelease",
                "cuMemMap",
                "cuMemUnmap",
            ]),
            move |call| allocations().on_physical_memory_call(call),
        )
        // A free from a pool that has been destroyed has no record.
        .on_entry(Functions::named(["cuMemPoolDestroy"]), move |_| {
            allocations().on_pool_destruction();
        })
        // These calls make such frees. Once one has returned, another thread may have its address.
        .on_entry(
            Functions::named(["cuMemFree", "cuMemFreeAsync"]),
            move |call| allocations().on_free(call),
        )
        // The report says that it does not show managed memory's migrations, or host functions.
        .on_entry(Functions::named(["cuMemAllocManaged"]), |_| {
            untraced.report(UntracedWork::PageMigrations);
        })
        .on_entry(Functions::host_functions(), |_| {
            untraced.report(UntracedWork::HostFunctions);
        });

    if stacks::are_on() {
        hook = hook
            .on_entry(stacks::functions(), stacks::on_call)
            .on_resource(stacks::GRAPH_ACTIONS, stacks::on_resource);
    }
    if let Some(on_profiler_call) = on_profiler_call {
        // `--profiler-api` traces between `cudaProfilerStart` and `cudaProfilerStop`, which call these.
        hook = hook.on_exit(
            Functions::named(["cuProfilerStart", "cuProfilerStop"]),
            move |call| on_profiler_call(call.name() == "cuProfilerStart"),
        );
    }
    hook.0.start()
}

/// Collects handlers that each need only a call's entry or its exit.
#[derive(Default)]
struct Hook(CallbacksBuilder);

impl Hook {
    fn on_resource(
        self,
        actions: impl IntoIterator<Item = ResourceAction>,
        handler: impl Fn(&ResourceEvent) + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.on_resource_actions(actions, handler))
    }

    fn on_entry(
        self,
        functions: Functions,
        handler: impl Fn(&Call) + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.on_entry(functions, handler))
    }

    fn on_exit(
        self,
        functions: Functions,
        handler: impl Fn(&Call) + Send + Sync + 'static,
    ) -> Self {
        Self(
            self.0
                .on_call(functions, |_| (), move |call, ()| handler(call)),
        )
    }
}
