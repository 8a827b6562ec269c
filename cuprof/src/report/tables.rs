//! The report's tables, as people read them.

use std::collections::BTreeSet;

use cuprof_analysis::bound::{self, Bound};
use cuprof_analysis::model::{Gpu, Limit, Measurement, Report};
use cuprof_analysis::sums::{percent, sum};
use cuprof_analysis::units::{self, bandwidth, time};
use cuprof_analysis::{OTHERS, OTHERS_ID};
use cuprof_format::{MILLISECOND, Role};

use crate::table::{Cell, Table};

const MAX_GAPS: usize = 5;
/// How many metrics the table of counters shows. JSON and the exports have them all.
const MAX_METRICS: usize = 200;

/// Returns the report's tables that have rows.
pub fn of(report: &Report) -> Vec<Table> {
    let tables = [
        gpus, ranks, gaps, kernels, bounds, counters, samples, graphs, copies, ranges, calls,
        memory,
    ];
    let tables = tables.into_iter().map(|table| table(report));
    tables.filter(|table| !table.rows.is_empty()).collect()
}

/// Returns a cell with the process's id, and its rank if it has one.
fn process(report: &Report, index: usize) -> Cell {
    let process = &report.processes[index];
    let pid = process.pid.map_or("-".into(), |pid| pid.to_string());
    match process.rank {
        Some(rank) => Cell::number(rank.into(), format!("{pid} (rank {rank})")),
        None => Cell::of(process.pid, Cell::count),
    }
}

fn reading(value: Option<f64>, unit: &Option<String>) -> Cell {
    Cell::of(value, |value| {
        Cell::number(value, units::reading(value, unit.as_deref()))
    })
}

fn gpus(report: &Report) -> Table {
    let uuids: BTreeSet<_> = report
        .gpus
        .iter()
        .filter_map(|gpu| gpu.uuid.as_ref())
        .collect();
    let rows = report.gpus.iter().map(|gpu| {
        let mut name = gpu.name.clone().unwrap_or_default();
        // Each host has a GPU 0, so the start of the UUID tells several GPUs apart.
        if let Some(uuid) = gpu.uuid.as_ref().filter(|_| uuids.len() > 1) {
            name += &format!(" ({})", &uuid[.."GPU-01234567".len()]);
        }
        [
            process(report, gpu.process),
            Cell::time(gpu.busy_ns),
            Cell::time(gpu.idle_ns),
            Cell::share(percent(gpu.busy_ns, sum([gpu.busy_ns, gpu.idle_ns]))),
            Cell::count(gpu.kernels),
            Cell::text(format!("{} {name}", gpu.number)),
        ]
    });
    let headings = ["process", "busy", "idle", "in use", "kernels", "<GPU"];
    Table::new("GPU time, from the first work to the last", headings, rows)
}

fn ranks(report: &Report) -> Table {
    if report.ranks.len() < 2 {
        return Table::default();
    }
    let mut ranks: Vec<_> = report.ranks.iter().collect();
    ranks.sort_by_key(|row| (Some(row.rank) != report.slowest_rank, row.collective_ns));
    let rows = ranks.iter().map(|rank| {
        [
            Cell::count(rank.rank),
            Cell::time(rank.compute_ns),
            Cell::time(rank.collective_ns),
            Cell::time(rank.idle_ns),
        ]
    });
    let title = match report.slowest_rank {
        Some(slowest) => format!("Ranks: the slowest is {slowest}"),
        None => "Ranks: none stands out as the slowest".into(),
    };
    Table::new(title, ["rank", "compute", "collectives", "idle"], rows)
}

fn gaps(report: &Report) -> Table {
    let rows = report.gaps.iter().take(MAX_GAPS).map(|gap| {
        let call = gap.call.as_ref().zip(gap.call_ns);
        [
            process(report, gap.process),
            Cell::number(gap.start_ns as f64, units::moment(gap.start_ns)),
            Cell::time(gap.duration_ns),
            Cell::of(call, |(name, ns)| {
                Cell::text(format!("{name}, {}", time(ns)))
            }),
            Cell::of(gap.range.as_ref(), Cell::text),
        ]
    });
    let headings = ["process", "at", "idle", "<longest call in it", "<range"];
    Table {
        footnote: start_up_hint(report),
        is_excerpt: true,
        ..Table::new("Longest gaps", headings, rows)
    }
}

