//! The report in a terminal.

use cuprof_analysis::clipping::clipped;
use cuprof_analysis::model::{Recording, Report};
use cuprof_analysis::steps::StepRange;
use cuprof_analysis::units::{bytes, time};
use cuprof_analysis::{Filter, signal_name};

use super::line_tables::describe_line;
use super::next_step::{self, NextStep};
use super::{explanations, hangs, step_tables, tables};
use crate::screen::{CODE, FINDING, Screen, TITLE, WARNING};
use crate::table::{Per, Table};
use crate::terminal::{escaped, paragraph};

/// A step's first screen has this many findings. JSON has them all.
const MAX_STEP_FINDINGS: usize = 3;
const SUMMARY_ROWS: usize = 5;

/// Returns the report as text. That of a loop starts with its answers, and goes on to the details.
pub fn render(report: &Report, screen: Screen) -> String {
    if report.explains() {
        return explained(report, screen, screen.rows);
    }
    let Some(steady) = &report.steady else {
        let heading = opening(report, screen);
        return heading + &rendered(tables::of(report), screen) + &ending(report, screen);
    };
    let details = rendered(step_tables::all_tables(report, steady), screen);
    first_screen(report, steady, screen) + &details + &last_warnings(report, screen)
}

/// Returns what `cuprof record` prints. That of a loop is short, so that its start stays in view.
pub fn summary(report: &Report, screen: Screen) -> String {
    let text = match &report.steady {
        _ if report.explains() => explained(report, screen, SUMMARY_ROWS),
        Some(steady) => {
            let screen = screen.with_rows(SUMMARY_ROWS);
            let details = rendered(step_tables::main_tables(report, steady), screen);
            let hint = screen.wrapped("\n`cuprof report FILE` has more rows and tables.");
            let warnings = last_warnings(report, screen);
            first_screen(report, steady, screen) + &details + &hint + &warnings
        }
        None => render(report, screen),
    };
    let Some(NextStep { purpose, command }) = next_step::after(report) else {
        return text;
    };
    // The command stays on one line, so that it can be copied.
    format!(
        "{text}\nNext, {purpose}:\n{}",
        screen.painted(CODE, &format!("  {command}"))
    )
}

/// Returns the report of `--explain`, with paragraphs on its first `detailed` kernels.
fn explained(report: &Report, screen: Screen, detailed: usize) -> String {
    let mut tables = Vec::from(explanations::tables(report));
    if report.explanations.is_empty() {
        // This table shows what there is to explain.
        tables.push(tables::kernels(report, Per::Run));
    }
    let heading = opening(report, screen);
    heading + &rendered(tables, screen) + &ending(report, screen.with_rows(detailed))
}

fn first_screen(report: &Report, steady: &Report, screen: Screen) -> String {
    let start_up = screen.wrapped(&step_tables::start_up(report));
    let overview = step_tables::overview(report, steady).render(screen.with_rows(usize::MAX));
    let heading = screen.wrapped(&heading(report, screen.rows));
    heading + &start_up + &hangs::render(report, screen) + &overview + &findings(report, screen)
}

/// Returns the heading, and then any hang or fault.
fn opening(report: &Report, screen: Screen) -> String {
    screen.wrapped(&heading(report, screen.rows)) + &hangs::render(report, screen)
}

/// Returns the warnings, without those about hangs and faults, which come first in the report.
fn last_warnings(report: &Report, screen: Screen) -> String {
    let (_, others) = report.split_warnings();
    warnings(others, screen)
}

fn rendered(tables: Vec<Table>, screen: Screen) -> String {
    tables.iter().map(|table| table.render(screen)).collect()
}

/// Returns the explanations or the findings, and the warnings.
fn ending(report: &Report, screen: Screen) -> String {
    explanations::paragraphs(report, screen, screen.rows)
        + &findings(report, screen)
        + &last_warnings(report, screen)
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
    if !report.complete {
        text += "This report is incomplete. Its warnings say why.\n";
    }
    text + &describe_windows(report) + &describe_filter(&report.filter)
}

/// Returns the lines that say how much of the run was traced, or nothing if it had one window.
pub fn describe_windows(report: &Report) -> String {
    if let Some(duty) = report.duty {
        let accuracy = match duty.error_percent {
            Some(error) => format!(
                "estimates.\nIf the job kept its pace before the first window and after the last, the count of all kernels is within {}%",
                error.ceil()
            ),
            None => "the windows' own".into(),
        };
        format!(
            "Sampled with --duty {}%: counts and totals are {accuracy}.\n",
            duty.percent
        )
    } else if let Some(process) = report
        .processes
        .iter()
        .max_by_key(|process| process.windows)
        && let (windows @ 2.., Some(traced)) = (process.windows, process.traced_ns)
    {
        format!(
            "Traced in {windows} windows, of {} together.\n",
            time(traced)
        )
    } else {
        String::new()
    }
}

/// Returns a line that describes the filter, or nothing if the filter keeps everything.
pub fn describe_filter(filter: &Filter) -> String {
    let exactly = |nanoseconds| format!("{} s", nanoseconds as f64 / 1e9);
    let limits = [
        (filter.range.as_ref()).map(|name| format!(" in the ranges {name:?}")),
        filter.steps.map(|steps| match steps {
            StepRange::Steady => " in the steady steps".into(),
            StepRange::Numbers(first, None) => format!(" from step {first} on"),
            StepRange::Numbers(first, Some(end)) if end == first + 1 => format!(" in step {first}"),
            StepRange::Numbers(first, Some(end)) => format!(" in steps {first} to {}", end - 1),
        }),
        filter.from.map(|from| format!(" from {}", exactly(from))),
        filter.to.map(|to| format!(" until {}", exactly(to))),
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
        (None, None) if recording.imported => "traced by torch.profiler".into(),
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

pub fn findings(report: &Report, screen: Screen) -> String {
    let count = if report.steady.is_some() {
        MAX_STEP_FINDINGS
    } else {
        usize::MAX
    };
    let mut text = String::new();
    for finding in report.findings.iter().take(count) {
        text += &screen.styled(FINDING, &format!("  {}", escaped(&finding.evidence)));
        if finding.source.is_known() {
            let line = escaped(&describe_line(&finding.source));
            let line = clipped(&format!("    At {line}"), screen.width());
            text += &screen.painted(CODE, &line);
        }
        text += &screen.wrapped(&format!("    {}", finding.advice));
        if let Some(saved) = finding.most_saved_ns.map(time) {
            text += &screen.wrapped(&format!(
                "    That could save at most {saved} of each step."
            ));
        }
    }
    if text.is_empty() {
        text
    } else {
        format!("\n{}{text}", screen.painted(TITLE, "Findings"))
    }
}

pub fn warnings(warnings: &[String], screen: Screen) -> String {
    let lines = warnings
        .iter()
        .map(|warning| screen.styled(WARNING, &format!("Warning: {}", paragraph(warning))));
    if warnings.is_empty() {
        "\nNothing was lost.\n".into()
    } else {
        format!("\n{}", lines.collect::<String>())
    }
}
