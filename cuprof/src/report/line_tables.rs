//! The report's tables about the user's own code.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuprof_analysis::model::{IdleCause, MemoryUse, Report, Source};
use cuprof_analysis::sums::{add, percent, sum};
use cuprof_analysis::units::{bytes, time};

use crate::subject::Subject;
use crate::table::{Cell, Per, Table};

/// Returns a line's place, and then its text, or its function if the text is not at hand.
pub fn describe_line(source: &Source) -> String {
    let function = source.frame().filter(|frame| frame.line.is_some());
    match (source.text(), function) {
        (Some(text), _) => format!("{source}  {text}"),
        (None, Some(frame)) => format!("{source} in {}", frame.function),
        (None, None) => source.to_string(),
    }
}

/// Returns the tables that divide the GPU's time among lines, modules, operations and kinds of work.
pub fn by_code(report: &Report, per: Per) -> [Table; 4] {
    [
        lines(report, per),
        modules(report, per),
        operations(report, per),
        kinds(report, per),
    ]
}

/// The idle time that has one cause, and the line with most of it.
#[derive(Debug)]
pub struct CauseTotal<'a> {
    pub cause: IdleCause,
    pub total: u64,
    source: &'a Source,
}

impl CauseTotal<'_> {
    pub fn describe(&self) -> String {
        // Queued work waits a little at every line.
        if self.source.is_known() && self.cause != IdleCause::Queued {
            format!("{}, most at {}", self.cause.description(), self.source)
        } else {
            self.cause.description().into()
        }
    }
}

/// Returns each cause of idle time, from the largest.
pub fn idle_by_cause(report: &Report) -> Vec<CauseTotal<'_>> {
    let mut causes = BTreeMap::new();
    // The report has its largest rows first.
    for row in &report.idle {
        let (cause, source) = (row.cause, &row.source);
        let first = CauseTotal {
            cause,
            total: 0,
            source,
        };
        add(&mut causes.entry(cause).or_insert(first).total, row.idle_ns);
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_key(|cause| Reverse(cause.total));
    causes
}

pub fn idle(report: &Report, per: Per) -> Table {
    let causes = idle_by_cause(report);
    let all = sum(causes.iter().map(|cause| cause.total));
    let rows = causes.iter().map(|cause| {
        [
            per.time(cause.total),
            Cell::share(percent(cause.total, all)),
            Cell::text(cause.describe()).about(Subject::causes(&[cause.cause])),
        ]
    });
    Table {
        has_sentences: true,
        ..Table::new(per.title("Idle time"), ["idle", "share", "<cause"], rows)
    }
}

pub fn lines(report: &Report, per: Per) -> Table {
    let lines: Vec<_> = report
        .lines
        .iter()
        .filter(|line| line.gpu_ns > 0 || line.idle_ns > 0)
        .collect();
    let sources: Vec<_> = lines.iter().map(|line| &line.source).collect();
    let rows = lines
        .iter()
        .zip(describe_apart(&sources))
        .map(|(line, description)| {
            [
                per.any_time(line.gpu_ns),
                Cell::share(line.percent),
                per.any_time(line.backward_gpu_ns),
                per.any_time(line.idle_ns),
                per.count(line.kernels),
                Cell::text(description).about(Subject::line(&line.source)),
            ]
        });
    let headings = ["GPU time", "share", "backward", "idle", "kernels", "<line"];
    let mut table = Table::new(per.title("Lines"), headings, rows);
    if lines.iter().all(|line| line.backward_gpu_ns == 0) {
        table.remove_column("backward");
    }
    let call = report
        .lines
        .iter()
        .max_by_key(|line| line.backward_call_gpu_ns);
    table.footnote = call
        .filter(|line| line.backward_call_gpu_ns > 0)
        .map(|line| {
            let total = time(per.share_of(line.backward_call_gpu_ns));
            format!(
                "The backward pass of {} takes {total}. Each part is charged to its forward line.",
                line.source
            )
        });
    table
}

