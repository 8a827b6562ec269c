//! The text of `--explain`: a table of the kernels, and then a few paragraphs on each.

use cuprof_analysis::clipping::clipped;
use cuprof_analysis::model::{Explanation, HotLine, Obstacle, Report, Unexplained};
use cuprof_analysis::sums::percent;
use cuprof_analysis::units::{bandwidth, bytes, size, time};
use cuprof_format::{Diagnosis, Rate, Stall};

use super::line_tables::describe_line;
use super::tables::describe_limit;
use crate::screen::{CODE, FINDING, Screen, TITLE};
use crate::subject::Subject;
use crate::table::{Cell, Table};
use crate::terminal::escaped;

/// The text has at most this many of a kernel's lines, each with this share of its samples or more.
const MAX_LINES: usize = 3;
const MIN_LINE_PERCENT: f64 = 5.0;
/// The text has a second stall reason if that has this share of the samples.
const MIN_STALL_PERCENT: f64 = 20.0;
/// The text has a second precision if that reaches this share of its peak.
const MIN_PRECISION_PERCENT: f64 = 5.0;

pub const NO_COUNTERS: &str = "CUPTI cannot replay one kernel of a graph, so this one has samples and no diagnosis. For a diagnosis, run it without the graph.";
const NOT_SAMPLED: &str = "It has no lines, since no later launch of it was sampled.";
const NO_SAMPLES: &str =
    "It has no lines, since no samples came back from the launch that was sampled.";
pub const HOW_TO_GET_LINES: &str = "To get lines for a kernel of your own, build it with nvcc -lineinfo. Triton has lines unless TRITON_DISABLE_LINE_INFO is set. The kernels of cuBLAS and PyTorch have none.";

pub fn tables(report: &Report) -> [Table; 2] {
    [overview(report), unexplained(report)]
}

/// Returns the paragraphs on the first `count` kernels.
pub fn paragraphs(report: &Report, screen: Screen, count: usize) -> String {
    let rows = &report.explanations[..count.min(report.explanations.len())];
    let numbered = (1..).zip(rows);
    let mut text: String = numbered
        .map(|(number, row)| details(number, row, screen))
        .collect();
    let has_samples = |row: &Explanation| row.stalls.iter().flatten().next().is_some();
    if (rows.iter()).any(|row| has_samples(row) && row.hot_lines.is_empty()) {
        text += &screen.wrapped(&format!("\n{HOW_TO_GET_LINES}"));
    }
    text
}

fn overview(report: &Report) -> Table {
    let rows = (1u64..).zip(&report.explanations).map(|(number, row)| {
        let diagnosis = row.diagnosis.as_ref();
        [
            Cell::count(number),
            Cell::of((row.count > 0).then_some(row.percent), Cell::share),
            Cell::of(diagnosis.map(|found| found.duration_ns), Cell::time),
            Cell::of(diagnosis.and_then(|found| found.roofline_ns), Cell::time),
            Cell::text(row.summary()),
            Cell::text(name_of(row)).about(Subject::Kernel(row.name.clone())),
        ]
    });
    let title = if report.steady.is_some() {
        "Explained kernels, with their share of the steady steps"
    } else {
        "Explained kernels"
    };
    let headings = [
        "#",
        "share",
        "a launch",
        "at roofline",
        "<diagnosis",
        "<name",
    ];
    Table::new(title, headings, rows)
}

fn unexplained(report: &Report) -> Table {
    let row = |row: &Unexplained| {
        let reason = match row.reason {
            Obstacle::Collective => "a collective hangs if it is replayed",
            Obstacle::SeveralRanks => "with several ranks, it needs --kernel",
            Obstacle::CutShort => "measuring was cut short, as a warning says",
            Obstacle::NotReached => "it ran too few times, or too late",
        };
        [
            Cell::share(row.percent),
            Cell::text(reason),
            Cell::text(&row.name).about(Subject::Kernel(row.name.clone())),
        ]
    };
    let rows = report.unexplained.iter().map(row);
    Table::new("Not explained", ["share", "<why", "<name"], rows)
}

pub fn name_of(row: &Explanation) -> String {
    match &row.variant {
        Some(variant) => format!("{} ({variant})", row.label),
        None => row.label.clone(),
    }
}

