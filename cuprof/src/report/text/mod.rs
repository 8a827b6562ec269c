//! The report as people read it.

mod table;
mod units;

use super::model::{Gpu, Limit, Recording, Report};
use super::rows::{percent, sum};
use super::warnings::signal_name;
use crate::clock::MILLISECOND;
use crate::format::Role;
use crate::terminal::{escaped, paragraph};
use table::table;

pub use table::clipped;
pub use units::{bandwidth, bytes, time};

/// For what is unknown, or does not apply.
const NONE: &str = "-";
const MOST_GAPS: usize = 5;

/// A terminal shows the end, so what matters most comes last.
pub fn render(report: &Report, rows: usize) -> String {
    let sections = [
        heading, gpus, ranks, gaps, kernels, graphs, copies, ranges, calls, memory, findings,
        warnings,
    ];
    sections.map(|section| section(report, rows)).concat()
}

fn heading(report: &Report, rows: usize) -> String {
    let mut text = String::from_iter(report.recordings.iter().take(rows.max(1)).map(describe));
    if let more @ 1.. = report.recordings.len().saturating_sub(rows.max(1)) {
        text += &format!("and {more} more\n");
    }
    let filter = &report.filter;
    let parts = [
        filter
            .range
            .as_ref()
            .map(|name| format!(" in the ranges {name:?}")),
        filter.from.map(|from| format!(" from {}", time(from))),
        filter.to.map(|to| format!(" until {}", time(to))),
    ];
    if !filter.keeps_all() {
        text += &format!(
            "Only the part{}.\n",
            String::from_iter(parts.into_iter().flatten())
        );
    }
    text
}

fn describe(recording: &Recording) -> String {
    let ending = match (recording.signal, recording.exit_status) {
        (Some(signal), Some(status)) => {
            format!("exit status {status} after {}", signal_name(signal))
        }
        (Some(signal), None) => signal_name(signal),
        (None, Some(status)) => format!("exit status {status}"),
        (None, None) => "still running".into(),
    };
    let facts = [
        recording.command.as_ref().map(|it| clipped(it, 60)),
        recording
            .duration_ns
            .map(|it| format!("{}, {ending}", time(it))),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    escaped(&format!(
        "{} ({}): {facts}",
        recording.file,
        bytes(recording.bytes)
    )) + "\n"
}

/// Its id, or its rank as well.
fn process(report: &Report, index: usize) -> String {
    let process = &report.processes[index];
    let pid = or_none(process.pid, |pid| pid.to_string());
    process
        .rank
        .map_or(pid.clone(), |rank| format!("{pid} (rank {rank})"))
}

fn or_none<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or(NONE.into(), show)
}

fn share(percent: f64) -> String {
    format!("{percent:.0}%")
}

fn gpus(report: &Report, rows: usize) -> String {
    let lines = report.gpus.iter().map(|gpu| {
        [
            process(report, gpu.process),
            time(gpu.busy_ns),
            time(gpu.idle_ns),
            share(percent(gpu.busy_ns, sum([gpu.busy_ns, gpu.idle_ns]))),
            gpu.kernels.to_string(),
            format!("{} {}", gpu.device, gpu.name.as_deref().unwrap_or_default()),
        ]
    });
    let headings = ["process", "busy", "idle", "in use", "kernels", "<GPU"];
    table(
        "GPU time, from the first work to the last",
        headings,
        lines,
        rows,
    )
}

fn ranks(report: &Report, rows: usize) -> String {
    let Some(slowest) = report.slowest_rank else {
        return String::new();
    };
    let mut ranks = Vec::from_iter(&report.ranks);
    ranks.sort_by_key(|it| it.rank != slowest);
    let lines = ranks.iter().map(|it| {
        [
            it.rank.to_string(),
            time(it.compute_ns),
            time(it.nccl_ns),
            time(it.idle_ns),
        ]
    });
    let title = format!("Ranks: the slowest is {slowest}");
    table(&title, ["rank", "compute", "NCCL", "idle"], lines, rows)
}

fn gaps(report: &Report, rows: usize) -> String {
    let lines = report.gaps.iter().take(rows.min(MOST_GAPS)).map(|gap| {
        let call = gap.call.as_ref().zip(gap.call_ns);
        [
            process(report, gap.process),
            time(gap.start_ns),
            time(gap.duration_ns),
            or_none(call, |(name, ns)| format!("{name}, {}", time(ns))),
            or_none(gap.range.clone(), |name| name),
        ]
    });
    let headings = ["process", "at", "idle", "<longest call in it", "<range"];
    table("Longest gaps", headings, lines, rows) + &start_up_hint(report).unwrap_or_default()
}

