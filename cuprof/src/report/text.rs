//! The report in a terminal.

use cuprof_analysis::clipping::clipped;
use cuprof_analysis::model::{Recording, Report};
use cuprof_analysis::units::{bytes, time};
use cuprof_analysis::{Filter, signal_name};

use super::tables;
use crate::terminal::{escaped, paragraph};

/// Returns the report as text. A terminal shows the end, so what matters most comes last.
pub fn render(report: &Report, rows: usize) -> String {
    let tables = tables::of(report)
        .into_iter()
        .map(|table| table.render(rows));
    heading(report, rows) + &tables.collect::<String>() + &ending(report)
}

/// Returns the findings and the warnings.
pub fn ending(report: &Report) -> String {
    findings(report) + &warnings(&report.warnings)
}

/// Returns the lines that say which recordings, and which selection of them, the report covers.
pub fn heading(report: &Report, rows: usize) -> String {
    let mut text: String = report
        .recordings
        .iter()
        .take(rows.max(1))
        .map(describe)
        .collect();
    if let more @ 1.. = report.recordings.len().saturating_sub(rows.max(1)) {
        text += &format!("and {more} more\n");
    }
    if let Some(duty) = report.duty {
        let accuracy = match duty.error_percent {
            Some(error) => format!(
                "estimates.\nIf the job kept its pace before the first window and after the last, the count of all kernels is within {}%",
                error.ceil()
            ),
            None => "the windows' own".into(),
        };
        text += &format!(
            "Sampled with --duty {}%: counts and totals are {accuracy}.\n",
            duty.percent
        );
    } else if let Some(process) = report
        .processes
        .iter()
        .max_by_key(|process| process.windows)
        && let (windows @ 2.., Some(traced)) = (process.windows, process.traced_ns)
    {
        text += &format!(
            "Traced in {windows} windows, of {} together.\n",
            time(traced)
        );
    }
    text + &describe_filter(&report.filter)
}

/// Returns a line that describes the filter, or nothing if the filter keeps everything.
pub fn describe_filter(filter: &Filter) -> String {
    let limits = [
        (filter.range.as_ref()).map(|name| format!(" in the ranges {name:?}")),
        filter.from.map(|from| format!(" from {}", time(from))),
        filter.to.map(|to| format!(" until {}", time(to))),
    ];
    let limits: String = limits.into_iter().flatten().collect();
    if limits.is_empty() {
        String::new()
    } else {
        format!("Only the part{limits}.\n")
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
        recording
            .command
            .as_ref()
            .map(|command| clipped(command, 60)),
        recording
            .duration_ns
            .map(|duration| format!("{}, {ending}", time(duration))),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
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
        .map(|finding| format!("  {}\n    {}\n", escaped(&finding.evidence), finding.advice));
    if report.findings.is_empty() {
        String::new()
    } else {
        format!("\nFindings\n{}", lines.collect::<String>())
    }
}

pub fn warnings(warnings: &[String]) -> String {
    let lines = warnings
        .iter()
        .map(|warning| format!("Warning: {}\n", paragraph(warning)));
    if warnings.is_empty() {
        "\nNothing was lost.\n".into()
    } else {
        format!("\n{}", lines.collect::<String>())
    }
}
