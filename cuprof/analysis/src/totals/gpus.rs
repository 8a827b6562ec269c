//! One process's use of one GPU.

use std::cmp::Reverse;

use cuprof_format::symbol::Kind;
use cuprof_format::{Event, Process};
use rustc_hash::FxHashMap;

use super::coverage::Coverage;
use crate::kernel_symbols::KernelSymbol;
use crate::model;
use crate::name::Name;
use crate::sums::add;

/// How many of a GPU's kernels are compared with those of other ranks.
const COMPARED_KERNELS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Gpu {
    pub idle: u64,
    busy: Coverage,
    compute: Coverage,
    collective: Coverage,
    /// The time in which the GPU computed or ran a collective.
    compute_or_collective: Coverage,
    nccl: Coverage,
    kernels: u64,
    collectives: u64,
    /// The time of each kernel that is no collective, by its symbol.
    kernel_times: FxHashMap<Name, u64>,
}

impl Gpu {
    /// Adds a copy or a memset.
    pub fn add_transfer(&mut self, event: &Event) {
        cover(&mut self.busy, event);
    }

    pub fn add_whole_graph(&mut self, event: &Event) {
        cover(&mut self.busy, event);
        cover(&mut self.compute, event);
        cover(&mut self.compute_or_collective, event);
    }

    pub fn add_kernel(&mut self, event: &Event, kernel: &KernelSymbol) {
        cover(&mut self.busy, event);
        cover(&mut self.compute_or_collective, event);
        self.kernels += 1;
        if kernel.is_nccl {
            cover(&mut self.nccl, event);
        }
        if kernel.kind == Kind::Collective {
            self.collectives += 1;
            return cover(&mut self.collective, event);
        }
        cover(&mut self.compute, event);
        let duration = event.duration.unwrap_or(0);
        if let Some(time) = self.kernel_times.get_mut(&kernel.symbol) {
            add(time, duration);
        } else {
            self.kernel_times.insert(kernel.symbol.clone(), duration);
        }
    }

    /// Returns the row as that of process 0, unless the GPU had no selected activity.
    pub fn finish(self, process: &Process, device: u8) -> Option<model::Gpu> {
        let mut longest_kernels: Vec<_> = self.kernel_times.into_iter().collect();
        longest_kernels.sort_unstable_by_key(|&(_, time)| Reverse(time));
        longest_kernels.truncate(COMPARED_KERNELS);
        longest_kernels.shrink_to_fit();
        (self.kernels > 0 || self.busy.total > 0).then(|| model::Gpu {
            process: 0,
            device,
            name: process.devices.get(&device).map(|gpu| gpu.name.clone()),
            kernels: self.kernels,
            busy_ns: self.busy.total,
            idle_ns: self.idle,
            compute_ns: self.compute.total,
            nccl_ns: self.nccl.total,
            span: self.busy.span(),
            collective_ns: self.collective.total,
            exposed_collective_ns: (self.compute_or_collective.total)
                .saturating_sub(self.compute.total),
            collectives: self.collectives,
            longest_kernels,
            // These two need all processes.
            number: device.into(),
            uuid: None,
        })
    }
}

fn cover(coverage: &mut Coverage, event: &Event) {
    if event.duration.is_some() {
        coverage.add(event.start, event.end());
    }
}
