//! Exercise: for how long was the GPU busy in a captured run, and how much of its
//! work overlapped? The program reads the table of `activity_trace` from standard input.

use std::io::{self, Write, stdout};
use std::ops::Range;

use anyhow::{Result, ensure};

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    // Read the start and the end on the GPU from each row of the table.
    let mut spans = Vec::new();
    for line in io::read_to_string(io::stdin())?.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        if let [_, call, _, _, _, start, took, ..] = words[..]
            && call.starts_with("cu")
        {
            let (start, took): (f64, f64) = (start.parse()?, took.parse()?);
            spans.push(start..start + took);
        }
    }
    ensure!(!spans.is_empty(), "the input has no rows of activity_trace");

    let work: f64 = spans.iter().map(|span| span.end - span.start).sum();
    let busy = busy_time(spans);
    writeln!(stdout(), "work        {work:7.1} µs")?;
    writeln!(stdout(), "busy        {busy:7.1} µs")?;
    writeln!(stdout(), "overlapped  {:7.1} µs", (work - busy).abs())?;
    Ok(())
}

// ANCHOR: task
/// Returns for how long at least one span was running. Each span is the start and the end of one
/// piece of GPU work, in µs from the start of the run. The spans are in no particular order.
fn busy_time(mut spans: Vec<Range<f64>>) -> f64 {
    // ANCHOR_END: task
    // ANCHOR: solution
    // In order of their starts, each span adds only what lies beyond the earlier spans.
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    let (mut busy, mut reached) = (0.0, 0.0f64);
    for Range { start, end } in spans {
        busy += (end - start.max(reached)).max(0.0);
        reached = reached.max(end);
    }
    busy
    // ANCHOR_END: solution
}
