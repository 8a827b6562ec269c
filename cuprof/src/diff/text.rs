//! A comparison in a terminal.

use cuprof_analysis::diff::{Change, Comparison, Side};

use crate::report::text::{describe, describe_filter, warnings};
use crate::table::{Cell, Table};

pub fn render(comparison: &Comparison, rows: usize) -> String {
    let sides = ["Before: ", "After:  "].iter().zip(&comparison.recordings);
    let mut text: String = sides
        .map(|(side, recording)| format!("{side}{}", describe(recording)))
        .collect();
    text += &describe_filter(&comparison.filter);

    let kernels = [&comparison.total].into_iter().chain(&comparison.kernels);
    let headings = ["count", "before", "after", "change", "<", "<name"];
    let kernels = Table::new("Kernels' time", headings, kernels.map(kernel));
    text += &kernels.render(rows.saturating_add(1));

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
    text += &Table::new("NVTX ranges", headings, comparison.ranges.iter().map(range)).render(rows);
    text + &warnings(&comparison.warnings) + &verdict(comparison).unwrap_or_default()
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
        Cell::text(match (row.before, row.after, row.change_percent) {
            (None, ..) => "new".into(),
            (_, None, _) => "gone".into(),
            (.., None) => "-".into(),
            (.., Some(percent)) if percent.abs() < 0.05 => "0.0%".into(),
            (.., Some(percent)) => format!("{percent:+.1}%"),
        }),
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

fn verdict(comparison: &Comparison) -> Option<String> {
    let check = comparison.check?;
    let (limit, floor) = (check.fail_above_percent, check.ignore_below_percent);
    let rows = comparison.kernels.iter().chain(&comparison.ranges);
    let failures = rows.chain([&comparison.total]).filter(|row| row.fails);
    let outcome = match failures.count() {
        0 => "Passed: no row".into(),
        1 => "Failed: 1 row".into(),
        count => format!("Failed: {count} rows"),
    };
    Some(format!(
        "{outcome} grew by more than {limit}%. Growth of under {floor}% of all kernels' time is ignored.\n"
    ))
}
