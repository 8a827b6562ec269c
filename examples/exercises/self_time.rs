//! Exercise: how much GPU time does each NVTX range have of its own, without the ranges inside it?

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::TraceLog;
use cupti_safe::capture;
use cupti_safe::join::Join;

const CAPTURE: &str = "captures/nvtx_ranges.json";

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let log: TraceLog = capture::load(CAPTURE)?.into_results();
    writeln!(stdout(), "range      self time (µs)")?;
    for (range, time) in self_times(&log) {
        writeln!(stdout(), "{range:<10} {:>14}", time.as_micros())?;
    }
    Ok(())
}

// ANCHOR: task
/// Returns the self time of each of the program's own ranges, by the range's name. Those are the
/// ranges of NVTX's default domain.
///
/// A kernel's duration counts for one range: the innermost of the program's own ranges that were
/// open at its launch, on the launching thread.
fn self_times(log: &TraceLog) -> BTreeMap<String, Duration> {
    // ANCHOR_END: task
    // ANCHOR: solution
    let mut times = BTreeMap::<String, Duration>::new();
    let mut join = Join::new(|work| {
        let open = work.ranges().unwrap_or_default();
        if let Some(range) = open.iter().rfind(|range| range.domain().is_none()) {
            let time = times.entry(range.name().to_string()).or_default();
            *time += work.record().duration().unwrap_or_default();
        }
    });
    join.add(log.records());
    join.finish();
    times
    // ANCHOR_END: solution
}
