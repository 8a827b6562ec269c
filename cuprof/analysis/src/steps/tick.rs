//! Reduces each piece of GPU work to what the search for a loop needs.

use std::hash::BuildHasher;

use cuprof_format::symbol::Kind;
use cuprof_format::{Direction, Event, Task};
use rustc_hash::FxBuildHasher;

use crate::attribution::Attribution;
use crate::join::Activity;
use crate::kernel_symbols::KernelSymbol;
use crate::totals::coverage::Coverage;

/// Streams share this many places for their latest work.
const STREAM_SLOTS: usize = 31;

#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    pub activity: Activity<'a>,
    pub symbol: Option<&'a KernelSymbol>,
    pub attribution: &'a Attribution,
}

/// What pieces of work have in common when they are the same part of different steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Signature {
    /// This is a hash of the work's kernel and stack.
    Alone(u32),
    /// This has the stream's work before too. It finds a step in which every kernel runs several times.
    AfterPrevious(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    /// When the GPUs finished the earlier work, or when this work started if that was sooner.
    pub boundary: u64,
    /// How much this work adds to the busy time.
    pub busy: u64,
    alone: u32,
    after_previous: u32,
    pub computes: bool,
    pub is_optimizer: bool,
    /// Whether the host sends data, takes data or waits here, outside any `nn.Module`.
    pub meets_host: bool,
    pub is_autotuning: bool,
    /// Whether `--explain` held the program up for this work.
    pub is_measured: bool,
}

impl Tick {
    #[inline]
    pub fn signatures(&self) -> [Signature; 2] {
        [
            Signature::Alone(self.alone),
            Signature::AfterPrevious(self.after_previous),
        ]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ticker {
    /// The time in which any of the process's GPUs was busy. The report's tables have each GPU's own.
    coverage: Coverage,
    previous: [u32; STREAM_SLOTS],
}

impl Ticker {
    /// Returns `None` for work that has no times.
    #[inline]
    pub fn tick(&mut self, event: &Event, work: Work) -> Option<Tick> {
        event.duration?;
        let (gpu, attribution) = (work.activity.gpu, work.attribution);
        let busy_before = self.coverage.total;
        let idle_since = self.coverage.add(event.start, event.end());
        // Sizes are left out, since they change with a batch's or a sequence's length.
        let (task, crosses_bus) = match gpu.task {
            Task::Kernel(kernel) => ((0, kernel.name), false),
            Task::Copy { direction, .. } => {
                let crosses_bus =
                    matches!(direction, Direction::HostToDevice | Direction::DeviceToHost);
                ((1, direction as u32), crosses_bus)
            }
            Task::Graph => ((2, gpu.graph.unwrap_or(0)), false),
            _ => ((3, 0), false),
        };
        let alone = FxBuildHasher.hash_one((task, work.activity.stack, gpu.device)) as u32;
        let previous = std::mem::replace(
            &mut self.previous[gpu.stream as usize % STREAM_SLOTS],
            alone,
        );
        let is_optimizers_kernel = work
            .symbol
            .is_some_and(|symbol| symbol.kind == Kind::Optimizer);
        Some(Tick {
            boundary: idle_since.unwrap_or(event.start),
            busy: self.coverage.total - busy_before,
            alone,
            after_previous: FxBuildHasher.hash_one((previous, alone)) as u32,
            computes: matches!(gpu.task, Task::Kernel(_) | Task::Graph),
            // PyTorch's modules use the optimizers' kernels too, which only a stack can show.
            is_optimizer: attribution.is_in_optimizer
                || is_optimizers_kernel && !attribution.is_in_module,
            meets_host: (crosses_bus || work.activity.wait.is_some()) && !attribution.is_in_module,
            is_measured: work.activity.counts.is_some(),
            is_autotuning: attribution.is_in_autotuner
                || work.symbol.is_some_and(|symbol| symbol.is_autotuners),
        })
    }

    /// Returns when the latest work ended.
    pub fn end(&self) -> u64 {
        self.coverage.span().1
    }

    pub fn busy(&self) -> u64 {
        self.coverage.total
    }
}
