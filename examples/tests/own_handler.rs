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
#[test]
fn a_real_run_has_15_ms_of_kernels() -> cupti_safe::Result<()> {
    use cupti_safe::activity::TraceLog;
    use cupti_safe::capture;

    // The path is relative to the crate's folder.
    let path = "../captures/nvtx_ranges.json";
    let log: TraceLog = capture::load(path)?.into_results();
    let batch: Batch = log.records().collect();
    assert_eq!(kernel_time(&batch).as_millis(), 15);
    Ok(())
}
// ANCHOR_END: loaded
