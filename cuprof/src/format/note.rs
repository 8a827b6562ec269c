//! What a recording says besides its events.
//!
//! Notes are JSON, so that a later cuprof can add kinds and optional fields.

use serde::{Deserialize, Serialize};

use super::Metrics;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    /// The first of a file.
    Run(Run),
    /// The last of a file.
    End(End),
    /// The first of a process.
    Process(Identity),
    /// The last of a process: it has sent all that it had.
    Finished,
    /// The process is calling `exec`, and has sent all that it had. Unless [`Note::ExecFailed`]
    /// follows, this note stands for the end of its open window and for [`Note::Finished`].
    Exec {
        window_end: Option<WindowEnd>,
    },
    ExecFailed,
    Device(Device),
    Metrics(Metrics),
    /// A kernel's name, as it is mangled, or a function's.
    Name {
        id: u32,
        text: String,
    },
    /// The process is traced from here on.
    WindowStart {
        time: u64,
    },
    WindowEnd(WindowEnd),
    /// Why the process was not traced, or not to its end.
    Problem {
        text: String,
    },
    /// The name that the program gave a stream through NVTX. A later name replaces an earlier.
    StreamName {
        stream: u32,
        text: String,
    },
    /// NVTX ranges that one thread started and another ended. A reader has to know the second
    /// thread from a range's start, so this is not part of the event that ends the range.
    RangeHandovers {
        ranges: Vec<RangeHandover>,
    },
    /// A thread opens NVTX ranges in this domain, now or later. The ranges of PyTorch's `emit_nvtx`
    /// and of its autograd threads are left out. A reader has to know this from the thread's first launch.
    RangeThread(RangeThread),
    /// The process did a kind of work that has no events.
    Untraced {
        work: UntracedWork,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeHandover {
    /// The id of the range's events.
    pub id: u32,
    /// The thread that ended the range.
    pub thread: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeThread {
    pub thread: u32,
    /// Empty for the default domain.
    pub domain: String,
}

/// Work that takes a GPU's or a stream's time, and that a recording does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UntracedWork {
    /// Kernels that other kernels launch, under dynamic parallelism.
    ChildKernels,
    /// Graphs that kernels launch.
    DeviceGraphLaunches,
    /// Functions that a stream or a graph runs on the host.
    HostFunctions,
    /// The moves of managed memory between the host and a GPU.
    PageMigrations,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The version that wrote the file.
    pub cuprof: String,
    pub command: String,
    pub host: String,
    /// When the recording's clock read 0, in nanoseconds since 1970.
    pub started: u64,
    pub api: ApiDetail,
    /// Whether `--metrics` was given.
    #[serde(default)]
    pub measures: bool,
    #[serde(default)]
    pub graphs: GraphDetail,
    #[serde(default)]
    pub delay: u64,
    pub duty: Option<Duty>,
}

/// What is recorded of a CUDA graph's run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum GraphDetail {
    /// Each kernel, copy and memset in it
    #[default]
    Nodes,
    /// Its start and its end, which costs almost nothing
    Whole,
}

/// `--duty`: in each period, one window is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duty {
    pub window: u64,
    pub period: u64,
}

/// Which of the program's calls to CUDA are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ApiDetail {
    /// No call. It costs the least, but work cannot be tied to NVTX ranges
    None,
    /// Those that launch, copy, allocate, wait or prepare work
    #[default]
    Launch,
    /// Every call
    All,
}

/// With neither a status nor a signal, the command was still running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub time: u64,
    pub status: Option<i32>,
    /// The one that ended the command, or else one that told it to end.
    pub signal: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    /// The rank that a launcher gave the process, or gave an ancestor of it.
    pub rank: Option<u32>,
    /// `LOCAL_RANK`: the process's number among the job's workers on its node.
    pub local_rank: Option<u32>,
    /// `NODE_RANK`: the number of its node.
    pub node_rank: Option<u32>,
    /// How many ranks the job has.
    pub world_size: Option<u32>,
    pub parent_pid: Option<u32>,
    /// `CUDA_VISIBLE_DEVICES`, if that is a list of numbers.
    pub visible_devices: Option<Vec<u32>>,
    pub command: String,
    /// Its version.
    pub cupti: Option<String>,
    pub cupti_path: Option<String>,
    /// The newest CUDA that it supports.
    pub driver: Option<String>,
}

/// A GPU, with what one of its SMs can hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// CUDA's number for it in this process.
    pub id: u8,
    pub name: String,
    pub uuid: String,
    pub compute_capability: [u32; 2],
    pub memory_bytes: u64,
    pub memory_bytes_per_second: u64,
    pub sms: u32,
    pub warps_per_sm: u32,
    pub blocks_per_sm: u32,
    pub registers_per_sm: u32,
    pub shared_bytes_per_sm: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WindowEnd {
    pub time: u64,
    /// How many records were dropped in the window. `None` if that is unknown.
    pub dropped: Option<u64>,
    #[serde(default)]
    pub launches: Tally,
}

/// How many kernels a process launched, by the numbers that the driver gave them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// In a window.
    pub traced: u64,
    /// Between those and an earlier window's.
    pub skipped: u64,
    /// The traced kernels of graphs, which are in neither count.
    pub in_graphs: u64,
}
