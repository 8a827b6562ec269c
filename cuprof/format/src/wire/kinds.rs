//! How an [`EventKind`] is stored, in postcard's encoding.
//!
//! The order of the variants and the fields here is the format. serde's `remote` maps each of
//! these types to the model's type of the same shape, so the model can be reordered freely.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::counters::Counts;
use crate::event::{
    Allocation, Call, Clusters, Direction, EventKind, GpuActivity, Kernel, Label, Place, Pool,
    Role, StackSample, Task,
};

/// An [`EventKind`] that can be encoded and decoded.
#[derive(Debug)]
pub struct Stored<'a>(pub Cow<'a, EventKind>);

impl Serialize for Stored<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WireKind::serialize(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Stored<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        WireKind::deserialize(deserializer).map(|kind| Self(Cow::Owned(kind)))
    }
}

// ANCHOR: kinds
#[derive(Serialize, Deserialize)]
#[serde(remote = "EventKind")]
enum WireKind {
    Call(#[serde(with = "WireCall")] Call),
    Gpu(#[serde(with = "WireGpuActivity")] GpuActivity),
    Allocate(#[serde(with = "WireAllocation")] Allocation),
    Free(#[serde(with = "WireAllocation")] Allocation),
    RangeStart(#[serde(with = "WireLabel")] Label),
    RangeEnd,
    Mark(#[serde(with = "WireLabel")] Label),
    ThreadName(#[serde(with = "WireLabel")] Label),
    Measurement(#[serde(with = "WireCounts")] Counts),
    Sample(#[serde(with = "WireCounts")] Counts),
    StackSample(#[serde(with = "WireStackSample")] StackSample),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Call")]
struct WireCall {
    name: u32,
    #[serde(with = "WireRole")]
    role: Role,
    thread: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Role")]
enum WireRole {
    Other,
    Launch,
    Copy,
    Allocate,
    Wait,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "GpuActivity")]
struct WireGpuActivity {
    device: u8,
    stream: u32,
    graph: Option<u32>,
    #[serde(serialize_with = "write_task", deserialize_with = "read_task")]
    task: Task,
}

#[derive(Serialize, Deserialize)]
enum WireTask {
    Kernel(#[serde(with = "WireKernel")] Kernel),
    Copy {
        #[serde(with = "WireDirection")]
        direction: Direction,
        is_pageable: bool,
        bytes: u64,
    },
    Memset {
        bytes: u64,
    },
    Graph,
    KernelWithClusters {
        #[serde(with = "WireKernel")]
        kernel: Kernel,
        blocks: u32,
        max_active: Option<u32>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kernel")]
struct WireKernel {
    name: u32,
    grid: [u32; 3],
    block: [u32; 3],
    registers: u32,
    shared_bytes: u32,
    preferred_shared_percent: Option<u8>,
    #[serde(skip)]
    clusters: Option<Clusters>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Direction")]
enum WireDirection {
    Unknown,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
    PeerToPeer,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Allocation")]
struct WireAllocation {
    #[serde(with = "WirePlace")]
    place: Place,
    address: u64,
    bytes: u64,
    /// The pool is stored as an optional pair of its address and its bytes.
    #[serde(serialize_with = "write_pool", deserialize_with = "read_pool")]
    pool: Option<Pool>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Place")]
enum WirePlace {
    Device(u8),
    Pinned,
    Managed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Label")]
struct WireLabel {
    thread: u32,
    domain: Arc<str>,
    text: Arc<str>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Counts")]
struct WireCounts {
    device: u8,
    values: Arc<[f64]>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StackSample")]
struct WireStackSample {
    thread: u32,
}
// ANCHOR_END: kinds

fn write_task<S: Serializer>(task: &Task, serializer: S) -> Result<S::Ok, S::Error> {
    let stored = match *task {
        Task::Kernel(kernel) => match kernel.clusters {
            None => WireTask::Kernel(kernel),
            Some(Clusters { blocks, max_active }) => WireTask::KernelWithClusters {
                kernel,
                blocks,
                max_active,
            },
        },
        Task::Copy {
            direction,
            is_pageable,
            bytes,
        } => WireTask::Copy {
            direction,
            is_pageable,
            bytes,
        },
        Task::Memset { bytes } => WireTask::Memset { bytes },
        Task::Graph => WireTask::Graph,
    };
    stored.serialize(serializer)
}

fn read_task<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Task, D::Error> {
    Ok(match WireTask::deserialize(deserializer)? {
        WireTask::Kernel(kernel) => Task::Kernel(kernel),
        WireTask::KernelWithClusters {
            kernel,
            blocks,
            max_active,
        } => Task::Kernel(Kernel {
            clusters: Some(Clusters { blocks, max_active }),
            ..kernel
        }),
        WireTask::Copy {
            direction,
            is_pageable,
            bytes,
        } => Task::Copy {
            direction,
            is_pageable,
            bytes,
        },
        WireTask::Memset { bytes } => Task::Memset { bytes },
        WireTask::Graph => Task::Graph,
    })
}

fn write_pool<S: Serializer>(pool: &Option<Pool>, serializer: S) -> Result<S::Ok, S::Error> {
    let pair = pool.map(|pool| (pool.address, pool.bytes));
    pair.serialize(serializer)
}

fn read_pool<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Pool>, D::Error> {
    let pair = Option::deserialize(deserializer)?;
    Ok(pair.map(|(address, bytes)| Pool { address, bytes }))
}
