//! The report. Its fields are those of `--json`, which scripts rely on: add, but never rename.
//!
//! `None` means unknown. A `process` or a `recording` is an index into the list of that name.

mod collectives;
mod explanations;
mod hangs;
mod lines;
mod source;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cuprof_format::symbol::Kind;
use cuprof_format::{
    ApiDetail, Explained, GraphDetail, Label, Role, SourceFiles, StackDetail, UntracedWork,
};
use serde::Serialize;

use crate::KernelNames;
use crate::bound::Bound;
use crate::collectives::Log;
use crate::gpu_names::GpuNames;
use crate::name::Name;
use crate::steps::Step;
use crate::sums::{add, sum};
pub use crate::totals::idle::IdleCause;
use crate::totals::kernels::KernelKey;
pub use crate::totals::stack_times::{StackTime, TimeUse};
pub use collectives::{Collective, LateRank};
pub use explanations::{Explanation, HotLine, Obstacle, Unexplained};
pub use hangs::{GpuFault, Hang, LaunchedWork, MissingRank, Progress, RankState, StuckCollective};
pub use lines::{Idle, KindTotal, Line, MemoryLine, MemoryUse, Module, Operation, Steps, Waits};
pub use source::Source;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// Whether the recordings hold all that they were meant to. The warnings say why not.
    pub complete: bool,
    pub warnings: Vec<String>,
    /// How many of the first warnings are about hangs and faults.
    #[serde(skip)]
    pub hang_warning_count: usize,
    pub loss: Loss,
    /// The kinds of work that ran, or may have run, and that no table shows.
    pub untraced_work: BTreeSet<UntracedWork>,
    /// Whether the counts and the totals are scaled up from the windows of `duty`.
    pub estimated: bool,
    pub duty: Option<Duty>,
    pub filter: crate::Filter,
    pub recordings: Vec<Recording>,
    pub processes: Vec<Process>,
    pub gpus: Vec<Gpu>,
    pub steps: Vec<Steps>,
    pub gaps: Vec<Gap>,
    pub idle: Vec<Idle>,
    pub waits: Waits,
    pub lines: Vec<Line>,
    pub modules: Vec<Module>,
    pub operations: Vec<Operation>,
    pub kinds: Vec<KindTotal>,
    pub kernels: Vec<Kernel>,
    pub measurements: Vec<Measurement>,
    /// What `--explain` found, from the kernel with the most time.
    pub explanations: Vec<Explanation>,
    pub unexplained: Vec<Unexplained>,
    pub samples: Vec<Samples>,
    pub graphs: Vec<Graph>,
    pub copies: Vec<Copies>,
    pub ranges: Vec<Range>,
    pub calls: Vec<Calls>,
    pub memory: Vec<Memory>,
    pub ranks: Vec<Rank>,
    /// How many ranks the job has, by its launcher.
    pub world_size: Option<u32>,
    /// How many of those are in none of the files.
    pub absent_rank_count: Option<u32>,
    /// The rank that the others wait for, if one stands out.
    pub slowest_rank: Option<u32>,
    pub collectives: Vec<Collective>,
    pub late_ranks: Vec<LateRank>,
    pub hangs: Vec<Hang>,
    pub gpu_faults: Vec<GpuFault>,
    pub stuck_collective: Option<StuckCollective>,
    /// These have not lasted long, and are reported only beside a hang in a collective.
    #[serde(skip)]
    pub short_hangs: Vec<Hang>,
    /// These are about `steady`, if there is that.
    pub findings: Vec<Finding>,
    /// The report of the steps in `steps` alone. Its totals are over all those steps.
    #[serde(serialize_with = "lines::steady_tables")]
    pub steady: Option<Box<Report>>,
    #[serde(skip)]
    pub kernel_names: KernelNames,
}

impl Report {
    /// Returns whether any of the recordings was made with `--explain`.
    pub fn explains(&self) -> bool {
        (self.recordings.iter()).any(|recording| recording.explained.is_some())
    }

    /// Returns the warnings about hangs and faults, and the other warnings.
    pub fn split_warnings(&self) -> (&[String], &[String]) {
        self.warnings.split_at(self.hang_warning_count)
    }

    /// Returns how many steps all processes have together.
    pub fn step_count(&self) -> u64 {
        sum(self.steps.iter().map(|steps| steps.count))
    }

