//! Exercise: for how long was each stream idle? The memory may not grow with the trace.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::ops::Range;

use anyhow::Result;
use cupti_safe::activity::Record;
use cupti_safe::capture::{self, Stream};

const CAPTURE: &str = "captures/activity_trace_async.json";

#[derive(Default)]
struct Totals {
    kept: [u64; 3],
    idle_ns: u64,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let trace: Stream = capture::load(CAPTURE)?.into_results();
    let mut streams = BTreeMap::<_, Totals>::new();
    for batch in trace.batches() {
        // This short capture has each stream's kernels in order, which CUPTI does not promise.
        // So each batch is cut into pieces, and the last piece comes first.
        let records: Vec<_> = batch.records().collect();
        for record in records.rchunks(32).flatten() {
            if let Record::Kernel(kernel) = record
                && let (Some(start), Some(end)) = (kernel.start(), kernel.end())
            {
                let totals = streams.entry(kernel.stream_id().get()).or_default();
                totals.idle_ns = add_kernel(&mut totals.kept, start.as_nanos()..end.as_nanos());
            }
        }
    }
    writeln!(stdout(), "stream   idle (µs)")?;
    for (stream, totals) in streams {
        writeln!(
            stdout(),
            "{stream:>6} {:>11.1}",
            totals.idle_ns as f64 / 1e3
        )?;
    }
    Ok(())
}

// ANCHOR: task
/// Takes the start and the end of one more kernel of a stream, in ns. Returns the stream's idle
/// time so far: the time between its earliest and its latest kernel in which none of them ran.
///
/// A stream's kernels do not overlap, and they come in any order. `kept` is all that you may
/// remember about the stream. It starts as zeros, and no timestamp is 0.
fn add_kernel(kept: &mut [u64; 3], kernel: Range<u64>) -> u64 {
    // ANCHOR_END: task
    // ANCHOR: solution
    let [first_start, last_end, busy] = kept;
    if *first_start == 0 || kernel.start < *first_start {
        *first_start = kernel.start;
    }
    *last_end = kernel.end.max(*last_end);
    *busy += kernel.end - kernel.start;
    (*last_end - *first_start).saturating_sub(*busy)
    // ANCHOR_END: solution
}
