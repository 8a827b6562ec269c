//! One pass over a process's events, which ties each piece of work to its call and its ranges.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::gaps::{self, Coverage};
use super::graphs::GraphKey;
use super::launches::Launches;
use super::model::{self, Report};
use super::totals::Totals;
use crate::format::{Call, Counts, Detail, Event, Place, Process, Task, Work};
use crate::scan::Memory;
use crate::scan::ranges::{OpenRanges, Range};
use crate::scan::rows::{MAX_ROWS, Recent, add};
use crate::scan::{MAX_MEASUREMENTS, Part, Sampled};
use crate::symbol;

/// How many of a GPU's kernels are compared with those of other ranks.
const COMPARED_KERNELS: usize = 64;

#[derive(Clone, Debug)]
struct KernelKind {
    symbol: Rc<str>,
    is_collective: bool,
    is_nccl: bool,
}

#[derive(Debug, Default)]
struct Gpu {
    /// Work outside the report's part keeps a GPU from being idle too.
    all: Coverage,
    busy: Coverage,
    compute: Coverage,
    collective: Coverage,
    nccl: Coverage,
    idle: u64,
    kernels: u64,
    collectives: u64,
    /// The time of each kernel that is no collective, by its symbol.
    kernel_times: FxHashMap<Rc<str>, u64>,
    /// Which stretch of the part the latest work belongs to.
    last_stretch: Option<usize>,
}

#[derive(Debug)]
pub struct Pass<'a> {
    index: usize,
    process: &'a Process,
    totals: &'a mut Totals,
    part: Part,

    open: OpenRanges<'a, Rc<str>>,
    launches: Launches,
    counts: Recent<u32, Counts, MAX_MEASUREMENTS>,
    /// By the id of the kernel's name.
    kernel_kinds: Recent<u32, KernelKind, MAX_ROWS>,
    gpus: BTreeMap<u8, Gpu>,
    /// The id of a graph, and that of a call which launched it.
    graph_launches: Recent<(u32, u32), (), 100_000>,
    memory: Memory,
}

impl<'a> Pass<'a> {
    pub fn new(index: usize, process: &'a Process, part: Part, totals: &'a mut Totals) -> Self {
        Self {
            index,
            process,
            totals,
            part,
            open: OpenRanges::new(process),
            launches: Launches::default(),
            counts: Recent::default(),
            kernel_kinds: Recent::default(),
            gpus: BTreeMap::new(),
            graph_launches: Recent::default(),
            memory: Memory::default(),
        }
    }

    pub fn add(&mut self, event: &Event) {
        let rows = &mut self.totals.ranges;
        let closed = self.open.follow(event, |label| Some(rows.name(label)));
        self.add_ranges(closed);
        if self.part.enters_later_window(event) {
            self.memory.forget_allocations();
        }
        match event.detail {
            Detail::Call(call) => self.add_call(event, call),
            Detail::Work(work) => self.add_work(event, work),
            Detail::Allocate(it) => self.memory.allocate(it, self.part.has(event.start)),
            Detail::Free(free) => drop(self.memory.free(free)),
            Detail::Measurement(ref counts) => self.counts.insert(event.id, counts.clone()),
            _ => {}
        }
    }

    fn add_ranges(&mut self, closed: Vec<Range<Rc<str>>>) {
        for range in closed {
            if self.part.has_range(range.start, range.end) {
                // One that many windows cut is counted by that which sees it end.
                let is_cut = self.part.windows.find(range.end).is_none();
                let count = u64::from(!(self.totals.has_duty && is_cut));
                let host_time = self.part.times.overlap(range.start, range.end);
                self.totals.ranges.add_range(&range.tag, count, host_time);
            }
        }
    }

    fn add_call(&mut self, event: &Event, call: Call) {
        let name = self.process.shared_name(call.name);
        self.launches.add(event, call, &name, &self.open);
        if self.part.takes_call(event, call) {
            (self.totals.calls).add(&name, call.role, event.duration.unwrap_or(0));
            self.totals.untimed += u64::from(event.duration.is_none());
            self.memory.note_peaks();
        }
    }

    fn add_work(&mut self, event: &Event, work: Work) {
        let launched = self.launches.of(event).map(|it| it.start);
        let stretch = self.part.takes_work(event, launched);
        if let Task::Kernel(kernel) = &work.task
            && let Some(counts) = self.counts.get(&event.id)
        {
            let symbol = self.process.shared_name(kernel.name);
            (self.totals.measurements).add(&symbol, kernel, self.process.readings(counts));
        }
        if event.duration.is_some() {
            self.add_idle_time_before(event, work, stretch);
        }
        if stretch.is_none() {
            return;
        }
        self.memory.note_peaks();
        self.totals.untimed += u64::from(event.duration.is_none());
        self.totals.transfers.add(work.task, event.duration);
        self.add_to_gpu(event, work);

        let is_kernel = matches!(work.task, Task::Kernel(_));
        let duration = event.duration.unwrap_or(0);
        if let Some(launch) = self.launches.of(event) {
            self.totals.ranges.add_work(launch, is_kernel, duration);
        }
        if let Some(id) = work.graph {
            // All the work of one launch has that call's id. Work that has no times, or wrong
            // ones, does not come in the order of its launches.
            let mut is_new_launch = false;
            (self.graph_launches).remember((id, event.id), || is_new_launch = true);
            let process = self.index;
            let graph = GraphKey { process, id };
            (self.totals.graphs).add(graph, work.task, duration, is_new_launch);
        }
    }

