//! Asks whether another tool in the process is tracing.

use crate::{Library, activity};

impl Library {
    /// Returns whether another tool in the process is tracing, or is about to. A trace that starts
    /// then takes that tool's records away. This is meant for an injected tool, as CUDA starts.
    ///
    /// This method finds a tool that has registered buffer callbacks, and that tool may get one
    /// marker from this call. It also finds one that has only enabled concurrent kernels or, from
    /// CUPTI 13.3, any kind of record.
    ///
    /// # Safety
    ///
    /// This crate has started no trace, and the process has no context yet. Otherwise CUPTI can
    /// deadlock with the launch of a graph.
    #[doc(alias = "cuptiActivityGetEnabledKinds")]
    pub unsafe fn has_other_tracer(&self) -> bool {
        // SAFETY: the caller keeps the contract above.
        unsafe { activity::has_other_tracer(self.version()) }
    }
}
