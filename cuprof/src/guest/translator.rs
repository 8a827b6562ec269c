//! From CUPTI's records to a recording's events and notes.

use std::mem;
use std::sync::Arc;

use cupti_safe::activity::{
    self, Batch, CopyDirection, MarkerEdge, MemoryAction, MemoryKind, Object, Record,
};
use cupti_safe::{Api, DeviceId, Functions, GraphId, Name, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::connection::Connection;
use super::leftovers::Leftovers;
use super::replays::Replays;
use super::stuck_ids::{self, IdWatch};
use super::tally::LaunchCounter;
use super::times::Times;
use crate::clock::{Clock, SECOND};
use crate::format::{
    Allocation, Call, Contents, Detail, Device, Direction, Event, Kernel, Label, MAX_LABEL_BYTES,
    MAX_NAME_BYTES, Note, Place, Pool, Role, Tally, Task, Work,
};

/// cuprof's own NVTX marks, which are not recorded.
pub const OWN_DOMAIN: &str = "cuprof's echo";

/// The calls that are recorded by default.
fn roles() -> [(Role, Functions); 4] {
    [
        (Role::Launch, Functions::launches()),
        (Role::Copy, Functions::copies() | Functions::memsets()),
        (Role::Allocate, Functions::allocations()),
        (Role::Wait, Functions::waits()),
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
    names: FxHashMap<Box<[u8]>, u32>,
    functions: FxHashMap<(Api, u32), (u32, Role)>,
    /// Each window describes the GPUs again.
    devices: FxHashSet<DeviceId>,
    /// Those not sent yet.
    notes: Vec<Note>,
    times: Times,
    ids: IdWatch,
    pub replays: Replays,
    launches: LaunchCounter,
    pub leftovers: Leftovers,
    /// In this window.
    has_seen_call: bool,
    launches_without_calls: u64,
    /// Whether a mark of [`OWN_DOMAIN`] has been made, and has not come yet.
    pub awaits_echo: bool,
}

impl Translator {
    pub fn new(clock: Clock, connection: Arc<Connection>) -> Self {
        Self {
            clock,
            connection,
            names: FxHashMap::default(),
            functions: FxHashMap::default(),
            devices: FxHashSet::default(),
            notes: Vec::new(),
            times: Times::since(clock.now()),
            ids: IdWatch::default(),
            replays: Replays::default(),
            launches: LaunchCounter::default(),
            leftovers: Leftovers::default(),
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
            .send(Contents::Notes(mem::take(&mut self.notes)));
        self.connection.send(Contents::Events(events));
    }
    // ANCHOR_END: send

    /// With how many launches there have been since the last window that had a call.
    pub fn end_window(&mut self) -> (Tally, u64) {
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
            return None;
        }
        let detail = self.detail(record)?;
        let id = match record {
            Record::Marker(marker) => marker.id().get(),
            _ => record.correlation_id().map_or(0, |id| id.get()),
        };
        let event = self.times.event(id, detail, start, end);
        if self.ids.is_stuck(&event) {
            self.connection.complain(stuck_ids::STUCK);
        }
        self.replays.traced(event)
    }

    fn detail(&mut self, record: Record) -> Option<Detail> {
        match record {
            Record::ApiCall(call) => Some(self.call(call)),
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
            Record::MemoryOperation(operation) => allocation(operation),
            Record::Marker(marker) => self.marker(marker),
            Record::ObjectName(it) => {
                label(it.object(), None, Some(it.name())).map(Detail::ThreadName)
            }
            Record::DeviceInfo(info) if info.is_visible() && self.devices.insert(info.id()) => {
                self.notes.extend(device(info).map(Note::Device));
                None
            }
            _ => None,
        }
    }

    fn call(&mut self, call: activity::ApiCall) -> Detail {
        self.has_seen_call = true;
        let function = (call.api(), call.callback_id());
        let (name, role) = self.functions.get(&function).copied().unwrap_or_else(|| {
            let name = call.name().unwrap_or("(unknown function)");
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
        Detail::Call(Call { name, role, thread })
    }

    fn kernel(&mut self, kernel: activity::Kernel) -> Task {
        self.launches.add(kernel);
        Task::Kernel(Kernel {
            name: self.name(kernel.name().mangled().to_bytes()),
            grid: kernel.grid().into(),
            block: kernel.block().into(),
            registers: kernel.registers_per_thread(),
            shared_bytes: kernel
                .static_shared_bytes()
                .saturating_add(kernel.dynamic_shared_bytes()),
            preferred_shared_percent: kernel.preferred_shared_percent(),
        })
    }

    fn marker(&mut self, marker: activity::Marker) -> Option<Detail> {
        if (marker.domain()).is_some_and(|it| it.mangled().to_bytes() == OWN_DOMAIN.as_bytes()) {
            self.awaits_echo = false;
            return None;
        }
        let label = || label(marker.object(), marker.domain(), marker.name());
        match marker.edge() {
            MarkerEdge::START => label().map(Detail::RangeStart),
            MarkerEdge::END => Some(Detail::RangeEnd),
            _ => label().map(Detail::Mark),
        }
    }

    /// Its id. A new one gets a note.
    fn name(&mut self, name: &[u8]) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            let (id, text) = (self.names.len() as u32, text(name, MAX_NAME_BYTES));
            self.names.insert(name.into(), id);
            self.notes.push(Note::Name { id, text });
            id
        })
    }
}

fn text(bytes: &[u8], limit: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).into_owned()
}

