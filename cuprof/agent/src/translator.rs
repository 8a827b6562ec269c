//! Translates CUPTI's records into a recording's events and metadata.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cuprof_format::{
    Call, Clusters, Contents, Direction, Event, EventKind, GpuActivity, Kernel, Label,
    LaunchCounts, MAX_LABEL_BYTES, MAX_NAME_BYTES, Metadata, Role, SECOND, Task, UntracedWork,
    text_within,
};
use cupti_safe::activity::{self, Batch, CopyDirection, MarkerEdge, MemoryKind, Object, Record};
use cupti_safe::{Api, DeviceId, Functions, GraphNodeId, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clock::Clock;
use crate::connection::Connection;
use crate::device::{self, ordinal};
use crate::explain::Explainer;
use crate::launch_counts::LaunchCounter;
use crate::lock::lock;
use crate::observations::Observations;
use crate::protocol::Config;
use crate::replays::Replays;
use crate::stacks;
use crate::stale_graph_records::{self, StaleGraphRecords};
use crate::stuck_ids::{self, StuckIdDetector};
use crate::times::Times;
use crate::watchdog::{self, Snapshot, Watchdog, Work};
use crate::{api_roles, memory};

/// The NVTX domain of the marks with which a window checks that it still gets CUPTI's records.
/// These probes are not recorded.
pub const PROBE_DOMAIN: &str = "cuprof's probe";

#[derive(Clone, Copy, Debug)]
struct Function {
    name: u32,
    role: Role,
}

#[derive(Debug)]
pub struct Translator {
    clock: Clock,
    connection: Arc<Connection>,
    pub observations: Arc<Observations>,
    names: FxHashMap<Box<[u8]>, u32>,
    /// The functions by their APIs and callback ids.
    functions: FxHashMap<(Api, u32), Function>,
    /// The GPUs that have been described. CUPTI describes them again in each window.
    devices: FxHashSet<DeviceId>,
    unsent_metadata: Vec<Metadata>,
    stacks: stacks::Exporter,
    times: Times,
    stuck_ids: StuckIdDetector,
    pub replays: Replays,
    pub explainer: Option<Arc<Explainer>>,
    launches: LaunchCounter,
    pub stale_graph_records: StaleGraphRecords,
    pub watchdog: Watchdog,
    has_reported_loop: bool,
    /// Whether `--metrics` or `--explain` was given.
    is_measuring: bool,
    /// Whether this window has had a call.
    has_seen_call: bool,
    /// How many launches the earlier windows have had since the last one that had a call.
    earlier_launches_without_calls: u64,
    /// Whether a mark of [`PROBE_DOMAIN`] has been made, and has not come yet.
    pub is_probe_pending: bool,
}

impl Translator {
    pub fn new(
        config: &Config,
        connection: Arc<Connection>,
        observations: Arc<Observations>,
        watchdog: Watchdog,
    ) -> Self {
        Self {
            clock: config.clock,
            connection,
            observations,
            names: FxHashMap::default(),
            functions: FxHashMap::default(),
            devices: FxHashSet::default(),
            unsent_metadata: Vec::new(),
            stacks: stacks::Exporter::new(config.stores_source),
            times: Times::since(config.clock.now()),
            stuck_ids: StuckIdDetector::default(),
            replays: Replays::default(),
            explainer: None,
            launches: LaunchCounter::default(),
            stale_graph_records: StaleGraphRecords::default(),
            watchdog,
            has_reported_loop: false,
            is_measuring: config.measuring.is_some(),
            has_seen_call: false,
            earlier_launches_without_calls: 0,
            is_probe_pending: false,
        }
    }

    pub fn send(&mut self, batch: &Batch) {
        let horizon = self.clock.now() + SECOND;
        let events = batch
            .records()
            .filter_map(|record| self.translate(record, horizon))
            .collect();
        if let Some(explainer) = &self.explainer {
            explainer.on_batch_end();
        }
        self.send_with_metadata(events);
    }

    /// Sends events that have no record of CUPTI's, along with the samples and the peaks of tensors.
    /// `is_last` says that the window is ending.
    pub fn send_unrecorded(&mut self, mut events: Vec<Event>, is_last: bool) {
        for event in &mut events {
            self.stacks.add_to(event);
        }
        events.extend(self.stacks.take_samples());
        self.stacks.add_tensor_peaks(is_last);
        self.send_with_metadata(events);
    }

    fn send_with_metadata(&mut self, mut events: Vec<Event>) {
        self.unsent_metadata.extend(self.stacks.take_metadata());
        for finding in self.watchdog.take_metadata() {
            let symbol_of = |id| self.names.iter().find(|(_, other)| **other == id);
            events.extend(watchdog::mark_of(&finding, |id| Some(&**symbol_of(id)?.0)));
            self.unsent_metadata.push(finding);
        }
        self.connection
            .send(Contents::Metadata(mem::take(&mut self.unsent_metadata)));
        self.connection.send(Contents::Events(events));
    }

    /// Returns the work of a record that CUPTI still holds, if the GPU may yet run that work. The record
    /// itself comes later.
    pub fn unfinished_work(&mut self, record: Record) -> Option<Work> {
        let (id, kind) = (record.correlation_id()?.get(), self.gpu_activity(record)?);
        let mut event = Event::new(0, None, id, EventKind::Gpu(kind));
        self.stacks.add_to_record(&mut event, record);
        Some(work_of(&event, kind, record)).filter(|work| !self.watchdog.is_overtaken(work))
    }

    pub fn find_hangs(&mut self, held: &Snapshot) {
        let stack_of = &mut |id| self.stacks.of_call(id);
        (self.watchdog).find_hangs(held, self.clock.now(), stack_of);
        self.send_with_metadata(Vec::new());
    }

    pub fn send_fault(&mut self, is_whole: bool) {
        (self.watchdog).send_fault(is_whole, &mut |id| self.stacks.of_call(id));
        self.send_with_metadata(Vec::new());
    }

    pub fn launches_so_far(&self) -> LaunchCounts {
        self.launches.clone().end_window()
    }

    /// Returns how many launches there have been since the last window that had a call.
    pub fn launches_without_calls(&self) -> u64 {
        if self.has_seen_call {
            return 0;
        }
        (self.earlier_launches_without_calls).saturating_add(self.launches_so_far().traced)
    }

    /// Sends the watchdog's last findings, and starts the counts afresh for the next window.
    pub fn end_window(&mut self) {
        (self.watchdog).end_window(self.clock.now(), &mut |id| self.stacks.of_call(id));
        self.send_with_metadata(Vec::new());
        self.earlier_launches_without_calls = self.launches_without_calls();
        self.launches.end_window();
        self.has_seen_call = false;
        self.is_probe_pending = false;
    }

    /// Returns the record's event, if it has one. A time before the recording or beyond `horizon` is
    /// wrong, and counts as missing.
    fn translate(&mut self, record: Record, horizon: u64) -> Option<Event> {
        let time = |timestamp| self.clock.time_of(timestamp).filter(|&time| time < horizon);
        let (start, end) = (record.start().and_then(time), record.end().and_then(time));
        if self.stale_graph_records.is_stale(record, start) {
            if self.observations.may_have_loops.load(Ordering::Relaxed)
                && !mem::replace(&mut self.has_reported_loop, true)
            {
                self.connection
                    .send_problem(stale_graph_records::LOOP_IS_CUT);
            }
            return None;
        }
        let kind = self.kind(record)?;
        let id = match record {
            Record::Marker(marker) => marker.id().get(),
            _ => record.correlation_id().map_or(0, |id| id.get()),
        };
        let mut event = self.times.event(id, kind, start, end);
        self.stacks.add_to_record(&mut event, record);
        if matches!(record, Record::ApiCall(call) if self.stuck_ids.check(call.api(), &event)) {
            self.connection.send_problem(stuck_ids::warning());
        }
        if let (Some(explainer), Record::Kernel(kernel)) = (&self.explainer, record) {
            let duration = event.duration.filter(|_| !self.replays.is_expected(id));
            explainer.on_record(kernel, duration);
        }
        match (record, &event.kind) {
            (Record::ApiCall(call), &EventKind::Call(translated)) if call.return_code() != 0 => {
                (self.watchdog).on_failed_call(&event, translated, call.return_code());
            }
            (_, &EventKind::Gpu(activity)) => {
                (self.watchdog).on_work(&event, work_of(&event, activity, record));
            }
            _ => {}
        }
        self.replays.traced(event)
    }

    fn kind(&mut self, record: Record) -> Option<EventKind> {
        match record {
            Record::ApiCall(call) => Some(self.call(call)),
            Record::Kernel(kernel) if self.is_measuring && is_cuptis_own(kernel) => None,
            Record::Kernel(kernel) => {
                self.launches.add(kernel);
                self.gpu_activity(record).map(EventKind::Gpu)
            }
            Record::MemoryOperation(operation) => {
                if operation.memory_kind() == MemoryKind::MANAGED {
                    self.observations
                        .untraced
                        .report(UntracedWork::PageMigrations);
                }
                lock(&self.observations.allocations).translate(operation)
            }
            Record::MemoryPool(pool) => memory::translate_pool(pool),
            Record::Marker(marker) => self.marker(marker),
            Record::ObjectName(named) => {
                if let Some(Object::Stream(stream)) = named.object() {
                    let text = text_within(named.name().mangled().to_bytes(), MAX_LABEL_BYTES);
                    self.unsent_metadata.push(Metadata::StreamName {
                        stream: stream.get(),
                        text,
                    });
                }
                label(named.object(), None, Some(named.name())).map(EventKind::ThreadName)
            }
            Record::DeviceInfo(info) if info.is_visible() => {
                if self.devices.insert(info.id()) {
                    self.unsent_metadata
                        .extend(device::describe(info).map(Metadata::Device));
                }
                None
            }
            _ => self.gpu_activity(record).map(EventKind::Gpu),
        }
    }

    fn gpu_activity(&mut self, record: Record) -> Option<GpuActivity> {
        let (device, task) = match record {
            Record::Kernel(kernel) => (kernel.device_id(), self.kernel(kernel)),
            Record::Memcpy(copy) => (copy.device_id(), copy_task(copy)),
            Record::PeerCopy(copy) => {
                let task = Task::Copy {
                    direction: Direction::PeerToPeer,
                    is_pageable: false,
                    bytes: copy.bytes(),
                };
                (copy.device_id(), task)
            }
            Record::Memset(memset) => {
                let bytes = memset.bytes();
                (memset.device_id(), Task::Memset { bytes })
            }
            Record::Graph(graph) => (graph.device_id(), Task::Graph),
            _ => return None,
        };
        let graph = stacks::place_in_graph(record).map(|(graph, _)| graph.get());
        let stream = record.stream_id()?.get();
        Some(GpuActivity::new(ordinal(device), stream, graph, task))
    }

    fn call(&mut self, call: activity::ApiCall) -> EventKind {
        self.has_seen_call = true;
        let key = (call.api(), call.callback_id());
        let function = match self.functions.get(&key) {
            Some(&function) => function,
            None => self.add_function(call),
        };
        EventKind::Call(Call::new(
            function.name,
            function.role,
            call.thread_id().get(),
        ))
    }

    fn add_function(&mut self, call: activity::ApiCall) -> Function {
        let name = call.name().unwrap_or("(unknown function)");
        if Functions::host_functions().contains(call.api(), name) {
            self.observations
                .untraced
                .report(UntracedWork::HostFunctions);
        }
        let function = Function {
            name: self.name_id(name.as_bytes()),
            role: api_roles::role_of(call.api(), name),
        };
        self.functions
            .insert((call.api(), call.callback_id()), function);
        function
    }

    fn kernel(&mut self, kernel: activity::Kernel) -> Task {
        let mut launch = Kernel::default();
        launch.name = self.name_id(kernel.name().mangled().to_bytes());
        launch.grid = kernel.grid().into();
        launch.block = kernel.block().into();
        launch.registers = kernel.registers_per_thread();
        launch.shared_bytes =
            (kernel.static_shared_bytes()).saturating_add(kernel.dynamic_shared_bytes());
        launch.preferred_shared_percent = kernel.preferred_shared_percent();
        launch.clusters = kernel.cluster().map(|size| Clusters {
            blocks: <[u32; 3]>::from(size)
                .into_iter()
                .fold(1, u32::saturating_mul),
            max_active: kernel.max_active_clusters(),
        });
        Task::Kernel(launch)
    }

    fn marker(&mut self, marker: activity::Marker) -> Option<EventKind> {
        if (marker.domain())
            .is_some_and(|domain| domain.mangled().to_bytes() == PROBE_DOMAIN.as_bytes())
        {
            self.is_probe_pending = false;
            self.watchdog.on_probe(self.clock.now());
            return None;
        }
        let label = || label(marker.object(), marker.domain(), marker.name());
        match marker.edge() {
            MarkerEdge::START => label().map(EventKind::RangeStart),
            MarkerEdge::END => Some(EventKind::RangeEnd),
            _ => label().map(EventKind::Mark),
        }
    }

    /// Returns the name's id. A new name is added to the unsent metadata.
    fn name_id(&mut self, name: &[u8]) -> u32 {
        if let Some(&id) = self.names.get(name) {
            return id;
        }
        let (id, text) = (self.names.len() as u32, text_within(name, MAX_NAME_BYTES));
        self.names.insert(name.into(), id);
        self.unsent_metadata.push(Metadata::Name { id, text });
        id
    }
}

/// Returns whether CUPTI launched the kernel. CUPTI 13.5 runs a kernel of its own when a range
/// profiler starts, and traces that as the program's.
fn is_cuptis_own(kernel: activity::Kernel) -> bool {
    const NAME: &str = "WaitNs";
    let mangled = kernel.name().mangled().to_string_lossy();
    mangled.contains(NAME) && cuprof_format::symbol::Demangled::of(&mangled).short == NAME
}

/// Returns `None` unless `object` is a thread.
fn label(object: Option<Object>, domain: Option<Name>, name: Option<Name>) -> Option<Label> {
    let Some(Object::Thread(thread)) = object else {
        return None;
    };
    let text_of = |name: Name| text_within(name.mangled().to_bytes(), MAX_LABEL_BYTES);
    Some(Label::new(
        thread.get(),
        domain.map(text_of).unwrap_or_default(),
        name.map(text_of).unwrap_or_default(),
    ))
}

fn work_of(event: &Event, activity: GpuActivity, record: Record) -> Work {
    let node = stacks::place_in_graph(record).and_then(|(_, node)| node);
    Work::new(event, activity, node.map(GraphNodeId::get))
}

/// Returns the task of a copy. A CUDA array counts as device memory.
fn copy_task(copy: activity::Memcpy) -> Task {
    use CopyDirection as From;
    Task::Copy {
        direction: match copy.direction() {
            From::HOST_TO_DEVICE | From::HOST_TO_ARRAY => Direction::HostToDevice,
            From::DEVICE_TO_HOST | From::ARRAY_TO_HOST => Direction::DeviceToHost,
            From::DEVICE_TO_DEVICE | From::DEVICE_TO_ARRAY => Direction::DeviceToDevice,
            From::ARRAY_TO_DEVICE | From::ARRAY_TO_ARRAY => Direction::DeviceToDevice,
            From::HOST_TO_HOST => Direction::HostToHost,
            From::PEER_TO_PEER => Direction::PeerToPeer,
            _ => Direction::Unknown,
        },
        is_pageable: [copy.source_kind(), copy.destination_kind()].contains(&MemoryKind::PAGEABLE),
        bytes: copy.bytes(),
    }
}