    fn add_to_gpu(&mut self, event: &Event, work: Work) {
        let gpu = self.gpus.entry(work.device).or_default();
        let cover = |coverage: &mut Coverage| {
            if event.duration.is_some() {
                coverage.add(event.start, event.end());
            }
        };
        cover(&mut gpu.busy);
        if work.task == Task::Graph {
            cover(&mut gpu.compute);
        }
        let Task::Kernel(kernel) = work.task else {
            return;
        };
        let kind = self.kernel_kinds.remember(kernel.name, || {
            let symbol = self.process.shared_name(kernel.name);
            let is_collective = symbol::is_collective(&symbol);
            KernelKind {
                is_collective,
                is_nccl: is_collective && symbol::is_nccl(&symbol),
                symbol,
            }
        });
        let device = self.process.devices.get(&work.device);
        (self.totals.kernels).add(&kind.symbol, kernel, event.duration, device);
        (self.totals.measurements).add_launch(&kind.symbol, &kernel, event.duration);
        gpu.kernels += 1;
        if kind.is_nccl {
            cover(&mut gpu.nccl);
        }
        if kind.is_collective {
            gpu.collectives += 1;
            cover(&mut gpu.collective);
        } else {
            cover(&mut gpu.compute);
            let time = gpu.kernel_times.entry(kind.symbol).or_default();
            add(time, event.duration.unwrap_or(0));
        }
    }

    fn add_idle_time_before(&mut self, event: &Event, work: Work, stretch: Option<usize>) {
        let gpu = self.gpus.entry(work.device).or_default();
        let is_within_stretch = stretch.is_some() && gpu.last_stretch == stretch;
        gpu.last_stretch = stretch;
        let idle_since = gpu.all.add(event.start, event.end());
        let cause = self.launches.cause(event, work, idle_since);
        let Some(idle_since) = idle_since else {
            return;
        };
        let has_duty = self.totals.has_duty;
        let mut count = |(start, end): (u64, u64)| {
            gpu.idle += end - start;
            self.totals.causes.add(end - start, cause);
            let gap = model::Gap {
                process: self.index,
                device: work.device,
                start_ns: start,
                duration_ns: end - start,
                call: None,
                call_ns: None,
                range: None,
            };
            gaps::keep_if_long(&mut self.totals.gaps, gap);
        };
        // As a window starts, the GPU may be busy with work that was launched before it.
        let is_known = |&(start, _): &(u64, u64)| !has_duty || start == idle_since;
        for (start, end) in self
            .part
            .windows
            .pieces(idle_since, event.start)
            .filter(is_known)
        {
            match is_within_stretch {
                true => count((start, end)),
                false => self.part.times.pieces(start, end).for_each(&mut count),
            }
        }
    }

    pub fn finish(mut self, report: &mut Report, sampled: &mut Sampled) {
        sampled.add(&self.part);
        let unended = self.open.close_all();
        self.add_ranges(unended);
        let process = self.index;
        let used = self
            .gpus
            .into_iter()
            .filter(|(_, gpu)| gpu.kernels > 0 || gpu.busy.total > 0);
        report.gpus.extend(used.map(|(device, gpu)| model::Gpu {
            process,
            device,
            name: self.process.devices.get(&device).map(|it| it.name.clone()),
            kernels: gpu.kernels,
            busy_ns: gpu.busy.total,
            idle_ns: gpu.idle,
            compute_ns: gpu.compute.total,
            nccl_ns: gpu.nccl.total,
            span: gpu.busy.span(),
            collective_ns: gpu.collective.total,
            collectives: gpu.collectives,
            longest_kernels: longest(gpu.kernel_times),
            // These need all processes.
            number: device.into(),
            uuid: None,
        }));
        let limits_met = &mut self.totals.limits_met;
        limits_met.extend(self.launches.limit_met());
        limits_met.extend(self.open.limits_met());
        // A duty's report has no peaks of memory.
        if !self.totals.has_duty {
            limits_met.extend(self.memory.limits_met());
        }
        let memory = |(place, allocations, peak_bytes): (Place, _, _)| model::Memory {
            process,
            kind: place.name(),
            device: place.device(),
            allocations,
            peak_bytes,
        };
        report.memory.extend(self.memory.peaks().map(memory));
    }
}

fn longest(kernel_times: FxHashMap<Rc<str>, u64>) -> Vec<(Rc<str>, u64)> {
    let mut kernels: Vec<_> = kernel_times.into_iter().collect();
    kernels.sort_unstable_by_key(|&(_, time)| Reverse(time));
    kernels.truncate(COMPARED_KERNELS);
    kernels.shrink_to_fit();
    kernels
}
