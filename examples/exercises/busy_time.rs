//! Exercise: for how long was the GPU busy in a captured run, and how much of its
//! work overlapped?
//!
//! ```text
//! cargo run --example busy_time < book/src/output/cupti-13/activity_trace.txt
//! ```

use std::io::{self, Write, stdout};
use std::ops::Range;

use anyhow::{Result, ensure};

// ANCHOR: solution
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

    // In order of their starts, each span adds only what lies beyond the earlier spans.
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    let (mut work, mut busy, mut reached) = (0.0, 0.0, 0.0f64);
    for Range { start, end } in spans {
        work += end - start;
        busy += (end - start.max(reached)).max(0.0);
        reached = reached.max(end);
    }
    writeln!(stdout(), "work        {work:7.1} µs")?;
    writeln!(stdout(), "busy        {busy:7.1} µs")?;
    writeln!(stdout(), "overlapped  {:7.1} µs", (work - busy).abs())?;
    Ok(())
}
// ANCHOR_END: solution
