//! The tests that the book's chapter on replay shows: how a tool's author tests a handler.

// ANCHOR: handler
use std::time::Duration;

use cupti_safe::activity::{Batch, Record};

/// The tool's handler calls this function with each batch.
fn kernel_time(batch: &Batch) -> Duration {
    let mut total = Duration::ZERO;
    for record in batch.records() {
        if let Record::Kernel(kernel) = record {
            total += kernel.duration().unwrap_or_default();
        }
    }
    total
}
// ANCHOR_END: handler

// ANCHOR: made_up
#[test]
fn only_finished_kernels_count() -> cupti_safe::Result<()> {
    use cupti_safe::activity::{Kind, RecordBuilder};

    let batch = Batch::from_iter([
        RecordBuilder::kernel("saxpy").times(1000..3500).build()?,
        RecordBuilder::new(Kind::Memcpy).times(1..900).build()?,
        RecordBuilder::kernel("still_running").build()?,
    ]);
    assert_eq!(kernel_time(&batch), Duration::from_nanos(2500));
    Ok(())
}
// ANCHOR_END: made_up

// ANCHOR: loaded
/// Change this to your folder of captures. The path is relative to the crate's `Cargo.toml`.
const CAPTURES: &str = "../captures";

#[test]
fn a_real_run_has_15_ms_of_kernels() -> cupti_safe::Result<()> {
    use cupti_safe::activity::TraceLog;
    use cupti_safe::capture;

    let path = format!("{CAPTURES}/nvtx_ranges.json");
    let log: TraceLog = capture::load(path)?.into_results();
    let batch: Batch = log.records().collect();
    assert_eq!(kernel_time(&batch).as_millis(), 15);
    Ok(())
}
// ANCHOR_END: loaded

// ANCHOR: streamed
#[test]
fn a_streamed_run_adds_up_over_its_batches() -> cupti_safe::Result<()> {
    use cupti_safe::capture::{self, Stream};

    let path = format!("{CAPTURES}/activity_trace_async.json");
    let stream: Stream = capture::load(path)?.into_results();
    let total: Duration = stream.batches().iter().map(kernel_time).sum();
    assert_eq!(total.as_micros(), 359);
    Ok(())
}
// ANCHOR_END: streamed
