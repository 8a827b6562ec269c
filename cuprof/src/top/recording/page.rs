//! A followed recording as text: its pace, and then the parts of its report that matter most.

use cuprof_analysis::clipping::clipped;
use cuprof_analysis::units::{reading, time};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::pace::Pace;
use super::{Snapshot, State};
use crate::report::{line_tables, step_tables, tables, text};
use crate::screen::Screen;
use crate::table::Per;
use crate::terminal::escaped;
use crate::top::history;

const ROWS: usize = 5;

pub fn of(snapshot: &Snapshot, width: usize) -> Vec<Line<'static>> {
    let (report, screen) = (&snapshot.report, Screen::of_width(width, ROWS));
    let mut page = lines(&screen.wrapped(&heading(snapshot)), Style::new().bold());
    let windows = text::describe_windows(report);
    page.extend(lines(&screen.wrapped(&windows), Style::new()));
    if snapshot.can_have_steps {
        page.extend(pace(&snapshot.pace, screen));
    } else {
        page.push("A recording under --duty or --metrics has no steps.".into());
    }
    // A warning can say that the job hangs, so the warnings come before the tables.
    if !report.warnings.is_empty() {
        page.extend(lines(
            &text::warnings(&report.warnings, screen),
            Style::new().red(),
        ));
    }
    let (shown, per) = match &report.steady {
        Some(steady) => {
            let overview = step_tables::overview(report, steady);
            page.extend(section(&overview.render(screen.with_rows(usize::MAX))));
            (&**steady, Per::Step(report.step_count()))
        }
        None => (report, Per::Run),
    };
    page.extend(section(&text::findings(report, screen)));
    for table in [line_tables::lines(shown, per), tables::kernels(shown, per)] {
        page.extend(section(&table.render(screen)));
    }
    page
}

fn heading(snapshot: &Snapshot) -> String {
    let recordings = snapshot.report.recordings.iter();
    let state = match snapshot.state {
        State::Recording => "is being recorded",
        State::Abandoned => "is no longer being written",
        // The report's own heading says how the command ended.
        State::Finished => return recordings.map(text::describe).collect(),
    };
    let describe = recordings.map(|recording| match &recording.command {
        Some(command) => escaped(&format!(
            "{} {state}: {}",
            recording.file,
            clipped(command, 60)
        )),
        None => escaped(&format!("{} {state}", recording.file)),
    });
    describe.collect()
}

fn pace(pace: &Pace, screen: Screen) -> Vec<Line<'static>> {
    let Some(rate) = pace.steps_per_second else {
        return vec!["No loop has been found.".into()];
    };
    let mut text = format!("{} steps a second.", reading(rate, None));
    if let Some(age) = pace.since_last_step_ns {
        text += &format!(" The last step in the file ended {} ago.", time(age));
    }
    let second = |age: usize| history::mean(&pace.history, age as f64..(age + 1) as f64);
    let fastest = (0..history::MAX_COLUMNS)
        .filter_map(second)
        .fold(rate, f64::max);
    let bars = history::bars(
        &pace.history,
        fastest,
        screen.width().min(history::MAX_COLUMNS),
    );
    let mut page = lines(&screen.wrapped(&text), Style::new());
    page.push(bars.cyan().into());
    page
}

/// Returns the lines of a part of the report, whose title is the only text that is not indented.
fn section(text: &str) -> Vec<Line<'static>> {
    let line = |line: &str| {
        if line.starts_with(' ') {
            Line::from(line.to_owned())
        } else {
            Line::from(line.to_owned()).bold()
        }
    };
    text.lines().map(line).collect()
}

fn lines(text: &str, style: Style) -> Vec<Line<'static>> {
    let line = |line: &str| Line::styled(line.to_owned(), style);
    text.lines().map(line).collect()
}
