//! The report, as the page shows it. `Summary` in `types.d.ts` is the other side of this.

use std::collections::BTreeMap;

use cuprof_analysis::model::{Explanation, Finding, HotLine, IdleCause, Report, Source};
use cuprof_analysis::units::time;
use cuprof_format::Stall;
use serde_json::{Value, json};

use super::page;
use crate::report::line_tables::describe_line;
use crate::report::{explanations, step_tables, tables, text};
use crate::subject::Subject;

pub fn of(report: &Report) -> Value {
    // Measuring holds the steps up, so the report of `--explain` has no tables for them.
    let steady = report.steady.as_deref().filter(|_| !report.explains());
    let whole_run = Report {
        steady: None,
        ..report.clone()
    };
    let causes = report.explanations.iter().flat_map(causes_of_slowness);
    let findings = report.findings.iter().map(|row| finding(report, row));
    let metrics = report.measurements.iter().flat_map(|row| &row.metrics);
    let units = metrics.filter_map(|metric| Some((&metric.name, metric.unit.as_ref()?)));
    let labelled_names =
        (report.kernels.iter()).map(|kernel| (&kernel.name, tables::labelled_name(kernel)));
    let loops = report.steps.iter().map(|steps| {
        json!({
            "process": steps.process,
            "count": steps.count,
            "first": steps.first,
            "last": steps.last,
            "mean": steps.mean_ns,
        })
    });
    let graphs = report.graphs.iter().map(|graph| {
        json!({
            "process": graph.process,
            "id": graph.id,
            "line": known_line(&graph.source),
        })
    });
    json!({
        "heading": text::heading(report, usize::MAX),
        "warnings": report.warnings,
        "isPart": !report.filter.keeps_all(),
        "isMeasured": report.explains() || !report.measurements.is_empty(),
        "hasMemoryPeaks": !report.memory.is_empty(),
        "labelledNames": labelled_names.collect::<BTreeMap<_, _>>(),
        "graphs": graphs.collect::<Vec<_>>(),
        "metricUnits": units.collect::<BTreeMap<_, _>>(),
        "findings": causes.chain(findings).collect::<Vec<_>>(),
        "loops": loops.collect::<Vec<_>>(),
        "overview": steady.map(|steady| step_tables::overview(report, steady)),
        "startUp": step_tables::start_up(report),
        "stepTables": steady.map(|steady| page::tables(step_tables::all_tables(report, steady))),
        "runTables": page::tables(tables::of(&whole_run)),
        "explanations": report.explanations.iter().map(explanation).collect::<Vec<_>>(),
    })
}

fn known_line(source: &Source) -> Option<String> {
    source.is_known().then(|| describe_line(source))
}

fn finding(report: &Report, finding: &Finding) -> Value {
    let saving = (finding.most_saved_ns)
        .map(|saved| format!(" That could save at most {} of each step.", time(saved)));
    json!({
        "evidence": finding.evidence,
        "line": known_line(&finding.source),
        "advice": format!("{}{}", finding.advice, saving.unwrap_or_default()),
        "subject": subject_of(report, finding),
    })
}

/// Returns the spans whose time the finding adds up.
fn subject_of(report: &Report, finding: &Finding) -> Subject {
    use IdleCause::*;
    match finding.kind {
        "starved" => Subject::causes(&[Host]),
        "waits_in_a_loop" => Subject::causes(&[AfterWait]),
        "launch_bound" => Subject::causes(&[Launches, BetweenGraphs]),
        "loads_in_a_loop" | "allocates_in_a_loop" => Subject::causes(&[ModuleLoad, Allocation]),
        "waits_for_a_rank" => Subject::causes(&[OtherRank]),
        "graph_break" => Subject::causes(&[AfterWait, Launches, BetweenGraphs]),
        "pageable_copies" => Subject::Pageable(true),
        _ => {
            let names = report.kernels.iter().map(|kernel| &kernel.name);
            let mut named = names.filter(|name| finding.evidence.contains(&format!(" {name} ")));
            match named.next() {
                Some(name) => Subject::Kernel(name.clone()),
                None if finding.source.is_known() => Subject::line(&finding.source),
                None => Subject::Busy(true),
            }
        }
    }
}

/// Returns a finding for each cause that `--explain` found in the kernel.
fn causes_of_slowness(row: &Explanation) -> impl Iterator<Item = Value> {
    let causes = row.diagnosis.iter().flat_map(|found| &found.causes);
    causes.enumerate().map(move |(index, cause)| {
        // The first hot line is that of the first cause.
        let line = row.hot_lines.first().filter(|_| index == 0);
        json!({
            "evidence": format!("{}: in {}. {}", cause.title, explanations::name_of(row), cause.evidence),
            "line": line.and_then(|line| known_line(&line.source)),
            "advice": cause.advice,
            "subject": Subject::Kernel(row.name.clone()),
        })
    })
}

fn explanation(row: &Explanation) -> Value {
    let mut sentences = match &row.diagnosis {
        Some(found) => vec![
            found.verdict.clone(),
            explanations::describe_roofline(found),
        ],
        None => vec![explanations::NO_COUNTERS.into()],
    };
    sentences.push(explanations::describe_launch(row));
    if row.hot_lines.is_empty()
        && let Some(stalls) = row.stalls.as_ref().filter(|stalls| !stalls.is_empty())
    {
        sentences.push(format!("A warp {}.", explanations::describe_stalls(stalls)));
        sentences.push(explanations::HOW_TO_GET_LINES.into());
    }
    json!({
        "title": format!("{}: {}", explanations::name_of(row), row.summary()),
        "subject": Subject::Kernel(row.name.clone()),
        "sentences": sentences,
        "diagnosis": row.diagnosis,
        "lines": row.hot_lines.iter().map(hot_line).collect::<Vec<_>>(),
    })
}

fn hot_line(line: &HotLine) -> Value {
    let mut stalls = line.stalls.clone();
    stalls.retain(Stall::has_weight);
    json!({
        "place": line.source.to_string(),
        "text": line.source.text(),
        "percent": line.percent,
        "stalls": explanations::describe_stalls(&stalls),
    })
}
