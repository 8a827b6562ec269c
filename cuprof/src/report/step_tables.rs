//! The report of a program with a loop: what one of its steady steps takes, and where that time goes.

use cuprof_analysis::model::Report;
use cuprof_analysis::sums::{percent, sum};
use cuprof_analysis::units::time;
use cuprof_format::symbol::Kind;

use super::{collective_tables, line_tables, tables};
use crate::subject::Subject;
use crate::table::{Cell, Per, Table};

/// A cause of idle time has a row in the overview if it takes this share of a step.
const MIN_CAUSE_PERCENT: f64 = 1.0;
const MAX_KINDS: usize = 3;
/// Processes whose mean steps differ by this factor are unlikely to run the same loop.
const UNLIKE_STEPS_FACTOR: u64 = 2;

/// Returns a line about the time that is in no steady step, unless the user has chosen the part.
pub fn start_up(report: &Report) -> String {
    let first = report.steps.iter().min_by_key(|steps| steps.start_ns);
    let Some(first) = first.filter(|_| report.filter.keeps_all()) else {
        return String::new();
    };
    let unusual = first.last + 1 - first.first - first.count;
    let is_imported = report.recordings.iter().all(|file| file.imported);
    let mut text = match first.first {
        // A trace starts in the middle of its program.
        0 if is_imported && unusual == 0 => return String::new(),
        0 => "Start-up".into(),
        count => format!("Start-up and {} of warm-up", count_of_steps(count)),
    };
    text += &format!(" took {}.", time(first.start_ns));
    if unusual > 0 {
        let (steps, took) = (count_of_steps(unusual), time(first.left_out_ns));
        text += &format!(" Later, {steps} with a pause or other work took {took}.");
    }
    text + " `cuprof report --whole-run` counts everything.\n"
}

fn count_of_steps(count: u64) -> String {
    format!("{count} step{}", if count == 1 { "" } else { "s" })
}

/// Returns a step's time, and where that goes.
pub fn overview(report: &Report, steady: &Report) -> Table {
    let steps = count_of_steps(report.step_count());
    let which = match &report.steps[..] {
        [only] => format!("{steps}, with a median of {}", time(only.median_ns)),
        several => format!("{steps} in {} processes", several.len()),
    };
    let step_ns = report.step_ns();
    let title = format!(
        "A step takes {}. That is the mean of {which}.",
        time(step_ns)
    );
    let means = || report.steps.iter().map(|steps| steps.mean_ns);
    let extremes = means().min().zip(means().max());
    let unlike = extremes.filter(|&(least, most)| most / UNLIKE_STEPS_FACTOR > least);
    Table {
        has_sentences: true,
        footnote: unlike.map(|(least, most)| {
            let (least, most) = (time(least), time(most));
            format!("The processes' steps take from {least} to {most}, so these figures mix different loops.")
        }),
        ..where_it_goes(title, step_ns, steady)
    }
}

/// With several GPUs, the shares are those of all their time together.
fn where_it_goes(title: String, step_ns: u64, steady: &Report) -> Table {
    let busy = sum(steady.gpus.iter().map(|gpu| gpu.busy_ns));
    let span = busy.saturating_add(sum(steady.gpus.iter().map(|gpu| gpu.idle_ns)));
    let row = |total: u64, text: String, subject: Subject| {
        let share = percent(total, span);
        [
            Cell::time((share / 100.0 * step_ns as f64) as u64),
            Cell::share(share),
            Cell::text(text).about(subject),
        ]
    };
    let kinds = steady
        .kinds
        .iter()
        .take(MAX_KINDS)
        .filter(|kind| kind.percent >= 0.5);
    let kinds: Vec<_> = kinds
        .map(|kind| format!("{:.0}% {}", kind.percent, kind.kind.title()))
        .collect();
    let has_known_kinds = steady
        .kinds
        .iter()
        .any(|kind| !matches!(kind.kind, Kind::Other | Kind::Copy));
    let work = if has_known_kinds {
        format!("busy: {}", kinds.join(", "))
    } else {
        "busy".into()
    };
    let mut rows = vec![row(busy, work, Subject::Busy(true))];
    let (mut rest, mut smaller_causes) = (span - busy, Vec::new());
    for cause in line_tables::idle_by_cause(steady) {
        if percent(cause.total, span) >= MIN_CAUSE_PERCENT {
            rest = rest.saturating_sub(cause.total);
            let text = format!("idle: {}", cause.describe());
            rows.push(row(cause.total, text, Subject::causes(&[cause.cause])));
        } else {
            smaller_causes.push(cause.cause);
        }
    }
    if percent(rest, span) >= 0.5 {
        rows.push(row(
            rest,
            "idle: smaller causes".into(),
            Subject::causes(&smaller_causes),
        ));
    }
    Table::new(title, ["time", "share", "<the GPU is"], rows.into_iter())
}

/// Returns the tables that follow the findings in the summary of `cuprof record`.
pub fn main_tables(report: &Report, steady: &Report) -> Vec<Table> {
    let per = Per::Step(report.step_count());
    vec![
        line_tables::lines(steady, per),
        tables::ranks(steady, per),
        collective_tables::collectives(report, steady, per),
        tables::kernels(steady, per),
        line_tables::memory(report),
    ]
}

pub fn all_tables(report: &Report, steady: &Report) -> Vec<Table> {
    let per = Per::Step(report.step_count());
    let mut tables = Vec::from(line_tables::by_code(steady, per));
    tables.extend([
        processes(report),
        tables::ranks(steady, per),
        collective_tables::collectives(report, steady, per),
        collective_tables::late_ranks(report),
        tables::kernels(steady, per),
    ]);
    tables.extend(tables::details(steady, per));
    tables.extend([
        tables::gpus(steady, "GPU time, in all those steps"),
        tables::gaps(steady),
        tables::memory(report),
        line_tables::memory(report),
    ]);
    tables
}

fn processes(report: &Report) -> Table {
    let rows = report
        .steps
        .iter()
        .filter(|_| report.processes.len() > 1)
        .map(|steps| {
            [
                tables::process(report, steps.process),
                Cell::count(steps.count),
                Cell::time(steps.mean_ns),
                Cell::time(steps.median_ns),
                Cell::share(percent(steps.busy_ns, sum([steps.busy_ns, steps.idle_ns]))),
            ]
        });
    let others = report.processes.len() - report.steps.len();
    Table {
        footnote: (others > 0).then(|| {
            format!("Processes with no loop, which the tables for each step leave out: {others}")
        }),
        ..Table::new(
            "Steps",
            ["process", "steps", "mean", "median", "in use"],
            rows,
        )
    }
}