fn details(number: u64, row: &Explanation, screen: Screen) -> String {
    // The recording's words are escaped too, since a file can come from anywhere.
    let paragraph =
        |indent: &str, words: &str| screen.wrapped(&format!("{indent}{}", escaped(words)));
    let title = clipped(
        &escaped(&format!("{number}. {}", name_of(row))),
        screen.width(),
    );
    let mut text = format!("\n{}", screen.painted(TITLE, &title));
    if row.launched_at.is_known() {
        let place = if row.backward {
            "in the backward pass of"
        } else {
            "at"
        };
        let line = format!("  Launched {place} {}", describe_line(&row.launched_at));
        text += &screen.painted(CODE, &clipped(&escaped(&line), screen.width()));
    }
    if let Some(diagnosis) = &row.diagnosis {
        for cause in &diagnosis.causes {
            let evidence = escaped(&format!("  {}. {}", cause.title, cause.evidence));
            text += &screen.styled(FINDING, &evidence);
            text += &paragraph("    ", &cause.advice);
        }
        text += &paragraph("  ", &diagnosis.verdict);
        text += &paragraph("  ", &describe_roofline(diagnosis));
    } else {
        text += &paragraph("  ", NO_COUNTERS);
    }
    text += &paragraph("  ", &describe_launch(row));

    let Some(stalls) = &row.stalls else {
        return text + &paragraph("  ", NOT_SAMPLED);
    };
    if stalls.is_empty() {
        return text + &paragraph("  ", NO_SAMPLES);
    } else if row.hot_lines.is_empty() {
        let stalls = format!(
            "A warp {}. Its code has no line information.",
            describe_stalls(stalls)
        );
        return text + &paragraph("  ", &stalls);
    }
    let is_first_hottest =
        (row.hot_lines.iter()).all(|line| line.percent <= row.hot_lines[0].percent);
    let heading = if is_first_hottest {
        "Its hottest lines, with their share of the samples:"
    } else {
        "The line where the cause shows, and then the hottest lines, with their share of the samples:"
    };
    text += &paragraph("  ", heading);
    for (index, line) in row.hot_lines.iter().take(MAX_LINES).enumerate() {
        if index == 0 && line.percent > 0.0 || line.percent >= MIN_LINE_PERCENT {
            text += &hot_line(line, screen);
        }
    }
    text
}

fn hot_line(line: &HotLine, screen: Screen) -> String {
    let place = format!("  {:4.0}%  {}", line.percent, describe_line(&line.source));
    let mut stalls = line.stalls.clone();
    stalls.retain(Stall::has_weight);
    let stalls = format!("         A warp {}.", describe_stalls(&stalls));
    screen.painted(CODE, &clipped(&escaped(&place), screen.width()))
        + &screen.wrapped(&escaped(&stalls))
}

/// Returns words such as `waits for memory (70%), or runs (22%)`.
pub fn describe_stalls(stalls: &[Stall]) -> String {
    let mut parts = Vec::new();
    for stall in stalls.iter().take(2) {
        let share = percent(stall.samples, Stall::total(stalls));
        if parts.is_empty() || share >= MIN_STALL_PERCENT {
            parts.push(format!("{} ({share:.0}%)", stall.meaning));
        }
    }
    parts.join(", or ")
}

pub fn describe_roofline(diagnosis: &Diagnosis) -> String {
    let of_peak = |rate: &Rate| format!("({:.0}% of peak)", rate.percent());
    let mut rates = Vec::new();
    for rate in &diagnosis.arithmetic {
        if rates.is_empty() || rate.percent() >= MIN_PRECISION_PERCENT {
            rates.push(format!(
                "{} in {} {}",
                operations(rate),
                rate.name,
                of_peak(rate)
            ));
        }
    }
    if let Some(dram) = &diagnosis.dram {
        rates.push(format!(
            "{} of DRAM {}",
            bandwidth(dram.per_second),
            of_peak(dram)
        ));
    }
    let Some(at_limit) = diagnosis.roofline_ns else {
        return "The GPU gave no figures for the roofline.".into();
    };
    format!(
        "It reaches {}. It takes {}, and would take {} at the roofline.",
        rates.join(" and "),
        time(diagnosis.duration_ns),
        time(at_limit)
    )
}

fn operations(rate: &Rate) -> String {
    let unit = if rate.name.starts_with("INT") {
        "OP/s"
    } else {
        "FLOP/s"
    };
    match rate.per_second / 1e9 {
        giga @ ..1e3 => format!("{giga:.0} G{unit}"),
        giga @ ..1e5 => format!("{:.1} T{unit}", giga / 1e3),
        giga => format!("{:.0} T{unit}", giga / 1e3),
    }
}

pub fn describe_launch(row: &Explanation) -> String {
    let mut text = format!(
        "Its grid is {} and its block {}, with {} registers a thread and {} of shared memory a block.",
        size(row.grid),
        size(row.block),
        row.registers,
        bytes(row.shared_bytes.into())
    );
    if let Some(occupancy) = row.occupancy {
        text += &format!(" Occupancy is {:.0}% in theory", occupancy.percent);
        if let Some(limit) = occupancy.limit {
            text += &format!(" (limit: {})", describe_limit(limit));
        }
        let diagnosis = row.diagnosis.as_ref();
        if let Some(achieved) = diagnosis.and_then(|found| found.achieved_occupancy_percent) {
            text += &format!(", and {achieved:.0}% as measured");
        }
        text += ".";
    }
    text
}
