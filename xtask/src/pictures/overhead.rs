//! The time that each profiler adds, from the benchmark's results.

use std::ops::Range;

use anyhow::{Context, Result};
use serde_json::Value;

use super::canvas::{BLUE, Canvas, GREY, LINE, WIDTH};

const BARS: Range<f64> = 160.0..WIDTH - 60.0;
/// Each workload's name in the results, its heading, and the tools to show.
const GROUPS: [(&str, &str, &[&str]); 3] = [
    (
        "launch-bound",
        "A launch-bound PyTorch step",
        &["cuprof", "count-only", "proton", "torch-profiler", "nsys"],
    ),
    (
        "launches",
        "Empty launches",
        &["cuprof", "cuprof-no-api", "count-only", "nsys"],
    ),
    (
        "graph",
        "Replays of a graph",
        &["cuprof", "cuprof-whole-graphs", "count-only", "nsys"],
    ),
];

/// Returns the picture, and where the first round ran.
pub fn draw(results: &str) -> Result<(Canvas, String)> {
    let rounds: Vec<Value> =
        (results.lines().map(serde_json::from_str)).collect::<Result<_, _>>()?;
    let mut groups = Vec::new();
    for (workload, heading, tools) in GROUPS {
        let bar = |&tool| Ok((tool, added_percent(&rounds, workload, tool)?));
        groups.push((heading, tools.iter().map(bar).collect::<Result<Vec<_>>>()?));
    }
    let most = (groups.iter().flat_map(|(_, bars)| bars))
        .fold(1.0, |most, (_, percent)| percent.max(most));

    let mut canvas = Canvas::new("The time that each profiler adds to an untraced run");
    for (heading, bars) in groups {
        canvas.text(10.0, "", &format!("{heading}: time added"));
        canvas.y += LINE + 4.0;
        for (tool, percent) in bars {
            let end = BARS.start + percent.max(0.0) / most * (BARS.end - BARS.start);
            let colour = if tool.starts_with("cuprof") {
                BLUE
            } else {
                GREY
            };
            canvas.text(BARS.start - 6.0, "code end", tool);
            canvas.bar(BARS.start..end, colour, 1.0);
            canvas.text(end + 6.0, "small", &format!("{percent:.0}%"));
            canvas.y += LINE + 2.0;
        }
        canvas.y += 10.0;
    }
    let of_setup = |field| rounds[0]["setup"][field].as_str().unwrap_or_default();
    Ok((
        canvas,
        format!("{}, CUPTI {}", of_setup("gpu"), of_setup("cupti")),
    ))
}

/// Returns the time that a tool adds, as a ratio of means over the rounds that have both runs.
fn added_percent(rounds: &[Value], workload: &str, tool: &str) -> Result<f64> {
    let own = rounds.iter().filter(|round| round["workload"] == workload);
    let time = |round: &Value, tool| round["runs"][tool]["seconds_each"].as_f64();
    let pairs = own.filter_map(|round| time(round, tool).zip(time(round, "untraced")));
    let sums = pairs.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    let (traced, untraced) = sums.with_context(|| format!("no round of {workload} has {tool}"))?;
    Ok(100.0 * (traced / untraced - 1.0))
}
