//! The report's rows about steps, and about the user's code.

use cuprof_format::symbol::Kind;
use serde::{Serialize, Serializer};

use super::{Report, Source};
use crate::sums::add;
use crate::totals::idle::IdleCause;

/// The steady steps of one process, or those that `--steps` has chosen.
#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    pub process: usize,
    pub count: u64,
    pub mean_ns: u64,
    pub median_ns: u64,
    /// The time of all these steps in which any of the process's GPUs was busy, and the rest.
    pub busy_ns: u64,
    pub idle_ns: u64,
    /// How far the mean of another run could be off by chance.
    pub noise_ns: u64,
    /// That figure if the steps were independent, so that their speed did not drift.
    #[serde(skip)]
    pub scatter_ns: u64,
    /// The numbers of the first of these steps, and of the last.
    pub first: u64,
    pub last: u64,
    pub start_ns: u64,
    /// The time of the steps between those two that are not steady.
    pub left_out_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub source: Source,
    /// Whether the line is the user's own, and not a library's.
    pub own: bool,
    /// The work that is charged to the line, its backward pass included.
    pub kernels: u64,
    pub gpu_ns: u64,
    pub percent: f64,
    pub backward_kernels: u64,
    pub backward_gpu_ns: u64,
    pub copy_ns: u64,
    /// The GPU time of all work that has the line anywhere on its stack.
    pub inclusive_gpu_ns: u64,
    /// The GPU time of the backward passes that the line has called.
    pub backward_call_gpu_ns: u64,
    pub idle_ns: u64,
    pub waits: u64,
    pub wait_ns: u64,
}

impl Line {
    pub(crate) fn totals_mut(&mut self) -> [&mut u64; 10] {
        [
            &mut self.kernels,
            &mut self.gpu_ns,
            &mut self.backward_kernels,
            &mut self.backward_gpu_ns,
            &mut self.copy_ns,
            &mut self.inclusive_gpu_ns,
            &mut self.backward_call_gpu_ns,
            &mut self.idle_ns,
            &mut self.waits,
            &mut self.wait_ns,
        ]
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.own |= other.own;
        for (total, more) in self
            .totals_mut()
            .into_iter()
            .zip(other.clone().totals_mut())
        {
            add(total, *more);
        }
    }
}

/// A class of `nn.Module`, or a function outside all modules.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Module {
    pub name: String,
    pub kernels: u64,
    pub gpu_ns: u64,
    pub percent: f64,
    pub backward_gpu_ns: u64,
}

impl Module {
    pub(crate) fn add(&mut self, kernels: u64, gpu_ns: u64, backward_gpu_ns: u64) {
        add(&mut self.kernels, kernels);
        add(&mut self.gpu_ns, gpu_ns);
        add(&mut self.backward_gpu_ns, backward_gpu_ns);
    }
}

/// One kernel of an operation of XLA or Inductor.
#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    pub name: String,
    pub kernel: String,
    pub kernels: u64,
    pub gpu_ns: u64,
    pub percent: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct KindTotal {
    pub kind: Kind,
    pub count: u64,
    pub gpu_ns: u64,
    pub percent: f64,
}

/// The idle time that has one cause at one line.
#[derive(Clone, Debug, Serialize)]
pub struct Idle {
    pub cause: IdleCause,
    #[serde(flatten)]
    pub source: Source,
    pub count: u64,
    pub idle_ns: u64,
}

/// The times that the host waited for a GPU and then launched more work.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Waits {
    pub count: u64,
    pub wait_ns: u64,
}

/// The memory that one line held at the peak.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryLine {
    pub kind: MemoryUse,
    #[serde(flatten)]
    pub source: Source,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryUse {
    Tensors,
    /// A framework's allocator holds the memory, and may or may not have handed it out.
    Cache,
    /// The line took the memory from the driver for itself.
    Allocations,
}

/// Writes the tables of the steady state. Its other fields only repeat the whole report's.
pub(super) fn steady_tables<S: Serializer>(
    steady: &Option<Box<Report>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Tables<'a> {
        gpus: &'a [super::Gpu],
        idle: &'a [Idle],
        waits: Waits,
        lines: &'a [Line],
        modules: &'a [Module],
        operations: &'a [Operation],
        kinds: &'a [KindTotal],
        kernels: &'a [super::Kernel],
        graphs: &'a [super::Graph],
        copies: &'a [super::Copies],
        ranges: &'a [super::Range],
        calls: &'a [super::Calls],
        collectives: &'a [super::Collective],
    }
    let tables = steady.as_ref().map(|report| Tables {
        gpus: &report.gpus,
        idle: &report.idle,
        waits: report.waits,
        lines: &report.lines,
        modules: &report.modules,
        operations: &report.operations,
        kinds: &report.kinds,
        kernels: &report.kernels,
        graphs: &report.graphs,
        copies: &report.copies,
        ranges: &report.ranges,
        calls: &report.calls,
        collectives: &report.collectives,
    });
    tables.serialize(serializer)
}
