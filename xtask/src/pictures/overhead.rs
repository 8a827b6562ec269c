//! The time that each profiler adds, from the benchmark's results.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::canvas::{BLUE, Canvas, GREY, LINE, WIDTH};

const BARS: Range<f64> = 160.0..WIDTH - 60.0;
/// Each workload's name in the results, its heading, and the tools to show if the results have them.
const GROUPS: [(&str, &str, &[&str]); 4] = [
    (
        "launch-bound",
        "A launch-bound PyTorch step",
        &[
            "cuprof",
            "cuprof-no-stacks",
            "count-only",
            "proton",
            "torch-profiler",
            "nsys",
        ],
    ),
    (
        "generation",
        "A generation loop on CUDA graphs",
        &[
            "cuprof",
            "cuprof-no-stacks",
            "count-only",
            "proton",
            "torch-profiler",
            "nsys-nodes",
        ],
    ),
    (
        "launches",
        "Empty launches",
        &[
            "cuprof",
            "cuprof-no-stacks",
            "cuprof-no-api",
            "count-only",
            "nsys",
        ],
    ),
    (
        "graph",
        "Replays of a graph",
        &[
            "cuprof",
            "cuprof-no-stacks",
            "cuprof-whole-graphs",
            "count-only",
            "nsys-nodes",
            "nsys",
        ],
    ),
];

/// Returns the picture of the rounds that have the first round's setup, and where those ran.
pub fn draw(results: &str) -> Result<(Canvas, String)> {
    let mut rounds: Vec<Value> =
        (results.lines().map(serde_json::from_str)).collect::<Result<_, _>>()?;
    let setup = rounds.first().context("there are no rounds")?["setup"].clone();
    rounds.retain(|round| round["setup"] == setup);
    let mut groups = Vec::new();
    for (workload, heading, tools) in GROUPS {
        let bar = |&tool| Some((tool, added_percent(&rounds, workload, tool)?));
        let bars: Vec<_> = tools.iter().filter_map(bar).collect();
        if !bars.is_empty() {
            groups.push((heading, bars));
        }
    }
    ensure!(
        !groups.is_empty(),
        "no round has a profiler's run and an untraced one"
    );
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
    let of_setup = |field| setup[field].as_str().unwrap_or_default();
    Ok((
        canvas,
        format!("{}, CUPTI {}", of_setup("gpu"), of_setup("cupti")),
    ))
}

/// Returns the time that a tool adds, as a ratio of means over the rounds that have both runs.
fn added_percent(rounds: &[Value], workload: &str, tool: &str) -> Option<f64> {
    let own = rounds.iter().filter(|round| round["workload"] == workload);
    let time = |round: &Value, tool| round["runs"][tool]["seconds_each"].as_f64();
    let pairs = own.filter_map(|round| time(round, tool).zip(time(round, "untraced")));
    let (traced, untraced) = pairs.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    Some(100.0 * (traced / untraced - 1.0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_first_setup_has_measured_is_drawn() -> Result<()> {
        let round = |cupti, traced| {
            let runs = json!({
                "untraced": { "seconds_each": 1.0 },
                "cuprof": { "seconds_each": traced },
            });
            json!({ "setup": { "cupti": cupti }, "workload": "generation", "runs": runs })
        };
        let (canvas, place) = draw(&format!("{}\n{}", round("13.0", 1.25), round("13.5", 2.0)))?;
        let svg = canvas.finish(&place);
        assert!(svg.contains("25%") && svg.contains("CUPTI 13.0"), "{svg}");
        assert!(
            !svg.contains("proton") && !svg.contains("Empty launches"),
            "{svg}"
        );
        Ok(())
    }
}
