//! The agent's one hook on CUDA's API calls. [`start`] lists every call that the agent follows.
//!
//! Under the default flags, none of those calls is a kernel's launch or a copy. The guards of
//! `cupti-safe` have callbacks of their own, and are started before the hook.

use cuprof_format::UntracedWork;
use cupti_safe::Functions;
use cupti_safe::callback::{Call, Callbacks, CallbacksBuilder, ResourceAction, ResourceEvent};

use crate::fork;
use crate::kernel_metrics::KernelMetrics;
use crate::lock::lock;
use crate::observations::Observations;

/// Starts the hook, which runs until it is dropped. `on_profiler_call` is told whether the program
/// wants to be traced.
pub fn start(
    observations: &'static Observations,
    metrics: Option<&'static KernelMetrics>,
    on_profiler_call: Option<impl Fn(bool) + Send + Sync + 'static>,
) -> cupti_safe::Result<Callbacks> {
    let allocations = || lock(&observations.allocations);
    let untraced = &observations.untraced;
    let mut hook = Hook::default()
        // A module has variables, and may launch work from the GPU. A context frees its memory as
        // it is destroyed. A graph's node may be a host function or a loop.
        .on_resource(
            [
                ResourceAction::MODULE_LOADED,
                ResourceAction::MODULE_UNLOADING,
                ResourceAction::CONTEXT_DESTROYING,
                ResourceAction::NODE_CREATING,
            ],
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

    if let Some(metrics) = metrics {
        hook = hook
            // `--metrics` reads counters around a launch.
            .around(
                Functions::driver_launches(),
                |call| metrics.on_launch_entry(call),
                |call, measurement| metrics.on_launch_exit(call, measurement),
            )
            // A window that closes while a stream is being captured keeps the counters until this call.
            .on_exit(Functions::named(["cuStreamEndCapture"]), |_| {
                metrics.release_counters_if_off();
            });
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

/// Collects handlers, none of which runs in a forked child.
#[derive(Default)]
struct Hook(CallbacksBuilder);

impl Hook {
    fn on_resource(
        self,
        actions: impl IntoIterator<Item = ResourceAction>,
        handler: impl Fn(&ResourceEvent) + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.on_resource_actions(actions, move |event| {
            if !fork::is_child() {
                handler(event);
            }
        }))
    }

    fn on_entry(
        self,
        functions: Functions,
        handler: impl Fn(&Call) + Send + Sync + 'static,
    ) -> Self {
        let on_entry = move |call: &Call| {
            handler(call);
            None
        };
        self.around(functions, on_entry, |_, ()| {})
    }

    fn on_exit(
        self,
        functions: Functions,
        handler: impl Fn(&Call) + Send + Sync + 'static,
    ) -> Self {
        self.around(functions, |_| Some(()), move |call, ()| handler(call))
    }

    /// Adds a pair of handlers. `on_exit` runs only if `on_entry` has returned a value for it.
    fn around<T: 'static>(
        self,
        functions: Functions,
        on_entry: impl Fn(&Call) -> Option<T> + Send + Sync + 'static,
        on_exit: impl Fn(&Call, T) + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.on_call(
            functions,
            move |call| {
                if fork::is_child() {
                    None
                } else {
                    on_entry(call)
                }
            },
            move |call, value| {
                if let Some(value) = value {
                    on_exit(call, value);
                }
            },
        ))
    }
}
