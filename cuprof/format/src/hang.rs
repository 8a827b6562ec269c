//! What a GPU was doing when it stopped making progress, or faulted.

use serde::{Deserialize, Serialize};

use crate::time::SECOND;

/// A GPU's oldest unfinished work has stayed the same for a second or more. That work may be stuck, or
/// merely long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hang {
    /// CUDA's number for the GPU in this process.
    pub device: u8,
    /// When that work was first found to be the oldest.
    pub since: u64,
    /// When that work was last found unfinished.
    pub until: u64,
    /// How far the GPU had come at `until`.
    pub progress: Progress,
}

impl Hang {
    /// A hang is reported once it has lasted this long. It is recorded earlier, in case the process is
    /// killed.
    pub const TIMEOUT: u64 = 10 * SECOND;

    /// Returns the time for which the hang has lasted at least.
    pub fn duration(&self) -> u64 {
        self.until.saturating_sub(self.since)
    }
}

/// A call has returned one of the errors by which CUDA reports that GPU work failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpuFault {
    /// When the first such call returned.
    pub time: u64,
    /// That call's `CUresult`, which is the same number as its `cudaError_t`.
    pub code: u32,
    /// [`Process::name`](crate::Process::name) turns this id into the name of the call's function.
    pub function: u32,
    /// The id of the call's stack.
    pub stack: Option<u32>,
    /// How far the process's GPUs had come.
    pub progress: Progress,
}

impl GpuFault {
    /// Returns what a fault with this code is, or `None` if the code is no fault's. Each of these errors
    /// is *sticky*: the context's later calls return it too.
    pub fn describe(code: u32) -> Option<&'static str> {
        Some(match code {
            214 => "an uncorrectable ECC error",
            220 => "an uncorrectable NVLink error",
            226 => "a contained error of the hardware",
            700 => "an illegal address",
            702 => "a kernel that ran past the system's time limit",
            710 => "a failed assertion",
            714 => "a corrupt or overflowing call stack",
            715 => "an illegal instruction",
            716 => "a misaligned address",
            717 => "an address in the wrong address space",
            718 => "an invalid program counter",
            719 => "an exception in a kernel",
            721 => "tensor memory that was not freed",
            _ => return None,
        })
    }
}

/// How far the launched work had come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// Whether CUPTI could tell which work had finished.
    pub is_narrowed: bool,
    /// The first work of each stream that had no times, from the oldest launch. In a hang, only the
    /// oldest is sure to be unfinished. Unless `is_narrowed`, these are the last launches instead.
    pub suspects: Vec<LaunchedWork>,
    /// How much other work had no times.
    pub queued: u64,
    /// The work that finished last on the stream of the oldest unfinished work, in order.
    pub finished: Vec<LaunchedWork>,
}

/// A kernel, copy, memset or graph that the program launched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaunchedWork {
    /// The correlation id of the launch.
    pub correlation_id: u32,
    /// CUDA's number for the GPU in this process.
    pub device: u8,
    /// CUPTI's id for the stream.
    pub stream: u32,
    /// CUPTI's id for the graph that the work is a part of.
    pub graph: Option<u32>,
    /// What the work is.
    pub kind: WorkKind,
    /// [`Process::name`](crate::Process::name) turns this id into a kernel's mangled symbol.
    pub name: Option<u32>,
    /// The id of the stack that launched the work, or that captured it in a graph.
    pub stack: Option<u32>,
}

/// What a [`LaunchedWork`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum WorkKind {
    #[default]
    Kernel,
    Copy,
    Memset,
    Graph,
}
