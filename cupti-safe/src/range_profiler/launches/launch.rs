//! A launch that may be measured, and one that is.

use crate::callback::{Arguments, Call, LaunchArguments};
use crate::{ContextId, CorrelationId, DeviceId, Dim3, Name};

/// How a [`LaunchProfiler`](super::LaunchProfiler) measures a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// The kernel runs once for each pass, and its counters are read. A graph cannot be measured in
    /// this way, and is left alone.
    Counters,
    /// The kernel or the graph runs once, under a [PC sampler](crate::pc_sampling).
    PcSampling {
        /// The [cycles](crate::pc_sampling::PcSamplerBuilder::period_cycles) between an SM's samples.
        period_cycles: u32,
    },
}

/// A launch of a kernel or a graph, which a [`LaunchProfiler`](super::LaunchProfiler) could measure.
/// It lives only as long as the handler runs.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    kernel: Option<LaunchArguments<'a>>,
    correlation_id: CorrelationId,
    pub(super) context_id: ContextId,
}

impl<'a> Candidate<'a> {
    pub(super) fn of(call: &Call<'a>) -> Option<Self> {
        let kernel = match call.arguments() {
            Some(Arguments::Launch(arguments)) => Some(arguments),
            _ if call.name() == "cuGraphLaunch" => None,
            _ => return None,
        };
        Some(Self {
            kernel,
            correlation_id: call.correlation_id(),
            context_id: call.context_id()?,
        })
    }

    /// Returns the kernel's name and size, or `None` if a graph is launched.
    pub fn kernel(&self) -> Option<LaunchArguments<'a>> {
        self.kernel
    }

    /// Returns the id that a trace's records of the launch and of its kernels have too.
    pub fn correlation_id(&self) -> CorrelationId {
        self.correlation_id
    }

    pub(super) fn on(&self, device_id: DeviceId) -> Option<Launch<'a>> {
        Some(Launch {
            arguments: self.kernel?,
            correlation_id: self.correlation_id,
            context_id: self.context_id,
            device_id,
        })
    }
}

/// A launch whose counters a [`LaunchProfiler`](super::LaunchProfiler) reads. It lives only as long as the
/// handler runs.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    arguments: LaunchArguments<'a>,
    correlation_id: CorrelationId,
    context_id: ContextId,
    device_id: DeviceId,
}

impl<'a> Launch<'a> {
    /// Returns the kernel's name.
    pub fn name(&self) -> Name<'a> {
        self.arguments.name()
    }

    /// Returns the size of the grid, in blocks.
    pub fn grid(&self) -> Dim3 {
        self.arguments.grid()
    }

    /// Returns the size of a block, in threads.
    pub fn block(&self) -> Dim3 {
        self.arguments.block()
    }

    /// Returns the shared memory that the launch asks for, for each block.
    pub fn dynamic_shared_bytes(&self) -> u64 {
        self.arguments.dynamic_shared_bytes()
    }

    /// Returns the id that a trace's records of the launch and of its kernel have too.
    pub fn correlation_id(&self) -> CorrelationId {
        self.correlation_id
    }

    /// Returns the context that the kernel runs in.
    pub fn context_id(&self) -> ContextId {
        self.context_id
    }

    /// Returns the GPU that the kernel runs on.
    pub fn device_id(&self) -> DeviceId {
        self.device_id
    }
}
