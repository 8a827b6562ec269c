//! The report in a terminal.

use super::tables;
use crate::terminal::{escaped, paragraph};
use cuprof_analysis::Filter;
use cuprof_analysis::clipping::clipped;
use cuprof_analysis::model::{Recording, Report};
use cuprof_analysis::signal_name;
use cuprof_analysis::units::{bytes, time};

/// A terminal shows the end, so what matters most comes last.
pub fn render(report: &Report, rows: usize) -> String {
    let tables = tables::of(report).into_iter().map(|it| it.render(rows));
    heading(report, rows) + &String::from_iter(tables) + &ending(report)
}

/// The findings and the warnings.
pub fn ending(report: &Report) -> String {
    findings(report) + &warnings(&report.warnings)
}

/// What the report is of.
pub fn heading(report: &Report, rows: usize) -> String {
    let mut text = String::from_iter(report.recordings.iter().take(rows.max(1)).map(describe));
    if let more @ 1.. = report.recordings.len().saturating_sub(rows.max(1)) {
        text += &format!("and {more} more\n");
    }
    if let Some(duty) = report.duty {
        let are = match duty.error_percent {
            Some(error) => format!(
                "estimates.\nIf the job kept its pace before the first window and after the last, the count of all kernels is within {}%",
                error.ceil()
            ),
            None => "the windows' own".into(),
        };
        text += &format!(
            "Sampled with --duty {}%: counts and totals are {are}.\n",
            duty.percent
        );
    } else if let Some(process) = report.processes.iter().max_by_key(|it| it.windows)
        && let (windows @ 2.., Some(traced)) = (process.windows, process.traced_ns)
    {
        text += &format!(
            "Traced in {windows} windows, of {} together.\n",
            time(traced)
        );
    }
    text + &describe_filter(&report.filter)
}

/// Nothing if it keeps all.
pub fn describe_filter(filter: &Filter) -> String {
    let parts = [
        (filter.range.as_ref()).map(|name| format!(" in the ranges {name:?}")),
        filter.from.map(|from| format!(" from {}", time(from))),
        filter.to.map(|to| format!(" until {}", time(to))),
    ];
    match String::from_iter(parts.into_iter().flatten()) {
        parts if parts.is_empty() => parts,
        parts => format!("Only the part{parts}.\n"),
    }
}

pub fn describe(recording: &Recording) -> String {
    let ending = match (recording.signal, recording.exit_status) {
        (Some(signal), Some(status)) => {
            format!("exit status {status} after {}", signal_name(signal))
        }
        (Some(signal), None) => signal_name(signal),
        (None, Some(status)) => format!("exit status {status}"),
        (None, None) => "still running".into(),
    };
    let facts = [
        recording.command.as_ref().map(|it| clipped(it, 60)),
        recording
            .duration_ns
            .map(|it| format!("{}, {ending}", time(it))),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    escaped(&format!(
        "{} ({}): {facts}",
        recording.file,
        bytes(recording.bytes)
    )) + "\n"
}

fn findings(report: &Report) -> String {
    let lines = report
        .findings
        .iter()
        .map(|it| format!("  {}\n    {}\n", escaped(&it.evidence), it.advice));
    match report.findings.is_empty() {
        true => String::new(),
        false => format!("\nFindings\n{}", String::from_iter(lines)),
    }
}

pub fn warnings(warnings: &[String]) -> String {
    let lines = warnings
        .iter()
        .map(|it| format!("Warning: {}\n", paragraph(it)));
    match warnings.is_empty() {
        true => "\nNothing was lost.\n".into(),
        false => format!("\n{}", String::from_iter(lines)),
    }
}
