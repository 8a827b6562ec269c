//! From CUPTI's records to a recording's events and notes.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cupti_safe::activity::{self, Batch, CopyDirection, MarkerEdge, MemoryKind, Object, Record};
use cupti_safe::{Api, DeviceId, Functions, GraphId, Name, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::callbacks::Observations;
use crate::clock::Clock;
use crate::connection::Connection;
use crate::launch_counts::LaunchCounter;
use crate::lock::lock;
use crate::memory;
use crate::replays::Replays;
use crate::stale_graph_records::{self, StaleGraphRecords};
use crate::stuck_ids::{self, IdWatch};
use crate::times::Times;
use cuprof_format::SECOND;
use cuprof_format::{
    Call, Contents, Device, Direction, Event, EventKind, GpuActivity, Kernel, Label, LaunchCounts,
    MAX_LABEL_BYTES, MAX_NAME_BYTES, Metadata, Role, Task, UntracedWork, text_within,
};

/// cuprof's own NVTX marks, which are not recorded.
pub const OWN_DOMAIN: &str = "cuprof's echo";

/// The calls that are recorded by default.
fn roles() -> [(Role, Functions); 5] {
    [
        (Role::Launch, Functions::launches()),
        (Role::Copy, Functions::copies() | Functions::memsets()),
        (Role::Allocate, Functions::allocations()),
        (Role::Wait, Functions::waits()),
        (
            Role::Other,
            Functions::preparations() | Functions::host_functions(),
        ),
    ]
}

pub fn usual_functions() -> Functions {
    let functions = roles().into_iter().map(|(_, functions)| functions);
    functions.fold(Functions::default(), |all, more| all | more)
}

#[derive(Debug)]
pub struct Translator {
    clock: Clock,
    connection: Arc<Connection>,
    pub observations: Arc<Observations>,
    names: FxHashMap<Box<[u8]>, u32>,
    functions: FxHashMap<(Api, u32), (u32, Role)>,
    /// Each window describes the GPUs again.
    devices: FxHashSet<DeviceId>,
    /// Those not sent yet.
    notes: Vec<Metadata>,
    times: Times,
    ids: IdWatch,
    pub replays: Replays,
    launches: LaunchCounter,
    pub leftovers: StaleGraphRecords,
    has_told_of_loop: bool,
    /// Whether `--metrics` was given.
    pub is_measuring: bool,
    /// In this window.
    has_seen_call: bool,
    launches_without_calls: u64,
    /// Whether a mark of [`OWN_DOMAIN`] has been made, and has not come yet.
    pub awaits_echo: bool,
}

impl Translator {
    pub fn new(clock: Clock, connection: Arc<Connection>, observations: Arc<Observations>) -> Self {
        Self {
            clock,
            connection,
            observations,
            names: FxHashMap::default(),
            functions: FxHashMap::default(),
            devices: FxHashSet::default(),
            notes: Vec::new(),
            times: Times::since(clock.now()),
            ids: IdWatch::default(),
            replays: Replays::default(),
            launches: LaunchCounter::default(),
            leftovers: StaleGraphRecords::default(),
            has_told_of_loop: false,
            is_measuring: false,
            has_seen_call: false,
            launches_without_calls: 0,
            awaits_echo: false,
        }
    }

    // ANCHOR: send
    pub fn send(&mut self, batch: &Batch) {
        let horizon = self.clock.now() + SECOND;
        let events = batch
            .records()
            .filter_map(|record| self.event(record, horizon))
            .collect();
        self.connection
            .send(Contents::Metadata(mem::take(&mut self.notes)));
        self.connection.send(Contents::Events(events));
    }
    // ANCHOR_END: send

    pub fn launches_so_far(&self) -> LaunchCounts {
        self.launches.clone().end_window()
    }

    /// With how many launches there have been since the last window that had a call.
    pub fn end_window(&mut self) -> (LaunchCounts, u64) {
        let launches = self.launches.end_window();
        self.launches_without_calls = match mem::take(&mut self.has_seen_call) {
            true => 0,
            false => self.launches_without_calls.saturating_add(launches.traced),
        };
        (launches, self.launches_without_calls)
    }

    /// A time before the recording or beyond `horizon` is wrong, and counts as missing.
    fn event(&mut self, record: Record, horizon: u64) -> Option<Event> {
        let time = |timestamp| self.clock.time_of(timestamp).filter(|&it| it < horizon);
        let (start, end) = (record.start().and_then(time), record.end().and_then(time));
        if self.leftovers.has(record, start) {
            if self.observations.may_have_loops.load(Ordering::Relaxed)
                && !mem::replace(&mut self.has_told_of_loop, true)
            {
                self.connection.complain(stale_graph_records::LOOP_IS_CUT);
            }
            return None;
        }
        let kind = self.kind(record)?;
        let id = match record {
            Record::Marker(marker) => marker.id().get(),
            _ => record.correlation_id().map_or(0, |id| id.get()),
        };
        let event = self.times.event(id, kind, start, end);
        if self.ids.is_stuck(&event) {
            self.connection.complain(stuck_ids::STUCK);
        }
        self.replays.traced(event)
    }

    fn kind(&mut self, record: Record) -> Option<EventKind> {
        match record {
            Record::ApiCall(call) => Some(self.call(call)),
            Record::Kernel(kernel) if self.is_measuring && is_cuptis_own(kernel) => None,
            Record::Kernel(it) => work(
                it.device_id(),
                it.stream_id(),
                it.graph_id(),
                self.kernel(it),
            ),
            Record::Memcpy(it) => work(it.device_id(), it.stream_id(), it.graph_id(), copy(it)),
            Record::PeerCopy(it) => {
                let task = Task::Copy {
                    direction: Direction::PeerToPeer,
                    is_pageable: false,
                    bytes: it.bytes(),
                };
                work(it.device_id(), it.stream_id(), it.graph_id(), task)
            }
            Record::Memset(it) => {
                let task = Task::Memset { bytes: it.bytes() };
                work(it.device_id(), it.stream_id(), it.graph_id(), task)
            }
            Record::Graph(it) => work(
                it.device_id(),
                it.stream_id(),
                Some(it.graph_id()),
                Task::Graph,
            ),
            Record::MemoryOperation(operation) => {
                if operation.memory_kind() == MemoryKind::MANAGED {
                    self.observations
                        .untraced
                        .send(UntracedWork::PageMigrations);
                }
                lock(&self.observations.allocations).translate(operation)
            }
            Record::MemoryPool(pool) => memory::translate_pool(pool),
            Record::Marker(marker) => self.marker(marker),
            Record::ObjectName(named) => {
                if let Some(Object::Stream(stream)) = named.object() {
                    let text = text_within(named.name().mangled().to_bytes(), MAX_LABEL_BYTES);
                    self.notes.push(Metadata::StreamName {
                        stream: stream.get(),
                        text,
                    });
                }
                label(named.object(), None, Some(named.name())).map(EventKind::ThreadName)
            }
            Record::DeviceInfo(info) if info.is_visible() && self.devices.insert(info.id()) => {
                self.notes.extend(device(info).map(Metadata::Device));
                None
            }
            _ => None,
        }
    }

    fn call(&mut self, call: activity::ApiCall) -> EventKind {
        self.has_seen_call = true;
        let function = (call.api(), call.callback_id());
        let (name, role) = self.functions.get(&function).copied().unwrap_or_else(|| {
            let name = call.name().unwrap_or("(unknown function)");
            if Functions::host_functions().contains(call.api(), name) {
                self.observations.untraced.send(UntracedWork::HostFunctions);
            }
            let role = roles()
                .into_iter()
                .find(|(_, it)| it.contains(call.api(), name));
            let known = (
                self.name(name.as_bytes()),
                role.map_or(Role::Other, |it| it.0),
            );
            *self.functions.entry(function).or_insert(known)
        });
        let thread = call.thread_id().get();
        EventKind::Call(Call::new(name, role, thread))
    }

    fn kernel(&mut self, kernel: activity::Kernel) -> Task {
        self.launches.add(kernel);
        let mut launch = Kernel::default();
        launch.name = self.name(kernel.name().mangled().to_bytes());
        launch.grid = kernel.grid().into();
        launch.block = kernel.block().into();
        launch.registers = kernel.registers_per_thread();
        launch.shared_bytes =
            (kernel.static_shared_bytes()).saturating_add(kernel.dynamic_shared_bytes());
        launch.preferred_shared_percent = kernel.preferred_shared_percent();
        Task::Kernel(launch)
    }

    fn marker(&mut self, marker: activity::Marker) -> Option<EventKind> {
        if (marker.domain()).is_some_and(|it| it.mangled().to_bytes() == OWN_DOMAIN.as_bytes()) {
            self.awaits_echo = false;
            return None;
        }
        let label = || label(marker.object(), marker.domain(), marker.name());
        match marker.edge() {
            MarkerEdge::START => label().map(EventKind::RangeStart),
            MarkerEdge::END => Some(EventKind::RangeEnd),
            _ => label().map(EventKind::Mark),
        }
    }

    /// Its id. A new one gets a note.
    fn name(&mut self, name: &[u8]) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            let (id, text) = (self.names.len() as u32, text_within(name, MAX_NAME_BYTES));
            self.names.insert(name.into(), id);
            self.notes.push(Metadata::Name { id, text });
            id
        })
    }
}

