//! A comparison as text and tables.

use cuprof_analysis::diff::{
    Change, Comparison, ExplanationChange, LineChange, LineTimes, MeanStep, Pair, Side, StepChange,
};
use cuprof_analysis::model::{Explanation, Recording};
use cuprof_analysis::units::time;

use crate::report::hangs;
use crate::report::line_tables::describe_line;
use crate::report::text::{describe, describe_filter, warnings};
use crate::screen::{Screen, TITLE, WARNING};
use crate::table::{Cell, Per, Table};

const OVERVIEW_HEADINGS: [&str; 5] = ["before", "after", "change", "<", "<"];

pub fn render(comparison: &Comparison, screen: Screen) -> String {
    let [explanations, overview, lines, kernels, ranges] = tables(comparison);
    let style = if comparison.fails { WARNING } else { TITLE };
    let (of_hangs, others) = comparison.warnings.split_at(comparison.hang_warning_count);
    [
        screen.wrapped(&heading(comparison)),
        hangs::sentences(of_hangs, screen),
        explanations.render(screen),
        overview.render(screen.with_rows(usize::MAX)),
        lines.render(screen),
        kernels.render(screen.with_rows(screen.rows.saturating_add(1))),
        ranges.render(screen),
        warnings(others, screen),
        screen.styled(style, &verdict(comparison).unwrap_or_default()),
    ]
    .concat()
}

pub fn heading(comparison: &Comparison) -> String {
    let [before, after] = comparison.sides();
    format!(
        "Before: {}After:  {}{}",
        describe_side(before),
        describe_side(after),
        describe_filter(&comparison.filter)
    )
}

/// Returns the comparison's tables. Those that do not apply have no rows.
pub fn tables(comparison: &Comparison) -> [Table; 5] {
    let (overview, lines) = match &comparison.step {
        // `--explain` distorts the idle times and the waits that these two tables have.
        _ if !comparison.explanations.is_empty() => Default::default(),
        Some(step) => (each_step(step), lines(comparison)),
        None => (whole_run(comparison), lines(comparison)),
    };

    let kernels = [&comparison.total].into_iter().chain(&comparison.kernels);
    let headings = ["count", "before", "after", "change", "<", "<name"];
    let kernels = Table::new("Kernels' time", headings, kernels.map(kernel));

    let headings = [
        "count",
        "host before",
        "after",
        "GPU before",
        "after",
        "change",
        "<",
        "<name",
    ];
    let ranges = Table::new("NVTX ranges", headings, comparison.ranges.iter().map(range));
    [explanations(comparison), overview, lines, kernels, ranges]
}

fn describe_side(recordings: &[Recording]) -> String {
    let first = describe(&recordings[0]);
    match recordings.len() - 1 {
        0 => first,
        more => format!("{first}        and {more} more\n"),
    }
}

fn each_step(step: &StepChange) -> Table {
    let sides = [step.before, step.after];
    let times =
        |name, time_of: fn(MeanStep) -> u64| overview_row(name, sides.map(time_of), Cell::time);
    let mut total = times("the step", |side| side.mean_ns);
    total[3] = Cell::text(if step.fails { "FAIL" } else { "" });
    let waits = sides.map(|side| (side.mean_waits * 1e6).round() as u64);
    let rows = [
        total,
        times("the GPU is busy", |side| side.mean_busy_ns),
        times("the GPU is idle", |side| side.mean_idle_ns),
        overview_row("number of waits", waits, |millionths| {
            Per::Step(1_000_000).count(millionths)
        }),
        times("the host waits", |side| side.mean_wait_ns),
    ];
    let title = format!(
        "The mean step, of {} steps before and {} after",
        step.before.count, step.after.count
    );
    let footnote = if step.before.count.min(step.after.count) < 2 {
        "One step does not show how far steps differ by chance.".into()
    } else {
        let noise = time(step.noise_ns);
        format!("The two runs' mean steps could differ by {noise} by chance.")
    };
    Table {
        footnote: Some(footnote),
        ..Table::new(title, OVERVIEW_HEADINGS, rows.into_iter())
    }
}

fn whole_run(comparison: &Comparison) -> Table {
    let (idle, Pair { before, after }) = (comparison.idle_ns, comparison.waits);
    let rows = [
        overview_row("the GPU is idle", [idle.before, idle.after], Cell::time),
        overview_row("number of waits", [before.count, after.count], Cell::count),
        overview_row(
            "the host waits",
            [before.wait_ns, after.wait_ns],
            Cell::time,
        ),
    ];
    Table::new("In all", OVERVIEW_HEADINGS, rows.into_iter())
}

