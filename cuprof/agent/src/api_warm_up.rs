//! Records the calls of the default API functions, at no cost to the other functions.
//!
//! That takes `cuptiActivityEnableDriverApi` and `cuptiActivityEnableRuntimeApi`, which enable one
//! function each. CUPTI 13.0 and earlier silently ignore those, unless they were also called while
//! CUDA was starting. A window would then have to record every call, and the program would pay for
//! that from then on. So if the first window does not open as CUDA starts, a warm-up trace runs in
//! its place. That trace ends at its first call, and keeps nothing.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cupti_safe::activity::{Batch, Record, StreamingTrace, Trace, TraceBuilder};
use cupti_safe::{Result, injection};

use crate::api_roles;

const WARM_UP_FLUSH_PERIOD: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct ApiWarmUp {
    /// Whether the trace that runs as CUDA starts has begun, as a window or as the warm-up.
    has_first_trace_begun: bool,
    /// Whether that trace has seen a call, which shows that functions can be enabled one by one.
    is_warm: Arc<AtomicBool>,
    trace: Option<StreamingTrace>,
}

impl ApiWarmUp {
    /// Starts a trace with the default functions added to it. While CUDA starts, call either this
    /// method or [`Self::start`].
    pub fn stream(
        &mut self,
        builder: TraceBuilder,
        mut handler: impl FnMut(&Batch) + Send + 'static,
    ) -> Result<StreamingTrace> {
        self.stop();
        let builder = builder.functions(api_roles::default_functions());
        let is_late = mem::replace(&mut self.has_first_trace_begun, true);
        if is_late && !self.is_warm.load(Relaxed) {
            return builder.stream(handler);
        }
        let is_warm = self.is_warm.clone();
        builder.one_by_one().stream(move |batch| {
            let is_call = |record| matches!(record, Record::ApiCall(_));
            is_warm.fetch_or(batch.records().any(is_call), Relaxed);
            handler(batch);
        })
    }

    /// Starts the warm-up trace. If that fails, so will the first window, which reports why.
    pub fn start(&mut self) {
        if !self.has_first_trace_begun {
            let builder = Trace::builder().flush_period(WARM_UP_FLUSH_PERIOD);
            self.trace = self.stream(builder, |_| {}).ok();
        }
    }

    pub fn is_running(&self) -> bool {
        self.trace.is_some()
    }

    pub fn stop_if_done(&mut self) {
        if self.is_warm.load(Relaxed) {
            self.stop();
        }
    }

    pub fn stop(&mut self) {
        // Dropping the trace could call a profiler of the program's that `exit` has destroyed.
        if let Some(trace) = self.trace.take()
            && injection::is_exiting()
        {
            let _ = trace.finish_while_exiting();
        }
    }
}