/// Returns a hint if the longest gap may be start-up, which can dwarf the work and hide every
/// finding.
fn start_up_hint(report: &Report) -> Option<String> {
    let gap = report.gaps.first().filter(|_| report.filter.keeps_all())?;
    let has_gap = |gpu: &&Gpu| (gpu.process, gpu.device) == (gap.process, gap.device);
    let gpu = report.gpus.iter().find(has_gap)?;
    let share = percent(gap.duration_ns, sum([gpu.busy_ns, gpu.idle_ns]));
    let end_ms = (gap.start_ns + gap.duration_ns) / MILLISECOND;
    (share >= 30.0 && gap.duration_ns >= 100 * MILLISECOND).then(|| {
        format!("The first is {share:.0}% of the time. If it is start-up, give `cuprof report` a --range, or --from {end_ms}ms.")
    })
}

fn kernels(report: &Report) -> Table {
    let limit = |limit| {
        Cell::text(match limit {
            Limit::Registers => "registers",
            Limit::SharedMemory => "shared",
            Limit::BlockSize => "block",
        })
    };
    let rows = report.kernels.iter().map(|kernel| {
        [
            Cell::count(kernel.count),
            Cell::time(kernel.total_ns),
            Cell::share(kernel.percent),
            Cell::of(kernel.median_ns, Cell::time),
            Cell::of(kernel.p99_ns, Cell::time),
            Cell::of(kernel.occupancy, |occupancy| Cell::share(occupancy.percent)),
            Cell::of(
                kernel.occupancy.and_then(|occupancy| occupancy.limit),
                limit,
            ),
            Cell::text(&kernel.name),
        ]
    });
    let headings = [
        "count", "total", "share", "median", "p99", "occ.", "<limit", "<name",
    ];
    Table::new("Kernels, with their theoretical occupancy", headings, rows)
}

fn bounds(report: &Report) -> Table {
    let bound = |bound| {
        Cell::text(match bound {
            Bound::Compute => "compute",
            Bound::Memory => "memory",
            Bound::Latency => "latency",
        })
    };
    let size = |size| {
        Cell::number(
            cuprof_analysis::occupancy::count(size) as f64,
            units::size(size),
        )
    };
    let rows = (1u64..)
        .zip(&report.measurements)
        .map(|(number, measurement)| {
            [
                Cell::count(number),
                Cell::count(measurement.count),
                Cell::time(measurement.total_ns),
                Cell::of(measurement.compute_percent, Cell::share),
                Cell::of(measurement.memory_percent, Cell::share),
                Cell::of(measurement.bound, bound),
                size(measurement.grid),
                size(measurement.block),
                Cell::text(&measurement.name),
            ]
        });
    let headings = [
        "#",
        "count",
        "total",
        "compute",
        "memory",
        "<bound by",
        "grid",
        "block",
        "<name",
    ];
    let footnote =
        "Measuring takes time, so the gaps and the host's times are not the program's own.";
    Table {
        footnote: Some(footnote.into()),
        ..Table::new("Measured kernels, at each size", headings, rows)
    }
}

/// Returns the table of the counters that the user asked for.
fn counters(report: &Report) -> Table {
    let mut names = Vec::new();
    let metrics = report
        .measurements
        .iter()
        .flat_map(|kernel| &kernel.metrics);
    for name in metrics.map(|metric| &*metric.name) {
        if names.len() < MAX_METRICS && !names.contains(&name) && !bound::METRICS.contains(&name) {
            names.push(name);
        }
    }
    let row = |(number, kernel): (u64, &Measurement)| {
        let cells = names.iter().map(|&name| {
            let found = kernel.metrics.iter().find(|metric| metric.name == name);
            Cell::of(found, |metric| reading(metric.mean, &metric.unit))
        });
        [Cell::count(number)].into_iter().chain(cells).collect()
    };
    let kernels = report.measurements.iter().filter(|_| !names.is_empty());
    Table {
        title: "Their counters, for one launch".into(),
        headings: ["#"]
            .iter()
            .chain(&names)
            .map(|&name| name.into())
            .collect(),
        rows: (1..).zip(kernels).map(row).collect(),
        footnote: (names.len() == MAX_METRICS).then(|| {
            format!("This has the first {MAX_METRICS} metrics. --json and the exports have all.")
        }),
        is_sideways: true,
        ..Table::default()
    }
}

