//! What happened in a process.

use std::sync::Arc;

use serde::Serialize;

use crate::counters::Counts;
use crate::time::MILLISECOND;

/// cuprof cuts an NVTX text that is longer than this.
pub const MAX_LABEL_BYTES: usize = 1 << 10;
/// The names of PyTorch's autograd threads start with this.
#[doc(hidden)]
pub const AUTOGRAD_THREAD_PREFIX: &str = "pt_autograd";
/// `torch.profiler` gives each step a range with this name, followed by the step's number.
#[doc(hidden)]
pub const PROFILER_STEP_PREFIX: &str = "ProfilerStep#";

/// Returns `bytes` as text. If they are more than `limit`, the text is cut and ends with `…`.
#[doc(hidden)]
pub fn text_within(bytes: &[u8], limit: usize) -> String {
    const CUT: &str = "…";
    if bytes.len() <= limit {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    String::from_utf8_lossy(&bytes[..limit - CUT.len()]).into_owned() + CUT
}

/// Something that happened on the host or on a GPU.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// If CUPTI gave no start, this time is only nearby, and there is no duration.
    pub start: u64,
    /// The duration is `None` if CUPTI's times were missing or reversed, and 0 for an instant.
    pub duration: Option<u64>,
    /// This id ties GPU activity to the call that launched it, and a range's end to its start.
    pub correlation_id: u32,
    /// What happened.
    pub kind: EventKind,
    /// The id of a stack in [`Process::stacks`](crate::Process::stacks). A call or an allocation has
    /// the stack that made it, and a graph's node has the stack that captured it. Other GPU activity
    /// has none of its own: take its call's.
    pub stack: Option<u32>,
}

impl Event {
    /// Returns an event with these fields, and no stack.
    pub fn new(start: u64, duration: Option<u64>, correlation_id: u32, kind: EventKind) -> Self {
        Self {
            start,
            duration,
            correlation_id,
            kind,
            stack: None,
        }
    }

    /// Returns an event that takes no time.
    pub fn instant(time: u64, correlation_id: u32, kind: EventKind) -> Self {
        Self::new(time, Some(0), correlation_id, kind)
    }

    /// Returns when the event ended, or its start if that is unknown.
    #[inline]
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration.unwrap_or(0))
    }
}

/// What an [`Event`] is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum EventKind {
    /// The host called CUDA.
    Call(Call),
    /// A GPU ran a kernel, a copy, a memset or a whole graph.
    Gpu(GpuActivity),
    /// The process got memory.
    Allocate(Allocation),
    /// The process gave memory back.
    Free(Allocation),
    /// An NVTX range started.
    RangeStart(Label),
    /// The NVTX range with the same correlation id ended.
    RangeEnd,
    /// The program made an NVTX mark.
    Mark(Label),
    /// The program named a thread.
    ThreadName(Label),
    /// `--metrics` or `--explain` read these counts for the kernel with the same correlation id.
    /// There are no values if `--explain` sampled the launch instead.
    Measurement(Counts),
    /// `--sample` read these counts during the event.
    Sample(Counts),
    /// Each sample of a thread, from the event's start to its end, found the event's stack.
    StackSample(StackSample),
}

/// One or more samples of a thread's Python frames.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StackSample {
    /// The system's id for the sampled thread.
    pub thread: u32,
}

impl StackSample {
    /// The mean time from one sample to the next.
    pub const PERIOD: u64 = 10 * MILLISECOND;

    /// Returns a sample of this thread.
    pub fn new(thread: u32) -> Self {
        Self { thread }
    }
}

/// A call of one of CUDA's functions.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// [`Process::name`](crate::Process::name) turns this id into the function's name.
    pub name: u32,
    /// What the function is for.
    pub role: Role,
    /// The system's id for the calling thread.
    pub thread: u32,
}

impl Call {
    /// Returns a call with these fields.
    pub fn new(name: u32, role: Role, thread: u32) -> Self {
        Self { name, role, thread }
    }
}

/// What one of CUDA's functions is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The function has none of the other roles.
    Other,
    /// The function launches a kernel or a graph.
    Launch,
    /// The function copies or sets memory.
    Copy,
    /// The function allocates or frees memory.
    Allocate,
    /// The function waits for the GPU.
    Wait,
}

/// Something that a GPU ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct GpuActivity {
    /// CUDA's number for the GPU in this process.
    pub device: u8,
    /// CUPTI's id for the stream.
    pub stream: u32,
    /// CUPTI's id for the graph that the task is a part of.
    pub graph: Option<u32>,
    /// What the GPU ran.
    pub task: Task,
}

impl GpuActivity {
    /// Returns an activity with these fields.
    pub fn new(device: u8, stream: u32, graph: Option<u32>, task: Task) -> Self {
        Self {
            device,
            stream,
            graph,
            task,
        }
    }
}