    /// Returns how many steps each rank has.
    pub fn step_counts_by_rank(&self) -> HashMap<u32, u64> {
        let mut counts = HashMap::new();
        for steps in &self.steps {
            if let Some(rank) = self.processes[steps.process].rank {
                add(counts.entry(rank).or_default(), steps.count);
            }
        }
        counts
    }

    /// Returns the mean time of all processes' steps.
    pub fn step_ns(&self) -> u64 {
        let times = self
            .steps
            .iter()
            .flat_map(|steps| [steps.busy_ns, steps.idle_ns]);
        sum(times) / self.step_count().max(1)
    }

    /// Gives each row's line its text, where the file can be read and has not changed.
    pub(crate) fn read_source_text(&mut self, files: &mut SourceFiles) {
        let memory = self.memory.iter_mut().flat_map(|memory| &mut memory.lines);
        let mut sources: Vec<&mut Source> = memory.map(|row| &mut row.source).collect();
        sources.extend(self.lines.iter_mut().map(|row| &mut row.source));
        sources.extend(self.idle.iter_mut().map(|row| &mut row.source));
        sources.extend(self.graphs.iter_mut().map(|row| &mut row.source));
        sources.extend(self.findings.iter_mut().map(|row| &mut row.source));
        for row in &mut self.explanations {
            sources.push(&mut row.launched_at);
            sources.extend(row.hot_lines.iter_mut().map(|line| &mut line.source));
        }
        for row in &mut self.hangs {
            sources.extend(row.progress.work_mut().map(|work| &mut work.launched_at));
        }
        for row in &mut self.gpu_faults {
            sources.push(&mut row.called_at);
            sources.extend(row.progress.work_mut().map(|work| &mut work.launched_at));
        }
        let missing_ranks = self
            .stuck_collective
            .iter_mut()
            .flat_map(|row| &mut row.missing_ranks);
        sources.extend(missing_ranks.map(|row| &mut row.stopped_at));
        // In this order, each file is read once.
        sources.sort();
        sources
            .into_iter()
            .for_each(|source| source.read_text(files));
    }

