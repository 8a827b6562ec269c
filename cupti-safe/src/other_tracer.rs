//! Asks whether another tool in the process is tracing.

use crate::{Library, activity};

impl Library {
    /// Returns whether another tool in the process is tracing, or is about to. A trace that starts
    /// then takes that tool's records away. This is meant for an injected tool, as CUDA starts. Once
    /// this crate has started a trace, the answer is always false. A process that traces
    /// [chosen fields](crate::user_defined) should not call this method, which counts as a use of the
    /// other Activity API.
    ///
    /// This method finds a tool that has registered buffer callbacks, and that tool may get one
    /// marker from this call. From CUPTI 13.3, it also finds one that has only enabled a kind of record.
    #[doc(alias = "cuptiActivityGetEnabledKinds")]
    pub fn has_other_tracer(&self) -> bool {
        activity::has_other_tracer(self.version())
    }
}