/// `None` unless `object` is a thread.
fn label(object: Option<Object>, domain: Option<Name>, name: Option<Name>) -> Option<Label> {
    let Some(Object::Thread(thread)) = object else {
        return None;
    };
    let text_of = |name: Name| text(name.mangled().to_bytes(), MAX_LABEL_BYTES);
    Some(Label {
        thread: thread.get(),
        domain: domain.map(text_of).unwrap_or_default(),
        text: name.map(text_of).unwrap_or_default(),
    })
}

fn work(device: DeviceId, stream: StreamId, graph: Option<GraphId>, task: Task) -> Option<Detail> {
    Some(Detail::Work(Work {
        device: ordinal(device),
        stream: stream.get(),
        graph: graph.map(GraphId::get),
        task,
    }))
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

fn allocation(operation: activity::MemoryOperation) -> Option<Detail> {
    let pool = operation.pool_address().zip(operation.pool_bytes());
    let allocation = Allocation {
        place: match operation.memory_kind() {
            MemoryKind::PINNED => Place::Pinned,
            MemoryKind::MANAGED => Place::Managed,
            MemoryKind::DEVICE | MemoryKind::ARRAY => Place::Device(ordinal(operation.device_id())),
            // The rest are variables that come with a module.
            _ => return None,
        },
        address: operation.address(),
        bytes: operation.bytes(),
        pool: pool.map(|(address, bytes)| Pool { address, bytes }),
    };
    match operation.action() {
        MemoryAction::ALLOCATE => Some(Detail::Allocate(allocation)),
        MemoryAction::FREE => Some(Detail::Free(allocation)),
        _ => None,
    }
}

fn device(info: activity::DeviceInfo) -> Option<Device> {
    let capability = info.compute_capability();
    Some(Device {
        id: info.id().get().try_into().ok()?,
        name: text(info.name().mangled().to_bytes(), MAX_LABEL_BYTES),
        uuid: format!("{:032x}", u128::from_be_bytes(info.uuid())),
        compute_capability: [capability.major(), capability.minor()],
        memory_bytes: info.memory_bytes(),
        memory_bytes_per_second: info.memory_bytes_per_second(),
        sms: info.multiprocessor_count(),
        warps_per_sm: info.max_warps_per_multiprocessor(),
        blocks_per_sm: info.max_blocks_per_multiprocessor(),
        registers_per_sm: info.registers_per_multiprocessor(),
        shared_bytes_per_sm: info.shared_bytes_per_multiprocessor(),
    })
}
