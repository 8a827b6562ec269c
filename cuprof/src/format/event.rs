//! What happened in a process.
//!
//! The order of the fields and of the variants is the file's format.

use serde::{Deserialize, Serialize};

use super::Counts;

/// A longer text of NVTX's is cut.
pub const MAX_LABEL_BYTES: usize = 1 << 10;

/// Returns `bytes` as text. If they are more than `limit`, the text is cut and ends with `…`.
pub fn text_within(bytes: &[u8], limit: usize) -> String {
    const CUT: &str = "…";
    if bytes.len() <= limit {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    String::from_utf8_lossy(&bytes[..limit - CUT.len()]).into_owned() + CUT
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// If CUPTI gave no start, this is only nearby, and there is no duration.
    pub start: u64,
    /// `None` if CUPTI's times were missing or reversed. 0 for what takes no time.
    pub duration: Option<u64>,
    /// Ties work to the call that launched it, and the end of a range to its start.
    pub id: u32,
    pub detail: Detail,
}

impl Event {
    /// Returns an event that takes no time.
    pub fn instant(time: u64, id: u32, detail: Detail) -> Self {
        Self {
            start: time,
            duration: Some(0),
            id,
            detail,
        }
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration.unwrap_or(0))
    }
}

// ANCHOR: detail
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    Call(Call),
    Work(Work),
    Allocate(Allocation),
    Free(Allocation),
    RangeStart(Label),
    RangeEnd,
    Mark(Label),
    ThreadName(Label),
    /// What `--metrics` read for the kernel of the same id.
    Measurement(Counts),
    /// What `--sample` read during the event.
    Sample(Counts),
}

/// The host called CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The id of a [`Note::Name`](super::Note::Name).
    pub name: u32,
    pub role: Role,
    pub thread: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Other,
    Launch,
    /// Or a memset.
    Copy,
    /// Or a free.
    Allocate,
    Wait,
}

/// A GPU did something.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub device: u8,
    pub stream: u32,
    pub graph: Option<u32>,
    pub task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Kernel(Kernel),
    Copy {
        direction: Direction,
        is_pageable: bool,
        bytes: u64,
    },
    Memset {
        bytes: u64,
    },
    /// All the nodes of one, under `--graphs whole`.
    Graph,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// The id of a [`Note::Name`](super::Note::Name).
    pub name: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// For each thread.
    pub registers: u32,
    /// For each block, static and dynamic together.
    pub shared_bytes: u32,
    pub preferred_shared_percent: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    Unknown,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
    PeerToPeer,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub place: Place,
    pub address: u64,
    pub bytes: u64,
    pub pool: Option<Pool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Place {
    Device(u8),
    Pinned,
    Managed,
}

/// The pool that an allocation is from, as it then was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub address: u64,
    pub bytes: u64,
}

/// What the program said through NVTX. Many programs never repeat a text, so it is not
/// among the names, which a reader keeps in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub thread: u32,
    /// Empty for the default domain.
    pub domain: String,
    pub text: String,
}
// ANCHOR_END: detail

impl Label {
    const OWN_DOMAIN: &str = "cuprof";
    const BACKWARD_PASS: &str = "backward pass of thread ";

    /// Returns the label of the mark which says that `thread` now runs a backward pass for `caller`.
    pub fn of_backward_pass(thread: u32, caller: u32) -> Self {
        Self {
            thread,
            domain: Self::OWN_DOMAIN.into(),
            text: format!("{}{caller}", Self::BACKWARD_PASS),
        }
    }

    /// Returns the caller, if this label is one of [`Self::of_backward_pass`].
    pub fn backward_caller(&self) -> Option<u32> {
        let caller = self.text.strip_prefix(Self::BACKWARD_PASS)?.parse().ok();
        caller.filter(|_| self.domain == Self::OWN_DOMAIN)
    }
}

impl Role {
    pub fn starts_work(self) -> bool {
        matches!(self, Self::Launch | Self::Copy)
    }
}

impl Direction {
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
    pub fn name(self) -> &'static str {
        match self {
            Self::Device(_) => "device",
            Self::Pinned => "pinned",
            Self::Managed => "managed",
        }
    }

    pub fn device(self) -> Option<u8> {
        match self {
            Self::Device(device) => Some(device),
            _ => None,
        }
    }
}
