//! The report of a program with a loop: what one of its steady steps takes, and where that time goes.

use cuprof_analysis::model::Report;
use cuprof_analysis::sums::{percent, sum};
use cuprof_analysis::units::time;
use cuprof_format::symbol::Kind;

use super::{line_tables, tables};
use crate::table::{Cell, Per, Table};

/// A cause of idle time has a row in the overview if it takes this share of a step.
const MIN_CAUSE_PERCENT: f64 = 1.0;
const MAX_KINDS: usize = 3;

/// Returns the lines that open the report.
pub fn overview(report: &Report, steady: &Report) -> String {
    let Some(first) = report.steps.iter().min_by_key(|steps| steps.start_ns) else {
        return String::new();
    };
    let which = match &report.steps[..] {
        [only] => format!(
            "{} steps, with a median of {}",
            only.count,
            time(only.median_ns)
        ),
        several => format!(
            "{} steps in {} processes",
            report.step_count(),
            several.len()
        ),
    };
    let mut text = match (report.filter.steps, first.first) {
        (Some(_), _) => String::new(),
        (None, 0) => format!("Start-up took {}.", time(first.start_ns)),
        (None, 1) => format!(
            "Start-up and 1 step of warm-up took {}.",
            time(first.start_ns)
        ),
        (None, steps) => format!(
            "Start-up and {steps} steps of warm-up took {}.",
            time(first.start_ns)
        ),
    };
    if let unusual @ 1.. = first.last + 1 - first.first - first.count {
        let noun = if unusual == 1 { "step" } else { "steps" };
        text += &format!(
            " {unusual} later {noun} with a pause or other work took {}.",
            time(first.left_out_ns)
        );
    }
    if report.filter.steps.is_none() {
        text += " `cuprof report --whole-run` counts everything.\n";
    }
    let title = format!(
        "A step takes {}. That is the mean of {which}.",
        time(report.step_ns())
    );
    text + &where_it_goes(title, report.step_ns(), steady).render(usize::MAX)
}

/// With several GPUs, the shares are those of all their time together.
fn where_it_goes(title: String, step_ns: u64, steady: &Report) -> Table {
    let busy = sum(steady.gpus.iter().map(|gpu| gpu.busy_ns));
    let span = busy.saturating_add(sum(steady.gpus.iter().map(|gpu| gpu.idle_ns)));
    let row = |total: u64, text: String| {
        let share = percent(total, span);
        [
            Cell::time((share / 100.0 * step_ns as f64) as u64),
            Cell::share(share),
            Cell::text(text),
        ]
    };
    let kinds = steady
        .kinds
        .iter()
        .take(MAX_KINDS)
        .filter(|kind| kind.percent >= 0.5);
    let kinds: Vec<_> = kinds
        .map(|kind| format!("{:.0}% {}", kind.percent, kind.kind.name()))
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
    let mut rows = vec![row(busy, work)];
    let mut rest = span - busy;
    for cause in line_tables::idle_by_cause(steady) {
        if percent(cause.total, span) >= MIN_CAUSE_PERCENT {
            rest = rest.saturating_sub(cause.total);
            rows.push(row(cause.total, format!("idle: {}", cause.describe())));
        }
    }
    if percent(rest, span) >= 0.5 {
        rows.push(row(rest, "idle: smaller causes".into()));
    }
    Table::new(title, ["time", "share", "<the GPU is"], rows.into_iter())
}

/// Returns the tables that follow the findings in the summary of `cuprof record`.
pub fn main_tables(report: &Report, steady: &Report) -> Vec<Table> {
    let per = Per::Step(report.step_count());
    vec![
        line_tables::lines(steady, per),
        tables::ranks(steady, per),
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
        tables::kernels(steady, per),
    ]);
    tables.extend(tables::details(steady, per));
    tables.extend([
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
        footnote: (others > 0).then(|| format!("The tables for each step leave out the processes with no loop, of which there are {others}.")),
        ..Table::new("Steps", ["process", "steps", "mean", "median", "in use"], rows)
    }
}
