//! The tables, in Markdown.

use std::collections::{BTreeMap, BTreeSet};

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

use crate::estimate::Estimate;
use crate::results::Round;
use crate::run::Run;
use crate::setup::Setup;
use crate::targets::{self, Figure};
use crate::tool::Tool;
use crate::workload::Workload;

type ByWorkload<'a> = BTreeMap<Workload, Vec<&'a Round>>;

/// Returns the tables of the rounds. Each setup has tables of its own.
pub fn of(rounds: &[Round]) -> String {
    let mut setups = BTreeMap::<&Setup, ByWorkload>::new();
    for round in rounds {
        let workloads = setups.entry(&round.setup).or_default();
        workloads.entry(round.workload).or_default().push(round);
    }
    let mut parts = Vec::new();
    for (setup, workloads) in setups {
        // The setup comes from a file. Indented and on one line, it is not read as markup.
        parts.push(format!("    {}", setup.to_string().escape_debug()));
        parts.extend(
            workloads
                .iter()
                .map(|(&workload, rounds)| tools(workload, rounds)),
        );
        parts.push(verdicts(&workloads));
    }
    parts.join("\n\n") + "\n"
}

fn tools(workload: Workload, rounds: &[&Round]) -> String {
    let (unit, scale) = workload.unit();
    let mut table = table(&[
        &workload.name(),
        "rounds",
        unit,
        "× untraced",
        "× count-only",
        "CPU",
        "s after",
        "MiB",
        "recorder's MiB",
        "kernels",
        "calls",
        "bytes a kernel",
        "most lost",
    ]);
    let tried = rounds
        .iter()
        .flat_map(|round| round.runs.keys().chain(&round.failed));
    for &tool in tried.collect::<BTreeSet<_>>() {
        let runs: Vec<_> = rounds
            .iter()
            .filter_map(|round| round.runs.get(&tool))
            .collect();
        let mean = |decimals: usize, value: &dyn Fn(&Run) -> Option<f64>| {
            value_of(
                Estimate::mean(runs.iter().copied().filter_map(value)),
                decimals,
            )
        };
        let ratio_to = |peer| {
            let ratio = Figure::Time(tool, peer).estimate(rounds);
            with_interval(ratio.filter(|_| tool != peer), 3)
        };
        let count = match rounds
            .iter()
            .filter(|round| round.failed.contains(&tool))
            .count()
        {
            0 => runs.len().to_string(),
            failed => format!("{}, {failed} failed", runs.len()),
        };
        let lost = rounds.iter().filter_map(|round| round.lost_by(tool)).max();
        table.add_row([
            tool.name(),
            count,
            mean(3, &|run| Some(run.seconds_each * scale)),
            ratio_to(Tool::Untraced),
            ratio_to(Tool::CountOnly),
            mean(1, &|run| Some(run.cpu_seconds_each? * scale)),
            mean(2, &|run| run.seconds_after),
            mean(0, &|run| run.memory?.program_mib()),
            mean(0, &|run| run.memory?.recorder_mib()),
            mean(0, &|run| Some(run.kernels? as f64)),
            mean(0, &|run| Some(run.calls? as f64)),
            value_of(Figure::BytesPerKernel(tool).estimate(rounds), 1),
            lost.map_or("-".into(), |count| count.to_string()),
        ]);
    }
    table.to_string()
}

fn verdicts(workloads: &ByWorkload) -> String {
    let mut table = table(&["workload", "target", "at most", "measured", "verdict"]);
    for (&workload, rounds) in workloads {
        for (figure, limit) in targets::of(workload, rounds) {
            table.add_row([
                workload.name(),
                figure.name(),
                limit.to_string(),
                with_interval(figure.estimate(rounds), figure.decimals()),
                figure.verdict(rounds, limit).into(),
            ]);
        }
    }
    table.to_string()
}

fn table(header: &[&str]) -> Table {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header);
    table
}

fn value_of(estimate: Option<Estimate>, decimals: usize) -> String {
    with_interval(
        estimate.map(|estimate| Estimate::exact(estimate.value)),
        decimals,
    )
}

fn with_interval(estimate: Option<Estimate>, decimals: usize) -> String {
    estimate.map_or("-".into(), |estimate| estimate.show(decimals))
}
