//! The part of the report that says where a GPU has hung or faulted.

use cuprof_analysis::hang_sentences::{self, name_of, who};
use cuprof_analysis::model::{LaunchedWork, Progress, Report};

use super::line_tables::describe_line;
use crate::screen::{Screen, WARNING};
use crate::table::{Cell, Table};
use crate::terminal::paragraph;

/// The ranks of a job mostly stop alike, so only this many get a table.
const MAX_TABLES: usize = 3;

/// Returns the sentences and their tables, or nothing if all went well.
pub fn render(report: &Report, screen: Screen) -> String {
    let sentence = |sentence: &String| {
        let (first, rest) = sentence.split_at(1);
        let sentence = paragraph(&(first.to_uppercase() + rest));
        format!("\n{}", screen.styled(WARNING, &sentence))
    };
    let sentences: String = hang_sentences::all(report).iter().map(sentence).collect();

    let faults = report.gpu_faults.iter();
    let faults = faults.map(|fault| table(report, fault.process, &fault.progress, "suspect"));
    let hangs = hang_sentences::grouped_hangs(report).into_iter();
    let hangs =
        hangs.map(|hangs| table(report, hangs[0].process, &hangs[0].progress, "unfinished"));
    let tables = faults.chain(hangs).take(MAX_TABLES);
    let screen = screen.with_rows(usize::MAX);
    sentences + &tables.map(|table| table.render(screen)).collect::<String>()
}

/// `state` is what the table calls the suspects, if those are narrowed down.
fn table(report: &Report, process: usize, progress: &Progress, state: &str) -> Table {
    let row = |state: &str, work: &LaunchedWork| {
        let line = Some(&work.launched_at).filter(|source| source.is_known());
        [
            Cell::text(state),
            Cell::count(work.stream),
            Cell::text(name_of(work)),
            Cell::of(line, |source| Cell::text(describe_line(source))),
        ]
    };
    let state = if progress.narrowed { state } else { "unknown" };
    let finished = progress.finished.iter().map(|work| row("finished", work));
    let rows = finished.chain(progress.suspects.iter().map(|work| row(state, work)));
    let title = format!("The last launches of {}", who(report, process));
    let mut table = Table::new(title, ["<state", "stream", "<work", "<line"], rows);

    let mut notes = Vec::new();
    match (progress.queued, progress.narrowed) {
        (0, _) => {}
        (queued, true) => notes.push(format!("Queued behind these: {queued} more.")),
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
