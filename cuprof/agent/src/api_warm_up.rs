//! Recording the chosen calls, at no cost to the others.
//!
//! That takes switching their functions on one by one. CUPTI 13.0 and earlier hook a function
//! for that only as CUDA starts. Without those hooks a window has to take every call, and the
//! program pays for that from then on. So if the first window is not due as CUDA starts, a primer
//! stands in for it: a trace that ends at its first call, and keeps nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cupti_safe::Result;
use cupti_safe::activity::{Batch, Record, StreamingTrace, Trace, TraceBuilder};

use crate::translator::usual_functions;

const PRIMER_FLUSH_PERIOD: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct ApiWarmUp {
    /// Whether the trace that runs as CUDA starts has begun.
    were_asked_for: bool,
    /// Whether that trace has seen a call.
    are_set: Arc<AtomicBool>,
    primer: Option<StreamingTrace>,
}

impl ApiWarmUp {
    /// Starts a trace with the calls added to it. Ask for this or for a primer as CUDA starts.
    pub fn stream(
        &mut self,
        builder: TraceBuilder,
        mut handler: impl FnMut(&Batch) + Send + 'static,
    ) -> Result<StreamingTrace> {
        self.end_primer();
        let builder = builder.functions(usual_functions());
        let is_late = std::mem::replace(&mut self.were_asked_for, true);
        if is_late && !self.are_set.load(Relaxed) {
            return builder.stream(handler);
        }
        let are_set = self.are_set.clone();
        builder.one_by_one().stream(move |batch| {
            let is_call = |record| matches!(record, Record::ApiCall(_));
            are_set.fetch_or(batch.records().any(is_call), Relaxed);
            handler(batch);
        })
    }

    /// If it fails, so will the first window, which says why.
    pub fn prime(&mut self) {
        if !self.were_asked_for {
            let builder = Trace::builder().flush_period(PRIMER_FLUSH_PERIOD);
            self.primer = self.stream(builder, |_| {}).ok();
        }
    }

    /// Ends the primer if it has done its work, and says whether it goes on.
    pub fn tend_primer(&mut self) -> bool {
        if self.are_set.load(Relaxed) {
            self.end_primer();
        }
        self.primer.is_some()
    }

    pub fn end_primer(&mut self) {
        if let Some(primer) = self.primer.take() {
            // Ending it must not call a profiler of the program's that is gone.
            let _ = primer.reclaim();
        }
    }
}
