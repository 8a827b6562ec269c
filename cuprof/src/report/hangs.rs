//! The part of the report that says where a GPU has hung or faulted.

use std::iter;

use cuprof_analysis::clipping::clipped;
use cuprof_analysis::hang_sentences::{self, name_of, who};
use cuprof_analysis::model::{LaunchedWork, Progress, Report};

use super::line_tables::describe_line;
use crate::screen::{Screen, WARNING};
use crate::table::{Cell, Table};
use crate::terminal::paragraph;

/// The ranks of a job mostly stop alike, so only this many get a table.
const MAX_TABLES: usize = 3;
/// The column of lines leaves this much of the screen to the others.
const OTHER_COLUMNS_WIDTH: usize = 64;

/// What a table calls the oldest suspect, and the other streams' suspects.
type States = [&'static str; 2];
const FAULT_STATES: States = ["suspect", "suspect"];
const HANG_STATES: States = ["unfinished", "unknown"];

/// Returns the sentences and their tables, or nothing if all went well.
pub fn render(report: &Report, screen: Screen) -> String {
    let (warnings, _) = report.split_warnings();
    let faults = report.gpu_faults.iter();
    let faults =
        faults.map(|fault| table(report, fault.process, &fault.progress, FAULT_STATES, screen));
    let hangs = hang_sentences::grouped_hangs(report).into_iter();
    let hangs = hangs.map(|hangs| {
        table(
            report,
            hangs[0].process,
            &hangs[0].progress,
            HANG_STATES,
            screen,
        )
    });
    let tables = faults.chain(hangs).take(MAX_TABLES);
    let screen = screen.with_rows(usize::MAX);
    sentences(warnings, screen) + &tables.map(|table| table.render(screen)).collect::<String>()
}

/// Returns a paragraph for each warning about a hang or a fault.
pub fn sentences(warnings: &[String], screen: Screen) -> String {
    let sentence = |warning: &String| {
        let (first, rest) = warning.split_at(1);
        let sentence = paragraph(&(first.to_uppercase() + rest));
        format!("\n{}", screen.styled(WARNING, &sentence))
    };
    warnings.iter().map(sentence).collect()
}

fn table(
    report: &Report,
    process: usize,
    progress: &Progress,
    states: States,
    screen: Screen,
) -> Table {
    let line_width = screen.width().saturating_sub(OTHER_COLUMNS_WIDTH);
    let row = |state: &str, work: &LaunchedWork| {
        let source = Some(&work.launched_at).filter(|source| source.is_known());
        let line = source.map(|source| {
            let place = source.to_string();
            if place.chars().count() < line_width {
                clipped(&describe_line(source), line_width)
            } else {
                place
            }
        });
        [
            Cell::text(state),
            Cell::count(work.stream),
            Cell::of(line, Cell::text),
            Cell::text(name_of(work)),
        ]
    };
    let [oldest, others] = if progress.narrowed {
        states
    } else {
        ["unknown"; 2]
    };
    let states = iter::once(oldest).chain(iter::repeat(others));
    let suspects = states
        .zip(&progress.suspects)
        .map(|(state, work)| row(state, work));
    let finished = progress.finished.iter().map(|work| row("finished", work));
    let title = format!("The last launches of {}", who(report, process));
    let headings = ["<state", "stream", "<line", "<work"];
    let mut table = Table::new(title, headings, finished.chain(suspects));

    let mut notes = Vec::new();
    match (progress.queued, progress.narrowed) {
        (0, _) => {}
        (queued, true) => notes.push(format!("Launched behind these: {queued} more.")),
        (queued, false) => notes.push(format!("Before these, and just as unknown: {queued} more.")),
    }
    if !(progress.suspects.iter()).any(|work| work.launched_at.is_known()) {
        table.remove_column("<line");
        notes.push(
            "To get the lines of a program in C++ or Rust, record with --stacks native.".into(),
        );
    }
    table.footnote = (!notes.is_empty()).then(|| notes.join(" "));
    table
}