fn samples(report: &Report) -> Table {
    let rows = report.samples.iter().map(|samples| {
        let file_suffix = match report.recordings.len() {
            1 => String::new(),
            _ => format!(", in {}", report.recordings[samples.recording].file),
        };
        [
            Cell::count(
                report.recordings[samples.recording]
                    .gpus
                    .number(samples.device),
            ),
            Cell::count(samples.count),
            reading(samples.mean, &samples.unit),
            reading(samples.peak, &samples.unit),
            Cell::text(format!("{}{file_suffix}", samples.name)),
        ]
    });
    let headings = ["GPU", "samples", "mean", "peak", "<metric"];
    Table::new("Sampled counters", headings, rows)
}

fn graphs(report: &Report) -> Table {
    let rows = report.graphs.iter().map(|graph| {
        [
            process(report, graph.process),
            match graph.id {
                OTHERS_ID => Cell::text(OTHERS),
                id => Cell::count(id),
            },
            Cell::count(graph.launches),
            Cell::of(graph.kernels, Cell::count),
            Cell::time(graph.gpu_ns),
        ]
    });
    let headings = ["process", "graph", "launches", "kernels", "GPU time"];
    let footnote = "Under --graphs whole, no table counts the kernels and copies inside a graph.";
    let has_whole = report.graphs.iter().any(|graph| graph.kernels.is_none());
    Table {
        footnote: has_whole.then(|| footnote.into()),
        ..Table::new("Graphs", headings, rows)
    }
}

fn copies(report: &Report) -> Table {
    let rows = report.copies.iter().map(|copies| {
        let memory = if copies.pageable { ", pageable" } else { "" };
        [
            Cell::count(copies.count),
            Cell::time(copies.total_ns),
            Cell::bytes(copies.bytes),
            Cell::of(copies.bytes_per_second, |rate| {
                Cell::number(rate, bandwidth(rate))
            }),
            Cell::text(copies.kind.replace('_', " ") + memory),
        ]
    });
    let headings = ["count", "total", "size", "bandwidth", "<kind"];
    Table::new("Copies", headings, rows)
}

fn ranges(report: &Report) -> Table {
    let rows = report.ranges.iter().map(|range| {
        [
            Cell::count(range.count),
            Cell::time(range.host_ns),
            Cell::of(range.gpu_ns, Cell::time),
            Cell::of(range.worker_gpu_ns.filter(|&time| time > 0), Cell::time),
            Cell::of(range.kernels, Cell::count),
            Cell::text(&range.name),
        ]
    });
    let headings = [
        "count",
        "host time",
        "GPU time",
        "by workers",
        "kernels",
        "<name",
    ];
    let mut table = Table::new("NVTX ranges", headings, rows);
    if (report.ranges.iter()).all(|range| range.worker_gpu_ns.unwrap_or(0) == 0) {
        table.remove_column("by workers");
    }
    table
}

fn calls(report: &Report) -> Table {
    let rows = report.calls.iter().map(|calls| {
        [
            Cell::count(calls.count),
            Cell::time(calls.total_ns),
            Cell::time(calls.longest_ns),
            Cell::text(&calls.name),
        ]
    });
    let waits = report.calls.iter().filter(|calls| calls.role == Role::Wait);
    let title = format!(
        "Blocked in CUDA's functions: {}, of which {} in waits",
        time(sum(report.calls.iter().map(|calls| calls.total_ns))),
        time(sum(waits.map(|calls| calls.total_ns)))
    );
    Table::new(title, ["count", "total", "longest", "<function"], rows)
}

fn memory(report: &Report) -> Table {
    let rows = report.memory.iter().map(|memory| {
        let gpus = &report.processes[memory.process].gpus;
        let gpu = memory
            .device
            .map(|device| format!("GPU {}", gpus.number(device)));
        [
            process(report, memory.process),
            Cell::bytes(memory.peak_bytes),
            Cell::count(memory.allocations),
            Cell::text(gpu.unwrap_or(memory.kind.into())),
        ]
    });
    let headings = ["process", "peak", "allocations", "<where"];
    Table::new("Memory from the driver", headings, rows)
}