/// What a GPU ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Task {
    /// The GPU ran a kernel.
    Kernel(Kernel),
    /// The GPU copied memory.
    Copy {
        /// Where the copy went.
        direction: Direction,
        /// Whether either side was host memory that is not pinned.
        is_pageable: bool,
        /// The copy's size.
        bytes: u64,
    },
    /// The GPU set memory.
    Memset {
        /// The memory's size.
        bytes: u64,
    },
    /// The GPU ran all the nodes of a graph, under `--graphs whole`.
    Graph,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Kernel {
    /// [`Process::name`](crate::Process::name) turns this id into the kernel's mangled symbol.
    pub name: u32,
    /// The grid's size, in blocks.
    pub grid: [u32; 3],
    /// A block's size, in threads.
    pub block: [u32; 3],
    /// How many registers each thread has.
    pub registers: u32,
    /// A block's shared memory, static and dynamic together.
    pub shared_bytes: u32,
    /// The carve-out of shared memory that the kernel asked for, if it did.
    pub preferred_shared_percent: Option<u8>,
    /// The kernel's clusters, if the launch used any.
    pub clusters: Option<Clusters>,
}

/// The groups of blocks that run together on neighbouring SMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clusters {
    /// How many blocks a cluster has.
    pub blocks: u32,
    /// How many of these clusters the GPU can hold at once, if CUPTI said.
    pub max_active: Option<u32>,
}

/// Where a copy went. A CUDA array counts as device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Direction {
    Unknown,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
    PeerToPeer,
}

/// Memory that was allocated or freed. The book's page on the format has the special cases.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Allocation {
    /// Where the memory is.
    pub place: Place,
    /// The memory's address.
    pub address: u64,
    /// The memory's size.
    pub bytes: u64,
    /// The pool of `cudaMallocAsync` that the memory is from.
    pub pool: Option<Pool>,
}

impl Allocation {
    /// Returns an allocation with these fields.
    pub fn new(place: Place, address: u64, bytes: u64, pool: Option<Pool>) -> Self {
        Self {
            place,
            address,
            bytes,
            pool,
        }
    }
}

/// Where memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Place {
    /// The memory is on the GPU with this number.
    Device(u8),
    /// The memory is the host's, and is pinned.
    Pinned,
    /// The memory migrates between the host and the GPUs.
    Managed,
}

/// A memory pool, as it was after an allocation or a free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool {
    /// The address that identifies the pool.
    pub address: u64,
    /// How much the pool holds from the driver.
    pub bytes: u64,
}

/// What the program said through NVTX. Many programs never repeat a text, so these texts are not
/// among the names, which a reader keeps in memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Label {
    /// The system's id for the thread.
    pub thread: u32,
    /// The NVTX domain, which is empty for the default one.
    pub domain: Arc<str>,
    /// The program's text.
    pub text: Arc<str>,
}

impl Label {
    /// The domain of the marks that cuprof makes itself.
    pub const OWN_DOMAIN: &str = "cuprof";
    const BACKWARD_PASS: &str = "backward pass of thread ";

    /// Returns a label with these fields.
    pub fn new(thread: u32, domain: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        Self {
            thread,
            domain: domain.into(),
            text: text.into(),
        }
    }

    /// Returns the label of the mark which says that `thread` now runs a backward pass for `caller`.
    pub fn of_backward_pass(thread: u32, caller: u32) -> Self {
        let text = format!("{}{caller}", Self::BACKWARD_PASS);
        Self::new(thread, Self::OWN_DOMAIN, text)
    }

    /// Returns the caller, if this label is one of [`Self::of_backward_pass`].
    pub fn backward_caller(&self) -> Option<u32> {
        let caller = self.text.strip_prefix(Self::BACKWARD_PASS)?.parse().ok();
        caller.filter(|_| *self.domain == *Self::OWN_DOMAIN)
    }

    /// Returns the label that PyTorch's `emit_nvtx` would give the operation with this id.
    #[doc(hidden)]
    pub fn of_operator(thread: u32, name: &str, id: u32) -> Self {
        Self::new(thread, "", format!("{name}, op_id = {id}"))
    }

    /// Returns the text without the numbers that PyTorch's `emit_nvtx` gives each operation, or
    /// `None` if the label is not one of those.
    pub fn operator_name(&self) -> Option<&str> {
        let numbers = [", seq = ", ", op_id = ", ", stashed seq = "];
        let mut commas = self.text.match_indices(',');
        let (end, _) = commas.find(|&(comma, _)| {
            let rest = &self.text[comma..];
            numbers.iter().any(|number| rest.starts_with(number))
        })?;
        Some(&self.text[..end])
    }
}

impl Role {
    /// Returns whether a call in this role gives the GPU work.
    pub fn starts_work(self) -> bool {
        matches!(self, Self::Launch | Self::Copy)
    }
}

impl Direction {
    /// Returns the name that reports and exports use, such as `host_to_device`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::HostToDevice => "host_to_device",
            Self::DeviceToHost => "device_to_host",
            Self::DeviceToDevice => "device_to_device",
            Self::HostToHost => "host_to_host",
            Self::PeerToPeer => "peer_to_peer",
        }
    }
}

impl Place {
    /// Returns `device`, `pinned` or `managed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Device(_) => "device",
            Self::Pinned => "pinned",
            Self::Managed => "managed",
        }
    }

    /// Returns the GPU, unless the memory belongs to none.
    pub fn device(self) -> Option<u8> {
        match self {
            Self::Device(device) => Some(device),
            _ => None,
        }
    }
}
