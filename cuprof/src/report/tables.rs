//! The report's tables, as people read them.

use std::collections::BTreeSet;

use cuprof_analysis::bound::{self, Bound};
use cuprof_analysis::model::{Gpu, Kernel, Limit, Measurement, Rank, Report};
use cuprof_analysis::sums::{percent, sum};
use cuprof_analysis::units::{self, bandwidth, time};
use cuprof_analysis::{OTHERS, OTHERS_ID};
use cuprof_format::{MILLISECOND, PROFILER_STEP_PREFIX, Role};

use super::{collective_tables, explanations, line_tables, step_tables};
use crate::subject::Subject;
use crate::table::{Cell, Per, Table};

const MAX_GAPS: usize = 5;
/// How many metrics the table of counters shows. JSON and the exports have them all.
const MAX_METRICS: usize = 200;

/// Returns the tables of the whole report that have rows. If it has steady steps, the lines are those
/// of a step, as its findings are.
pub fn of(report: &Report) -> Vec<Table> {
    if report.explains() {
        // Measuring distorts the host's times and the idle times, which most other tables have.
        let mut tables = Vec::from(explanations::tables(report));
        tables.push(kernels(report, Per::Run));
        tables.retain(|table| !table.rows.is_empty());
        return tables;
    }
    let mut tables = vec![
        gpus(report, "GPU time, from the first work to the last"),
        ranks(report, Per::Run),
        collective_tables::collectives(report, report, Per::Run),
        collective_tables::late_ranks(report),
        gaps(report),
    ];
    if let Some(steady) = &report.steady {
        let lines = line_tables::by_code(steady, Per::Step(report.step_count()));
        tables.splice(
            ..0,
            [step_tables::overview(report, steady)]
                .into_iter()
                .chain(lines),
        );
    } else if !report.lines.is_empty() {
        tables.push(line_tables::idle(report, Per::Run));
        tables.extend(line_tables::by_code(report, Per::Run));
    }
    tables.extend([kernels(report, Per::Run), bounds(report), counters(report)]);
    tables.extend(details(report, Per::Run));
    tables.extend([memory(report), line_tables::memory(report)]);
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// Returns the tables that follow those of the kernels.
pub fn details(report: &Report, per: Per) -> [Table; 5] {
    [
        samples(report),
        graphs(report, per),
        copies(report, per),
        ranges(report, per),
        calls(report, per),
    ]
}

/// Returns a cell with the process's id, and its rank if it has one.
pub fn process(report: &Report, index: usize) -> Cell {
    let process = &report.processes[index];
    let pid = process.pid.map_or("-".into(), |pid| pid.to_string());
    let cell = match process.rank {
        Some(rank) => Cell::number(rank.into(), format!("{pid} (rank {rank})")),
        None => Cell::of(process.pid, Cell::count),
    };
    cell.about(Subject::Process(index))
}

fn reading(value: Option<f64>, unit: &Option<String>) -> Cell {
    Cell::of(value, |value| {
        Cell::number(value, units::reading(value, unit.as_deref()))
    })
}

pub fn gpus(report: &Report, title: &str) -> Table {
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
    Table::new(title, headings, rows)
}

pub fn ranks(report: &Report, per: Per) -> Table {
    if report.ranks.len() < 2 {
        return Table::default();
    }
    // Each rank has its own steps.
    let step_counts = report.step_counts_by_rank();
    let per_rank = |rank: &Rank| match per {
        Per::Step(_) => Per::Step(step_counts.get(&rank.rank).copied().unwrap_or(1)),
        Per::Run => Per::Run,
    };
    let mut ranks: Vec<_> = report.ranks.iter().collect();
    ranks.sort_by_key(|row| {
        (
            Some(row.rank) != report.slowest_rank,
            per_rank(row).share_of(row.collective_ns),
        )
    });
    let rows = ranks.iter().map(|rank| {
        let per = per_rank(rank);
        [
            Cell::count(rank.rank).about(Subject::Rank(rank.rank)),
            per.time(rank.compute_ns),
            per.time(rank.collective_ns),
            per.time(rank.exposed_collective_ns),
            per.time(rank.idle_ns),
        ]
    });
    let subject = per.title("Ranks");
    let title = match report.slowest_rank {
        Some(slowest) => format!("{subject}: the slowest is {slowest}"),
        None if report.stuck_collective.is_some() => {
            format!("{subject}, without the stuck collective")
        }
        None => format!("{subject}: none stands out as the slowest"),
    };
    let headings = ["rank", "compute", "collectives", "exposed", "idle"];
    let mut table = Table::new(title, headings, rows);
    if ranks.iter().all(|rank| rank.collective_ns == 0) {
        table.remove_column("exposed");
    }
    table
}

pub fn gaps(report: &Report) -> Table {
    let rows = report.gaps.iter().take(MAX_GAPS).map(|gap| {
        let call = gap.call.as_ref().zip(gap.call_ns);
        [
            process(report, gap.process),
            Cell::number(gap.start_ns as f64, units::moment(gap.start_ns))
                .about(Subject::At(gap.start_ns)),
            Cell::time(gap.duration_ns).about(Subject::Busy(false)),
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
    let gap = report
        .gaps
        .first()
        .filter(|_| report.filter.keeps_all() && report.steps.is_empty())?;
    let has_gap = |gpu: &&Gpu| (gpu.process, gpu.device) == (gap.process, gap.device);
    let gpu = report.gpus.iter().find(has_gap)?;
    let share = percent(gap.duration_ns, sum([gpu.busy_ns, gpu.idle_ns]));
    let end_ms = (gap.start_ns + gap.duration_ns) / MILLISECOND;
    (share >= 30.0 && gap.duration_ns >= 100 * MILLISECOND).then(|| {
        format!("The first is {share:.0}% of the time. If it is start-up, give `cuprof report` a --range, or --from {end_ms}ms.")
    })
}

pub fn describe_limit(limit: Limit) -> &'static str {
    match limit {
        Limit::Registers => "registers",
        Limit::SharedMemory => "shared",
        Limit::BlockSize => "block",
        Limit::Clusters => "clusters",
    }
}

pub fn kernels(report: &Report, per: Per) -> Table {
    let limit = |limit| Cell::text(describe_limit(limit));
    let rows = report.kernels.iter().map(|kernel| {
        [
            per.count(kernel.count),
            per.time(kernel.total_ns),
            Cell::share(kernel.percent),
            Cell::of(kernel.median_ns, Cell::time),
            Cell::of(kernel.p99_ns, Cell::time),
            Cell::of(kernel.occupancy, |occupancy| Cell::share(occupancy.percent)),
            Cell::of(
                kernel.occupancy.and_then(|occupancy| occupancy.limit),
                limit,
            ),
            Cell::text(describe_kernel(kernel)).about(Subject::Kernel(kernel.name.clone())),
        ]
    });
    let headings = [
        "count", "total", "share", "median", "p99", "occ.", "<limit", "<name",
    ];
    let title = per.title("Kernels") + ", with their theoretical occupancy";
    Table::new(title, headings, rows)
}

/// Returns the kernel's name. The label comes first, if it is more than a short form of that.
pub fn labelled_name(kernel: &Kernel) -> String {
    let before_arguments = |text: &str| text.split('<').next().unwrap_or_default().to_owned();
    if before_arguments(&kernel.name).ends_with(&before_arguments(&kernel.label)) {
        kernel.name.clone()
    } else {
        format!("{}: {}", kernel.label, kernel.name)
    }
}

fn describe_kernel(kernel: &Kernel) -> String {
    match &kernel.variant {
        Some(variant) => format!("{} ({variant})", labelled_name(kernel)),
        None => labelled_name(kernel),
    }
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
                Cell::text(&measurement.name).about(Subject::Kernel(measurement.name.clone())),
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
        let number = Cell::count(number).about(Subject::Kernel(kernel.name.clone()));
        [number].into_iter().chain(cells).collect()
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
    let sampled_files: BTreeSet<_> = report.samples.iter().map(|row| row.recording).collect();
    let rows = report.samples.iter().map(|samples| {
        let file_suffix = match report.recordings.len() {
            1 => String::new(),
            _ => format!(", in {}", report.recordings[samples.recording].file),
        };
        let gpu = (report.recordings[samples.recording].gpus).number(samples.device);
        [
            Cell::count(gpu).about(Subject::Counter(format!("GPU {gpu} {}", samples.name))),
            Cell::count(samples.count).about(Subject::Sampler(
                sampled_files.range(..samples.recording).count(),
            )),
            reading(samples.mean, &samples.unit),
            reading(samples.peak, &samples.unit),
            Cell::text(format!("{}{file_suffix}", samples.name)),
        ]
    });
    let headings = ["GPU", "samples", "mean", "peak", "<metric"];
    Table::new("Sampled counters", headings, rows)
}

fn graphs(report: &Report, per: Per) -> Table {
    let rows = report.graphs.iter().map(|graph| {
        [
            process(report, graph.process),
            per.count(graph.launches).about(Subject::Graph(graph.id)),
            Cell::of(graph.kernels, |kernels| per.count(kernels)),
            per.time(graph.gpu_ns),
            match graph.id {
                OTHERS_ID => Cell::text(OTHERS),
                _ if graph.source.is_known() => {
                    Cell::text(line_tables::describe_line(&graph.source))
                }
                id => Cell::count(id),
            },
        ]
    });
    let headings = ["process", "launches", "kernels", "GPU time", "<graph"];
    let footnote = "Under --graphs whole, no table counts the kernels and copies inside a graph.";
    let has_whole = report.graphs.iter().any(|graph| graph.kernels.is_none());
    Table {
        footnote: has_whole.then(|| footnote.into()),
        ..Table::new(per.title("Graphs"), headings, rows)
    }
}

fn copies(report: &Report, per: Per) -> Table {
    let rows = report.copies.iter().map(|copies| {
        let memory = if copies.pageable { ", pageable" } else { "" };
        [
            per.count(copies.count)
                .about(Subject::Pageable(copies.pageable)),
            per.time(copies.total_ns),
            Cell::bytes(per.share_of(copies.bytes)),
            Cell::of(copies.bytes_per_second, |rate| {
                Cell::number(rate, bandwidth(rate))
            }),
            Cell::text(copies.kind.replace('_', " ") + memory).about(Subject::Copy(copies.kind)),
        ]
    });
    let headings = ["count", "total", "size", "bandwidth", "<kind"];
    Table::new(per.title("Copies"), headings, rows)
}

fn ranges(report: &Report, per: Per) -> Table {
    // The mark of one step would be divided among all steps.
    let is_shown = |name: &str| matches!(per, Per::Run) || !name.starts_with(PROFILER_STEP_PREFIX);
    let ranges = report.ranges.iter().filter(|range| is_shown(&range.name));
    let rows = ranges.map(|range| {
        [
            per.count(range.count),
            per.time(range.host_ns),
            Cell::of(range.gpu_ns, |time| per.time(time)),
            per.any_time(range.worker_gpu_ns.unwrap_or(0)),
            Cell::of(range.kernels, |kernels| per.count(kernels)),
            Cell::text(&range.name).about(Subject::Range(range.name.clone())),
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
    let mut table = Table::new(per.title("NVTX ranges"), headings, rows);
    if (report.ranges.iter()).all(|range| range.worker_gpu_ns.unwrap_or(0) == 0) {
        table.remove_column("by workers");
    }
    table
}

fn calls(report: &Report, per: Per) -> Table {
    let rows = report.calls.iter().map(|calls| {
        [
            per.count(calls.count),
            per.time(calls.total_ns),
            Cell::time(calls.longest_ns),
            Cell::text(&calls.name).about(Subject::Call(calls.name.clone())),
        ]
    });
    let waits = report.calls.iter().filter(|calls| calls.role == Role::Wait);
    let title = format!(
        "{}: {}, of which {} in waits",
        per.title("Blocked in CUDA's functions"),
        time(per.share_of(sum(report.calls.iter().map(|calls| calls.total_ns)))),
        time(per.share_of(sum(waits.map(|calls| calls.total_ns))))
    );
    Table::new(title, ["count", "total", "longest", "<function"], rows)
}

pub fn memory(report: &Report) -> Table {
    let rows = report.memory.iter().map(|memory| {
        let gpus = &report.processes[memory.process].gpus;
        let gpu = memory
            .device
            .map(|device| format!("GPU {}", gpus.number(device)));
        let place = gpu.unwrap_or(memory.kind.into());
        [
            process(report, memory.process),
            Cell::bytes(memory.peak_bytes),
            Cell::count(memory.allocations),
            Cell::text(&place).about(Subject::Counter(format!("{place} memory"))),
        ]
    });
    let headings = ["process", "peak", "allocations", "<where"];
    Table::new("Memory from the driver", headings, rows)
}