fn overview_row(name: &str, [before, after]: [u64; 2], show: fn(u64) -> Cell) -> [Cell; 5] {
    let change = (before > 0).then(|| 100.0 * (after as f64 / before as f64 - 1.0));
    [
        show(before),
        show(after),
        Cell::of(change, change_cell),
        Cell::text(""),
        Cell::text(name),
    ]
}

fn change_cell(percent: f64) -> Cell {
    let text = if percent.abs() < 0.05 {
        "0.0%".into()
    } else {
        format!("{percent:+.1}%")
    };
    Cell::number(percent, text)
}

fn explanations(comparison: &Comparison) -> Table {
    let row = |row: &ExplanationChange| {
        let sides = [&row.before, &row.after].map(Option::as_ref);
        let duration = |side: Option<&Explanation>| Some(side?.diagnosis.as_ref()?.duration_ns);
        let [old_time, new_time] = sides.map(|side| Cell::of(duration(side), Cell::time));
        let [old, new] = sides.map(|side| Cell::of(side.map(Explanation::summary), Cell::text));
        [old_time, new_time, old, new, Cell::text(&row.name)]
    };
    let headings = [
        "a launch before",
        "after",
        "<diagnosis before",
        "<after",
        "<name",
    ];
    let rows = comparison.explanations.iter().map(row);
    Table::new("Explained kernels", headings, rows)
}

fn lines(comparison: &Comparison) -> Table {
    let row = |line: &LineChange| {
        let cell = |side: Option<LineTimes>, time_of: fn(LineTimes) -> u64| {
            Cell::of(side.map(time_of), Cell::time)
        };
        [
            cell(line.before, LineTimes::compared_gpu_ns),
            cell(line.after, LineTimes::compared_gpu_ns),
            cell(line.before, LineTimes::compared_idle_ns),
            cell(line.after, LineTimes::compared_idle_ns),
            Cell::text(describe_line(&line.source)),
        ]
    };
    let title = if comparison.step.is_some() {
        "Lines, in each step"
    } else {
        "Lines"
    };
    let headings = ["GPU before", "after", "idle before", "after", "<line"];
    Table::new(title, headings, comparison.lines.iter().map(row))
}

fn kernel(row: &Change) -> [Cell; 6] {
    let count = |side: Option<Side>| side.map_or(0, |side| side.count);
    let [before, after] = times(row, |side| side.gpu_ns);
    [
        Cell::text(match (count(row.before), count(row.after)) {
            (old, new) if old == new => old.to_string(),
            (old, new) => format!("{old} to {new}"),
        }),
        before,
        after,
        match (row.before, row.after) {
            (None, _) => Cell::text("new"),
            (_, None) => Cell::text("gone"),
            _ => Cell::of(row.change_percent, change_cell),
        },
        Cell::text(if row.fails { "FAIL" } else { "" }),
        Cell::text(&row.name),
    ]
}

fn range(row: &Change) -> [Cell; 8] {
    let [count, before, after, change, mark, name] = kernel(row);
    let [host_before, host_after] = times(row, |side| side.host_ns);
    [
        count,
        host_before,
        host_after,
        before,
        after,
        change,
        mark,
        name,
    ]
}

fn times(row: &Change, time_of: fn(Side) -> Option<u64>) -> [Cell; 2] {
    [row.before, row.after].map(|side| Cell::of(side.and_then(time_of), Cell::time))
}

pub fn verdict(comparison: &Comparison) -> Option<String> {
    let check = comparison.check?;
    let (limit, floor) = (check.fail_above_percent, check.ignore_below_percent);
    let rows = comparison.kernels.iter().chain(&comparison.ranges);
    let failures = rows.chain([&comparison.total]).filter(|row| row.fails);
    let rows = |count| format!("{count} row{}", if count == 1 { "" } else { "s" });
    let outcome = match (
        comparison.step.is_some_and(|step| step.fails),
        failures.count(),
    ) {
        (false, 0) => "Passed: no row".into(),
        (false, count) => format!("Failed: {}", rows(count)),
        (true, 0) => "Failed: the step".into(),
        (true, count) => format!("Failed: the step and {}", rows(count)),
    };
    let is_in_doubt = |step: StepChange| {
        step.change_percent > limit
            && step.after.mean_ns.abs_diff(step.before.mean_ns) <= step.noise_ns
    };
    let doubt = if comparison.step.is_some_and(is_in_doubt) {
        "The step did grow by more, but is not counted, since that is within its noise. Record more steps to find out.\n"
    } else {
        ""
    };
    Some(format!(
        "{outcome} grew by more than {limit}%. Growth of under {floor}% of all kernels' time is ignored.\n{doubt}"
    ))
}
