//! A launch that has been chosen for measuring.

use crate::callback::LaunchArguments;
use crate::{ContextId, CorrelationId, DeviceId, Dim3, Name};

/// A launch that a [`LaunchProfiler`](super::LaunchProfiler) measures. It lives only as long as the
/// handler runs.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub(super) arguments: LaunchArguments<'a>,
    pub(super) correlation_id: CorrelationId,
    pub(super) context_id: ContextId,
    pub(super) device_id: DeviceId,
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