    /// Appends the rows of later processes or recordings, before the totals have been filled in.
    pub(crate) fn append(&mut self, mut later: Self) {
        let of_gpus = later.gpus.iter_mut().map(|row| &mut row.process);
        let of_gaps = later.gaps.iter_mut().map(|row| &mut row.process);
        let of_memory = later.memory.iter_mut().map(|row| &mut row.process);
        let of_steps = later.steps.iter_mut().map(|row| &mut row.process);
        let hangs = later.hangs.iter_mut().chain(&mut later.short_hangs);
        let of_hangs = hangs.map(|row| &mut row.process);
        let of_faults = later.gpu_faults.iter_mut().map(|row| &mut row.process);
        let of_tables = of_gpus.chain(of_gaps).chain(of_memory).chain(of_steps);
        for process in of_tables.chain(of_hangs).chain(of_faults) {
            *process += self.processes.len();
        }
        let of_processes = later.processes.iter_mut().map(|row| &mut row.recording);
        let of_samples = later.samples.iter_mut().map(|row| &mut row.recording);
        for recording in of_processes.chain(of_samples) {
            *recording += self.recordings.len();
        }

        self.complete &= later.complete;
        self.warnings.extend(later.warnings);
        self.loss
            .add(later.loss.dropped_records, later.loss.damaged_bytes);
        self.untraced_work.extend(later.untraced_work);
        self.recordings.extend(later.recordings);
        self.processes.extend(later.processes);
        crate::collectives::limit(&mut self.processes);
        self.gpus.extend(later.gpus);
        self.steps.extend(later.steps);
        self.gaps.extend(later.gaps);
        self.gaps.sort_by_key(|gap| Reverse(gap.duration_ns));
        self.samples.extend(later.samples);
        self.memory.extend(later.memory);
        self.hangs.extend(later.hangs);
        self.short_hangs.extend(later.short_hangs);
        self.gpu_faults.extend(later.gpu_faults);
        self.kernel_names.merge(later.kernel_names);
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Loss {
    pub dropped_records: Option<u64>,
    /// The records that are counted, but are in no time or statistic.
    pub untimed_records: u64,
    pub damaged_bytes: u64,
}

impl Loss {
    pub(crate) fn add(&mut self, dropped_records: Option<u64>, damaged_bytes: u64) {
        let counts = self.dropped_records.zip(dropped_records);
        self.dropped_records = counts.map(|(before, more)| before.saturating_add(more));
        self.damaged_bytes = self.damaged_bytes.saturating_add(damaged_bytes);
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Duty {
    /// The percentage that `--duty` gave.
    pub percent: f64,
    /// What the windows' counts and totals were multiplied by, where they are summed over processes.
    pub scale: f64,
    /// How far the estimated count of kernels can be off, if there is an estimate.
    pub error_percent: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recording {
    pub file: String,
    pub bytes: u64,
    /// Whether the file is a trace of `torch.profiler`.
    pub imported: bool,
    pub command: Option<String>,
    pub host: Option<String>,
    pub start_unix_ns: Option<u64>,
    pub api: Option<ApiDetail>,
    pub graphs: Option<GraphDetail>,
    pub stacks: Option<StackDetail>,
    pub explained: Option<Explained>,
    pub duration_ns: Option<u64>,
    pub exit_status: Option<i32>,
    pub signal: Option<i32>,
    /// How long after the earliest recording this one starts, once the ranks' clocks are lined up.
    #[serde(skip)]
    pub timeline_offset: u64,
    /// The GPUs that the recording's samples are from.
    #[serde(skip)]
    pub gpus: GpuNames,
}

#[derive(Clone, Debug, Serialize)]
pub struct Process {
    pub recording: usize,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub command: String,
    pub cupti: Option<String>,
    pub cupti_path: Option<String>,
    pub windows: usize,
    /// The total length of the windows.
    pub traced_ns: Option<u64>,
    /// The process's number in its recording.
    #[serde(skip)]
    pub number: u32,
    #[serde(skip)]
    pub gpus: GpuNames,
    #[serde(skip)]
    pub thread_names: ThreadNames,
    /// All the steps of the process's loop, by their numbers.
    #[serde(skip)]
    pub steps: Arc<[Step]>,
    /// This is empty unless the report was asked to keep it.
    #[serde(skip)]
    pub stack_times: Vec<StackTime>,
    #[serde(skip)]
    pub(crate) collectives: Log,
    /// When the process's last window ended, if it has.
    #[serde(skip)]
    pub(crate) end: Option<u64>,
    /// The line at which the host was last seen.
    #[serde(skip)]
    pub(crate) last_line: Source,
}

/// The last name that each of a process's threads was given. A timeline needs it from the start.
#[derive(Clone, Debug, Default)]
pub struct ThreadNames {
    pub names: HashMap<u32, Arc<str>>,
    /// Whether more than [`Self::LIMIT`] threads were named.
    pub is_full: bool,
}

impl ThreadNames {
    pub const LIMIT: usize = 100_000;

    pub(crate) fn insert(&mut self, label: &Label) {
        if self.names.len() < Self::LIMIT || self.names.contains_key(&label.thread) {
            self.names.insert(label.thread, label.text.clone());
        } else {
            self.is_full = true;
        }
    }
}

/// One process's use of one GPU, from its first work there to its last.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Gpu {
    pub process: usize,
    /// CUDA's number for the GPU in this process.
    pub device: u8,
    /// A number that is the GPU's in all processes of its host.
    #[serde(rename = "gpu")]
    pub number: u32,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub kernels: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
    /// The time in which a whole graph ran, or a kernel other than a collective.
    pub compute_ns: u64,
    /// The time in which a collective of any library ran.
    pub collective_ns: u64,
    /// The part of `collective_ns` in which nothing computed.
    pub exposed_collective_ns: u64,
    pub nccl_ns: u64,
    /// The start of the first work, and the end of the last.
    #[serde(skip)]
    pub span: (u64, u64),
    /// How many collectives were traced.
    #[serde(skip)]
    pub collectives: u64,
    /// The traced time of the kernels that computed longest, by their symbols.
    #[serde(skip)]
    pub longest_kernels: Vec<(Name, u64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub process: usize,
    pub device: u8,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The call that took most of the gap.
    pub call: Option<String>,
    /// How much of the gap that call took.
    pub call_ns: Option<u64>,
    /// The innermost NVTX range at the middle of the gap.
    pub range: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Kernel {
    /// The name without return type, parameters and namespaces, unless another kernel would have
    /// the same name.
    pub name: String,
    /// What a reader would call the kernel. Other kernels can have the same label.
    pub label: String,
    pub kind: Kind,
    /// What tells the row from those of the other variants of a Triton kernel, if there are any.
    pub variant: Option<String>,
    /// The operation of XLA or Inductor that has most of the kernel's time.
    pub operation: Option<String>,
    pub declaration: String,
    pub symbol: String,
    pub count: u64,
    pub untimed: u64,
    pub total_ns: u64,
    /// The kernel's share of all kernels' time.
    pub percent: f64,
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    /// The grid of the kernel's longest launch. The fields below are of that launch too.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers: u32,
    pub shared_bytes: u32,
    pub occupancy: Option<Occupancy>,
    #[serde(skip)]
    pub(crate) key: KernelKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    /// The kernel's resident warps, as a share of those that an SM can hold.
    pub percent: f64,
    pub blocks_per_sm: u32,
    /// The resource that limits the occupancy, or `None` at 100%.
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Registers,
    SharedMemory,
    /// The blocks are so small that an SM runs out of places for them, or their size leaves a
    /// remainder.
    BlockSize,
    /// A cluster's blocks have to fit on one group of SMs, which leaves some room unused.
    Clusters,
}

/// One kernel at one size, under `--metrics`.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub name: String,
    pub symbol: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The number of launches in the report's selection, measured or not.
    pub count: u64,
    pub total_ns: u64,
    /// How many launches the fields below are the mean of. Those launches may be outside the
    /// selection.
    pub measured: u64,
    pub compute_percent: Option<f64>,
    pub memory_percent: Option<f64>,
    pub bound: Option<Bound>,
    pub metrics: Vec<Reading>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    pub name: String,
    pub unit: Option<String>,
    pub mean: Option<f64>,
}

/// One metric of one GPU, under `--sample`.
#[derive(Clone, Debug, Serialize)]
pub struct Samples {
    pub recording: usize,
    pub device: u8,
    pub name: String,
    pub unit: Option<String>,
    /// The number of samples that have a value.
    pub count: u64,
    pub mean: Option<f64>,
    pub peak: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Graph {
    pub process: usize,
    /// The graph's id, or 0 for all the graphs of the process that have no row of their own.
    pub id: u32,
    /// The line that captured the graph.
    #[serde(flatten)]
    pub source: Source,
    pub launches: u64,
    /// The number of kernels, which is unknown under `--graphs whole`.
    pub kernels: Option<u64>,
    pub gpu_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Copies {
    /// The kind of copy, such as `host_to_device` or `memset`.
    pub kind: &'static str,
    pub pageable: bool,
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub bytes_per_second: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Range {
    pub name: String,
    pub count: u64,
    pub host_ns: u64,
    /// The number of kernels launched in the range. This and `gpu_ns` are unknown if no calls were
    /// recorded.
    pub kernels: Option<u64>,
    pub gpu_ns: Option<u64>,
    /// The part of `gpu_ns` that worker threads launched.
    pub worker_gpu_ns: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Calls {
    pub name: String,
    pub role: Role,
    pub count: u64,
    pub total_ns: u64,
    pub longest_ns: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Memory {
    pub process: usize,
    /// The kind of memory: `device`, `pinned` or `managed`.
    pub kind: &'static str,
    pub device: Option<u8>,
    pub allocations: u64,
    pub peak_bytes: u64,
    /// The peak of PyTorch's tensors, which are within its allocator's memory.
    pub peak_tensor_bytes: Option<u64>,
    pub lines: Vec<MemoryLine>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Rank {
    pub rank: u32,
    pub compute_ns: u64,
    pub collective_ns: u64,
    pub exposed_collective_ns: u64,
    pub nccl_ns: u64,
    pub idle_ns: u64,
    /// What to add to the rank's wall clock to get the lowest rank's, by their collectives.
    pub clock_offset_ns: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The kind of finding, such as `launch_bound`. The book lists them.
    pub kind: &'static str,
    #[serde(flatten)]
    pub source: Source,
    /// The most that a fix could take off each step.
    pub most_saved_ns: Option<u64>,
    pub evidence: String,
    pub advice: &'static str,
}