/// Describes each line. Where two files have the same name, each gets its folder too.
fn describe_apart(sources: &[&Source]) -> Vec<String> {
    let path_of = |source: &Source| source.frame()?.file.clone();
    let name_of = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let mut paths_by_name = BTreeMap::<String, Vec<_>>::new();
    for path in sources.iter().filter_map(|source| path_of(source)) {
        let paths = paths_by_name.entry(name_of(&path)).or_default();
        if paths.len() < 2 && !paths.contains(&path) {
            paths.push(path);
        }
    }
    let describe = |source: &&Source| {
        let is_ambiguous =
            path_of(source).is_some_and(|path| paths_by_name[&name_of(&path)].len() > 1);
        let description = describe_line(source);
        if is_ambiguous {
            description.replacen(&source.to_string(), &format!("{source:#}"), 1)
        } else {
            description
        }
    };
    sources.iter().map(describe).collect()
}

fn modules(report: &Report, per: Per) -> Table {
    // One row would say nothing.
    let modules = report.modules.iter().filter(|_| report.modules.len() > 1);
    let rows = modules.map(|module| {
        [
            per.time(module.gpu_ns),
            Cell::share(module.percent),
            per.any_time(module.backward_gpu_ns),
            per.count(module.kernels),
            Cell::text(&module.name).about(Subject::Module(module.name.clone())),
        ]
    });
    let headings = [
        "GPU time",
        "share",
        "backward",
        "kernels",
        "<class or function",
    ];
    let mut table = Table::new(per.title("Modules and functions"), headings, rows);
    if report
        .modules
        .iter()
        .all(|module| module.backward_gpu_ns == 0)
    {
        table.remove_column("backward");
    }
    table
}

fn operations(report: &Report, per: Per) -> Table {
    let rows = report.operations.iter().map(|operation| {
        [
            per.time(operation.gpu_ns),
            Cell::share(operation.percent),
            per.count(operation.kernels)
                .about(Subject::Kernel(operation.kernel.clone())),
            Cell::text(format!("{}: {}", operation.name, operation.kernel))
                .about(Subject::Operation(operation.name.clone())),
        ]
    });
    let headings = ["GPU time", "share", "kernels", "<operation and kernel"];
    Table::new(per.title("Compiled operations"), headings, rows)
}

fn kinds(report: &Report, per: Per) -> Table {
    let rows = report.kinds.iter().map(|kind| {
        [
            per.time(kind.gpu_ns),
            Cell::share(kind.percent),
            per.count(kind.count),
            Cell::text(kind.kind.title()).about(Subject::Kind(kind.kind.title())),
        ]
    });
    Table::new(
        per.title("Kinds of work"),
        ["GPU time", "share", "count", "<kind"],
        rows,
    )
}

/// Returns the lines that held memory at the largest peak of any GPU.
pub fn memory(report: &Report) -> Table {
    let on_gpus = report
        .memory
        .iter()
        .filter(|memory| memory.device.is_some() && !memory.lines.is_empty());
    let Some(memory) = on_gpus.max_by_key(|memory| memory.peak_bytes) else {
        return Table::default();
    };
    let lines = memory
        .lines
        .iter()
        .filter(|line| line.kind != MemoryUse::Cache || memory.peak_tensor_bytes.is_none());
    let gpu = (report.processes[memory.process].gpus).number(memory.device.unwrap_or(0));
    let rows = lines.map(|line| {
        let kind = match line.kind {
            MemoryUse::Tensors => "tensors",
            MemoryUse::Cache => "a framework's cache",
            MemoryUse::Allocations => "allocations",
        };
        [
            Cell::bytes(line.bytes).about(Subject::Process(memory.process)),
            Cell::text(kind).about(Subject::Counter(format!("GPU {gpu} memory"))),
            Cell::text(describe_line(&line.source)),
        ]
    });
    let title = match memory.peak_tensor_bytes {
        Some(tensors) => format!(
            "Memory at the peak: {} of tensors, in {} that the allocator and its cache took from the driver",
            bytes(tensors),
            bytes(memory.peak_bytes)
        ),
        None => format!("Memory at the peak of {}", bytes(memory.peak_bytes)),
    };
    Table::new(title, ["size", "<what", "<allocated at"], rows)
}
