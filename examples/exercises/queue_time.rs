//! Exercise: in any CUDA program, how long do kernels wait between their launch and their start?

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use cupti_safe::Functions;
use cupti_safe::activity::{Kernel, Kind, Record, StreamingTrace, Trace};
use cupti_safe::injection::{Result, Tool, report};
use cupti_safe::join::Join;

cupti_safe::inject!(QueueTime);

/// This map has the launches and the longest wait of each kernel, by its name.
static WAITS: Mutex<BTreeMap<String, (u64, Duration)>> = Mutex::new(BTreeMap::new());

struct QueueTime(StreamingTrace);

impl Tool for QueueTime {
    fn start() -> Result<Self> {
        Ok(Self(start_trace()?))
    }

    fn finish(self) -> Result {
        let summary = self.0.finish()?;
        report("kernel     launches   longest wait (µs)");
        for (name, (launches, wait)) in WAITS.lock().unwrap().iter() {
            report(format!("{name:<10} {launches:>8} {:>19}", wait.as_micros()));
        }
        report(format!("lost: {}", summary.loss()));
        Ok(())
    }
}

fn add_wait(kernel: Kernel, wait: Duration) {
    let mut waits = WAITS.lock().unwrap();
    let (launches, longest) = waits.entry(kernel.name().to_string()).or_default();
    *launches += 1;
    *longest = wait.max(*longest);
}

// ANCHOR: task
/// Starts a trace that calls `add_wait(kernel, wait)` once for each of the program's kernels.
/// The wait lasts from the start of the call that launched the kernel to the kernel's own start.
fn start_trace() -> Result<StreamingTrace> {
    // ANCHOR_END: task
    // ANCHOR: solution
    let mut join = Join::new(|work| {
        if let (Record::Kernel(kernel), Some(call)) = (work.record(), work.call())
            && let (Some(launched), Some(started)) = (call.start(), kernel.start())
        {
            add_wait(kernel, started.duration_since(launched).unwrap_or_default());
        }
    });
    let trace = Trace::builder()
        .kinds([Kind::Kernel])
        .functions(Functions::launches())
        .stream(move |batch| join.add(batch.records()))?;
    Ok(trace)
    // ANCHOR_END: solution
}