/// Start-up can dwarf the work, and then hides every finding.
fn start_up_hint(report: &Report) -> Option<String> {
    let gap = report.gaps.first().filter(|_| report.filter.keeps_all())?;
    let is_its = |gpu: &&Gpu| (gpu.process, gpu.device) == (gap.process, gap.device);
    let gpu = report.gpus.iter().find(is_its)?;
    let of_all = percent(gap.duration_ns, sum([gpu.busy_ns, gpu.idle_ns]));
    let end_ms = (gap.start_ns + gap.duration_ns) / MILLISECOND;
    (of_all >= 30.0 && gap.duration_ns >= 100 * MILLISECOND).then(|| {
        let of_all = share(of_all);
        format!("  The first is {of_all} of the time. If it is start-up, give `cuprof report` a --range, or --from {end_ms}ms.\n")
    })
}

fn kernels(report: &Report, rows: usize) -> String {
    let lines = report.kernels.iter().map(|kernel| {
        let limit = |limit| match limit {
            Limit::Registers => "registers".into(),
            Limit::SharedMemory => "shared".into(),
            Limit::BlockSize => "block".into(),
        };
        [
            kernel.count.to_string(),
            time(kernel.total_ns),
            share(kernel.percent),
            or_none(kernel.median_ns, time),
            or_none(kernel.p99_ns, time),
            or_none(kernel.occupancy, |it| share(it.percent)),
            or_none(kernel.occupancy.and_then(|it| it.limit), limit),
            kernel.name.clone(),
        ]
    });
    let headings = [
        "count", "total", "share", "median", "p99", "occ.", "<limit", "<name",
    ];
    table(
        "Kernels, with their theoretical occupancy",
        headings,
        lines,
        rows,
    )
}

fn graphs(report: &Report, rows: usize) -> String {
    let lines = report.graphs.iter().map(|graph| {
        [
            process(report, graph.process),
            graph.id.to_string(),
            graph.launches.to_string(),
            graph.kernels.to_string(),
            time(graph.gpu_ns),
        ]
    });
    table(
        "Graphs",
        ["process", "graph", "launches", "kernels", "GPU time"],
        lines,
        rows,
    )
}

fn copies(report: &Report, rows: usize) -> String {
    let lines = report.copies.iter().map(|copies| {
        [
            copies.count.to_string(),
            time(copies.total_ns),
            bytes(copies.bytes),
            or_none(copies.bytes_per_second, bandwidth),
            copies.kind.replace('_', " ") + if copies.pageable { ", pageable" } else { "" },
        ]
    });
    table(
        "Copies",
        ["count", "total", "size", "bandwidth", "<kind"],
        lines,
        rows,
    )
}

fn ranges(report: &Report, rows: usize) -> String {
    let lines = report.ranges.iter().map(|range| {
        [
            range.count.to_string(),
            time(range.host_ns),
            or_none(range.gpu_ns, time),
            or_none(range.kernels, |count| count.to_string()),
            range.name.clone(),
        ]
    });
    table(
        "NVTX ranges",
        ["count", "host time", "GPU time", "kernels", "<name"],
        lines,
        rows,
    )
}

fn calls(report: &Report, rows: usize) -> String {
    let lines = report.calls.iter().map(|it| {
        [
            it.count.to_string(),
            time(it.total_ns),
            time(it.longest_ns),
            it.name.clone(),
        ]
    });
    let waits = report.calls.iter().filter(|it| it.role == Role::Wait);
    let title = format!(
        "Blocked in CUDA's functions: {}, of which {} in waits",
        time(sum(report.calls.iter().map(|it| it.total_ns))),
        time(sum(waits.map(|it| it.total_ns)))
    );
    table(
        &title,
        ["count", "total", "longest", "<function"],
        lines,
        rows,
    )
}

fn memory(report: &Report, rows: usize) -> String {
    let lines = report.memory.iter().map(|memory| {
        [
            process(report, memory.process),
            bytes(memory.peak_bytes),
            memory.allocations.to_string(),
            memory
                .device
                .map_or(memory.kind.into(), |it| format!("GPU {it}")),
        ]
    });
    table(
        "Memory from the driver",
        ["process", "peak", "allocations", "<where"],
        lines,
        rows,
    )
}

fn findings(report: &Report, _: usize) -> String {
    let lines = report
        .findings
        .iter()
        .map(|it| format!("  {}\n    {}\n", escaped(&it.evidence), it.advice));
    match report.findings.is_empty() {
        true => String::new(),
        false => format!("\nFindings\n{}", String::from_iter(lines)),
    }
}

fn warnings(report: &Report, _: usize) -> String {
    let lines = report
        .warnings
        .iter()
        .map(|it| format!("Warning: {}\n", paragraph(it)));
    match report.warnings.is_empty() {
        true => "\nNothing was lost.\n".into(),
        false => format!("\n{}", String::from_iter(lines)),
    }
}
