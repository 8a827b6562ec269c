//! A kernel to launch, and a trace around it.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cupti_safe::activity::{Kind, Trace, TraceBuilder, TraceLog};
use cupti_safe::{Context, ContextId, StreamId};

use crate::device::primary_context;

/// The metric whose value a test knows from its launches.
pub const BLOCKS: &str = "sm_cta_launched";

/// The kernel of `activity_trace`, over one element.
pub struct Launcher {
    pub stream: Arc<CudaStream>,
    pub kernel: CudaFunction,
    pub memory: CudaSlice<f32>,
}

impl Launcher {
    pub const ONE_THREAD: LaunchConfig = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (1, 1, 1),
        shared_mem_bytes: 0,
    };

    pub fn new() -> Result<Self> {
        let context = primary_context()?;
        let module =
            context.load_module(include_str!("../../../../kernels/activity_trace.ptx").into())?;
        // SAFETY: no test reads what the kernel writes. cudarc's events would show
        // in the records.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream()?;
        let launcher = Self {
            kernel: module.load_function("_Z10accumulatePKfPfjj")?,
            memory: stream.alloc_zeros(1000)?,
            stream,
        };
        context.synchronize()?;
        Ok(launcher)
    }

    pub fn launch(&self, config: LaunchConfig, rounds: u32) -> Result<()> {
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch
            .arg(&self.memory)
            .arg(&self.memory)
            .arg(&1u32)
            .arg(&rounds);
        // SAFETY: the arguments match the kernel's, which touches one element.
        unsafe { launch.launch(config) }?;
        Ok(())
    }

    pub fn launch_one(&self) -> Result<()> {
        self.launch(Self::ONE_THREAD, 1)
    }

    /// Returns a function that launches a kernel that takes `microseconds`.
    pub fn spinner(&self) -> Result<impl Fn(u32) -> Result<()>> {
        let (kernel, stream) = (self.spin_kernel()?, self.stream.clone());
        Ok(move |microseconds: u32| {
            let (mut launch, nanoseconds) = (stream.launch_builder(&kernel), microseconds * 1000);
            // SAFETY: the argument matches the kernel's, which touches no memory.
            unsafe { launch.arg(&nanoseconds).launch(Self::ONE_THREAD) }?;
            Ok(())
        })
    }

    pub fn spin_kernel(&self) -> Result<CudaFunction> {
        let ptx = include_str!("../../../../kernels/kernel_timing.ptx");
        let module = self.context().load_module(ptx.into())?;
        Ok(module.load_function("spin")?)
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    pub fn context_id(&self) -> Result<ContextId> {
        Ok(Context::from(self.context()).id()?)
    }

    pub fn stream_id(&self) -> Result<StreamId> {
        Ok(Context::from(self.context()).stream_id(&self.stream)?)
    }

    pub fn trace(&self, kinds: &[Kind], work: impl FnOnce() -> Result<()>) -> Result<TraceLog> {
        self.trace_with(Trace::builder().kinds(kinds.iter().copied()), work)
    }

    /// Traces `work`, and asserts that nothing was lost.
    pub fn trace_with(
        &self,
        builder: TraceBuilder,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<TraceLog> {
        let trace = builder.start()?;
        work()?;
        self.stream.synchronize()?;
        let log = trace.finish()?;
        assert!(log.loss().is_nothing(), "{log:?}");
        Ok(log)
    }

    pub fn trace_launches(&self, count: usize) -> Result<TraceLog> {
        let launch = |_| self.launch_one();
        self.trace(&[Kind::Kernel], || (0..count).try_for_each(launch))
    }
}
