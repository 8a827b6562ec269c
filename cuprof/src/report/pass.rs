//! One pass over a process's events, which ties each piece of work to its call and its ranges.

use std::collections::{BTreeMap, HashMap};

use super::calls::{self, Calls};
use super::findings::GapCauses;
use super::gaps::{self, Coverage};
use super::kernels::{self, Kernels};
use super::memory::Memory;
use super::model::{self, Report};
use super::part::{Filter, Stretches};
use super::ranges::{self, OpenRanges, Range};
use super::rows::{MAX_ROWS, Recent, Rows, add};
use super::transfers::Transfers;
use crate::format::{Call, Detail, Event, Process, Role, Task, Work};

/// What all processes add to.
#[derive(Debug, Default)]
pub struct Totals {
    pub kernels: Kernels,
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

/// A call that may have started work.
#[derive(Debug)]
struct Launch {
    time: u64,
    /// Their rows.
    ranges: Box<[u32]>,
    /// Whether it is the first since the host waited for a GPU.
    follows_wait: bool,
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
    is_by_range: bool,
    part: Stretches,
    windows: Stretches,

    open: OpenRanges<'a>,
    /// By their id. CUDA queues only about a thousand for each stream.
    launches: Recent<u32, Launch, 100_000>,
    /// When each thread's latest call ended.
    call_ends: Recent<u32, u64, 10_000>,
    has_waited: bool,
    /// For each name's id, its row among the kernels.
    kernel_rows: HashMap<u32, usize>,
    gpus: BTreeMap<u8, Gpu>,
    /// With the id of each one's latest launch.
    graphs: BTreeMap<u32, (model::Graph, Option<u32>)>,
    memory: Memory,
}

impl<'a> Pass<'a> {
    /// `ranges` is what [`Filter::ranges_in`] gave.
    pub fn new(
        index: usize,
        process: &'a Process,
        filter: &Filter,
        ranges: &Stretches,
        totals: &'a mut Totals,
    ) -> Self {
        // With the notes lost, take it that the process was traced throughout.
        let always = process.windows.is_empty().then_some((0, u64::MAX));
        Self {
            index,
            process,
            totals,
            is_by_range: filter.range.is_some(),
            part: ranges.and(&filter.times()),
            windows: Stretches::of(process.windows.iter().copied().chain(always).collect()),
            open: OpenRanges::new(process),
            launches: Recent::default(),
            call_ends: Recent::default(),
            has_waited: false,
            kernel_rows: HashMap::new(),
            gpus: BTreeMap::new(),
            graphs: BTreeMap::new(),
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
            Detail::Allocate(it) => self
                .memory
                .allocate(it, self.part.find(event.start).is_some()),
            Detail::Free(it) => self.memory.free(it),
            _ => {}
        }
    }

    fn add_ranges(&mut self, closed: Vec<Range>) {
        for range in closed {
            let overlap = self.part.overlap(range.start, range.end);
            if overlap > 0 || self.part.find(range.start).is_some() {
                let row = self.totals.ranges.at(range.row);
                row.count += 1;
                add(&mut row.host, overlap);
            }
        }
    }

    fn add_call(&mut self, event: &Event, call: Call) {
        let name = self.process.name(call.name);
        // The runtime's functions call the driver's, whose time would count twice.
        let is_inner = (self.call_ends.get(&call.thread)).is_some_and(|&end| event.start < end);
        if !is_inner {
            self.call_ends.insert(call.thread, event.end());
        }
        if matches!(call.role, Role::Launch | Role::Copy) && self.launches.get(&event.id).is_none()
        {
            let launch = Launch {
                time: event.start,
                ranges: self.open.around(call.thread),
                follows_wait: std::mem::take(&mut self.has_waited),
            };
            self.launches.insert(event.id, launch);
        }
        self.has_waited |= calls::waits_for_gpu(name, call.role);
        if !is_inner && self.part.find(event.start).is_some() {
            self.totals
                .calls
                .add(name, call.role, event.duration.unwrap_or(0));
            self.totals.untimed += u64::from(event.duration.is_none());
            self.memory.note_peaks();
        }
    }

    fn add_work(&mut self, event: &Event, work: Work) {
        // A range's work may run long after the range has ended.
        let launched = self.launches.get(&event.id).filter(|_| self.is_by_range);
        let stretch = self
            .part
            .find(launched.map_or(event.start, |launch| launch.time));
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

        let (is_kernel, duration) = (
            matches!(work.task, Task::Kernel(_)),
            event.duration.unwrap_or(0),
        );
        for &row in self
            .launches
            .get(&event.id)
            .iter()
            .flat_map(|launch| &launch.ranges)
        {
            let row = self.totals.ranges.at(row as usize);
            row.kernels += u64::from(is_kernel);
            add(&mut row.gpu, duration);
        }
        if let Some(id) = work.graph
            && (self.graphs.len() < MAX_ROWS || self.graphs.contains_key(&id))
        {
            // All the work of one launch has that call's id.
            let (graph, last_launch) = self.graphs.entry(id).or_default();
            graph.launches += u64::from(*last_launch < Some(event.id));
            *last_launch = Some(event.id).max(*last_launch);
            graph.kernels += u64::from(is_kernel);
            add(&mut graph.gpu_ns, duration);
        }
    }

    fn add_to_gpu(&mut self, event: &Event, work: Work) {
        let gpu = self.gpus.entry(work.device).or_default();
        let cover = |coverage: &mut Coverage| {
            event
                .duration
                .map(|_| coverage.add(event.start, event.end()))
        };
        cover(&mut gpu.busy);
        if let Task::Kernel(kernel) = work.task {
            let (symbol, kernels) = (self.process.name(kernel.name), &mut self.totals.kernels);
            let row = match self.kernel_rows.get(&kernel.name) {
                Some(&row) => row,
                None if self.kernel_rows.len() >= MAX_ROWS => kernels.row_of(symbol),
                None => *self
                    .kernel_rows
                    .entry(kernel.name)
                    .or_insert(kernels.row_of(symbol)),
            };
            kernels.add(
                row,
                kernel,
                event.duration,
                self.process.devices.get(&work.device),
            );
            cover(if kernels::is_nccl(symbol) {
                &mut gpu.nccl
            } else {
                &mut gpu.compute
            });
            gpu.kernels += 1;
        }
    }

    fn add_idle_time_before(&mut self, event: &Event, work: Work, stretch: Option<usize>) {
        let gpu = self.gpus.entry(work.device).or_default();
        let is_within_stretch = stretch.is_some() && gpu.last_stretch == stretch;
        gpu.last_stretch = stretch;
        let Some(idle_since) = gpu.all.add(event.start, event.end()) else {
            return;
        };
        let follows_wait = self
            .launches
            .get(&event.id)
            .is_some_and(|it| it.follows_wait);
        let mut count = |(start, end): (u64, u64)| {
            gpu.idle += end - start;
            self.totals
                .causes
                .add(end - start, follows_wait, work.graph.is_some());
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
        for (start, end) in self.windows.pieces(idle_since, event.start) {
            match is_within_stretch {
                true => count((start, end)),
                false => self.part.pieces(start, end).for_each(&mut count),
            }
        }
    }

    pub fn finish(mut self, report: &mut Report) {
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
        }));
        let graphs = self
            .graphs
            .into_iter()
            .map(|(id, (graph, _))| model::Graph {
                process,
                id,
                ..graph
            });
        report
            .graphs
            .extend(graphs.take((10 * MAX_ROWS).saturating_sub(report.graphs.len())));
        report.memory.extend(self.memory.finish(process));
    }
}