/// CUPTI 13.5 runs a kernel of its own when a range profiler starts, and traces it as the program's.
fn is_cuptis_own(kernel: activity::Kernel) -> bool {
    const NAME: &str = "WaitNs";
    let mangled = kernel.name().mangled().to_string_lossy();
    mangled.contains(NAME) && cuprof_format::symbol::Demangled::of(&mangled).short == NAME
}

/// `None` unless `object` is a thread.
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

fn work(
    device: DeviceId,
    stream: StreamId,
    graph: Option<GraphId>,
    task: Task,
) -> Option<EventKind> {
    Some(EventKind::Gpu(GpuActivity::new(
        ordinal(device),
        stream.get(),
        graph.map(GraphId::get),
        task,
    )))
}

pub fn ordinal(device: DeviceId) -> u8 {
    device.get().try_into().unwrap_or(u8::MAX)
}

/// A CUDA array is on the device.
fn copy(copy: activity::Memcpy) -> Task {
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

fn device(info: activity::DeviceInfo) -> Option<Device> {
    let capability = info.compute_capability();
    let mut device = Device::default();
    device.id = info.id().get().try_into().ok()?;
    device.name = text_within(info.name().mangled().to_bytes(), MAX_LABEL_BYTES);
    device.uuid = format!("{:032x}", u128::from_be_bytes(info.uuid()));
    device.compute_capability = [capability.major(), capability.minor()];
    device.memory_bytes = info.memory_bytes();
    device.memory_bytes_per_second = info.memory_bytes_per_second();
    device.sms = info.multiprocessor_count();
    device.warps_per_sm = info.max_warps_per_multiprocessor();
    device.blocks_per_sm = info.max_blocks_per_multiprocessor();
    device.registers_per_sm = info.registers_per_multiprocessor();
    device.shared_bytes_per_sm = info.shared_bytes_per_multiprocessor();
    Some(device)
}
