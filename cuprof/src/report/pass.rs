//! One pass over a process's events, which ties each piece of work to its call and its ranges.

use std::collections::BTreeMap;

use super::calls::{self, Calls};
use super::findings::GapCauses;
use super::gaps::{self, Coverage};
use super::kernels::Kernels;
use super::launches::Launches;
use super::measurements::Measurements;
use super::model::{self, Report};
use super::transfers::Transfers;
use crate::format::{Call, Counts, Detail, Event, Place, Process, Task, Work};
use crate::scan::Memory;
use crate::scan::ranges::{self, OpenRanges, Range};
use crate::scan::rows::{MAX_ROWS, Recent, Rows, add};
use crate::scan::{MAX_MEASUREMENTS, Part, Sampled};
use crate::symbol;

/// What all processes add to.
#[derive(Debug, Default)]
pub struct Totals {
    /// Under `--duty`, windows start and end in the middle of things.
    pub has_duty: bool,
    pub kernels: Kernels,
    pub measurements: Measurements,
    pub transfers: Transfers,
    pub calls: Calls,
    pub ranges: Rows<RangeTotals>,
    pub gaps: Vec<model::Gap>,
    pub causes: GapCauses,
    pub untimed: u64,
}

#[derive(Debug, Default)]
pub struct RangeTotals {
    pub count: u64,
    pub host: u64,
    pub kernels: u64,
    pub gpu: u64,
}

#[derive(Debug, Default)]
struct Gpu {
    /// Work outside the report's part keeps a GPU from being idle too.
    all: Coverage,
    busy: Coverage,
    compute: Coverage,
    nccl: Coverage,
    idle: u64,
    kernels: u64,
    /// Which stretch of the part the latest work belongs to.
    last_stretch: Option<usize>,
}

#[derive(Debug)]
pub struct Pass<'a> {
    index: usize,
    process: &'a Process,
    totals: &'a mut Totals,
    part: Part,

    open: OpenRanges<'a, usize>,
    launches: Launches,
    counts: Recent<u32, Counts, MAX_MEASUREMENTS>,
    /// For the id of a function's name, its row and whether it waits.
    call_rows: Recent<u32, (usize, bool), MAX_ROWS>,
    /// For that of a kernel's, its row and whether it is NCCL's.
    kernel_rows: Recent<u32, (usize, bool), MAX_ROWS>,
    gpus: BTreeMap<u8, Gpu>,
    graphs: BTreeMap<u32, model::Graph>,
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
            call_rows: Recent::default(),
            kernel_rows: Recent::default(),
            gpus: BTreeMap::new(),
            graphs: BTreeMap::new(),
            graph_launches: Recent::default(),
            memory: Memory::default(),
        }
    }

    pub fn add(&mut self, event: &Event) {
        let rows = &mut self.totals.ranges;
        let closed = self
            .open
            .follow(event, |label| Some(rows.index(&ranges::name_of(label))));
        self.add_ranges(closed);
        match event.detail {
            Detail::Call(call) => self.add_call(event, call),
            Detail::Work(work) => self.add_work(event, work),
            Detail::Allocate(it) => self.memory.allocate(it, self.part.has(event.start)),
            Detail::Free(it) => self.memory.free(it),
            Detail::Measurement(ref counts) => self.counts.insert(event.id, counts.clone()),
            _ => {}
        }
    }

    fn add_ranges(&mut self, closed: Vec<Range<usize>>) {
        for range in closed {
            if self.part.has_range(range.start, range.end) {
                let row = self.totals.ranges.at(range.tag);
                // One that many windows cut is counted by that which sees it end.
                let is_cut = self.part.windows.find(range.end).is_none();
                row.count += u64::from(!(self.totals.has_duty && is_cut));
                add(
                    &mut row.host,
                    self.part.times.overlap(range.start, range.end),
                );
            }
        }
    }

    fn add_call(&mut self, event: &Event, call: Call) {
        let calls = &mut self.totals.calls;
        let (row, waits) = self.call_rows.remember(call.name, || {
            let name = self.process.name(call.name);
            (calls.row_of(name), calls::waits_for_gpu(name, call.role))
        });
        self.launches.add(event, call, waits, &self.open);
        if self.part.takes_call(event, call) {
            calls.add(row, call.role, event.duration.unwrap_or(0));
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
            let row = self.totals.kernels.row_of(self.process.name(kernel.name));
            (self.totals.measurements).add(row, kernel, self.process.readings(counts));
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
        let ranges = self.launches.of(event).map(|launch| &*launch.ranges);
        for &row in ranges.unwrap_or_default() {
            let row = self.totals.ranges.at(row as usize);
            row.kernels += u64::from(is_kernel);
            add(&mut row.gpu, duration);
        }
        if let Some(id) = work.graph
            && (self.graphs.len() < MAX_ROWS || self.graphs.contains_key(&id))
        {
            // All the work of one launch has that call's id. Work that has no times, or wrong
            // ones, does not come in the order of its launches.
            let graph = self.graphs.entry(id).or_default();
            (self.graph_launches).remember((id, event.id), || graph.launches += 1);
            if work.task != Task::Graph {
                *graph.kernels.get_or_insert(0) += u64::from(is_kernel);
            }
            add(&mut graph.gpu_ns, duration);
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
        let kernels = &mut self.totals.kernels;
        let (row, is_nccl) = self.kernel_rows.remember(kernel.name, || {
            let symbol = self.process.name(kernel.name);
            (kernels.row_of(symbol), symbol::is_nccl(symbol))
        });
        let device = self.process.devices.get(&work.device);
        kernels.add(row, kernel, event.duration, device);
        (self.totals.measurements).add_launch(row, &kernel, event.duration);
        gpu.kernels += 1;
        match is_nccl {
            true => cover(&mut gpu.nccl),
            false => cover(&mut gpu.compute),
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
        }));
        let graphs = self.graphs.into_iter().map(|(id, graph)| model::Graph {
            process,
            id,
            ..graph
        });
        report
            .graphs
            .extend(graphs.take((10 * MAX_ROWS).saturating_sub(report.graphs.len())));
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
