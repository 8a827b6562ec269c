//! What a recording says besides its events.
//!
//! Metadata is stored as JSON, so that a later cuprof can add kinds and optional fields.

use serde::{Deserialize, Serialize};

use crate::counters::Metrics;
use crate::explanation::{Diagnosis, PcSamples};
use crate::hang::{GpuFault, Hang};
use crate::stack::{Frame, StackDetail, TensorPeak};

/// One fact about the run or about a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Metadata {
    /// This comes first in a file.
    Run(Run),
    /// This comes last in a file.
    End(End),
    /// This comes first in a process. A later one replaces it.
    Process(Identity),
    /// The process has sent all that it had.
    Finished,
    /// The process is calling `exec`, and has sent all that it had. Unless [`Metadata::ExecFailed`]
    /// follows, this stands for the end of its open window and for [`Metadata::Finished`].
    Exec { window_end: Option<WindowEnd> },
    /// The call of `exec` has returned, and the process runs on.
    ExecFailed,
    /// The process can see this GPU.
    Device(Device),
    /// This names the values of a GPU's counts.
    Metrics(Metrics),
    /// This gives a kernel's mangled symbol, or a function's name, an id.
    Name { id: u32, text: String },
    /// The process is traced from here on.
    WindowStart { time: u64 },
    /// The process is not traced from here on.
    WindowEnd(WindowEnd),
    /// This says why the process was not traced, or not to its end.
    Problem { text: String },
    /// The process loaded another copy of CUPTI, which cannot work beside cuprof's. No event is
    /// missing because of that.
    SecondCupti { path: String },
    /// The name that the program gave a stream through NVTX. A later name replaces an earlier.
    StreamName { stream: u32, text: String },
    /// NVTX ranges that one thread started and another ended. A reader has to know the second
    /// thread from a range's start, so this is not part of the event that ends the range.
    RangeHandovers { ranges: Vec<RangeHandover> },
    /// A thread opens NVTX ranges in this domain, now or later. The ranges of PyTorch's `emit_nvtx`
    /// and of its autograd threads are left out. A reader has to know this from the thread's first launch.
    RangeThread(RangeThread),
    /// The process did a kind of work that has no events.
    Untraced { work: UntracedWork },
    /// This gives a frame an id.
    Frame { id: u32, frame: Frame },
    /// This gives a stack an id. It follows the stack's innermost frame, and its caller's stack.
    Stack(StackNode),
    /// This is the stack that instantiated a graph.
    GraphStack { graph: u32, stack: u32 },
    /// This says why the process's events lack stacks. No event is missing because of that.
    StackProblem { text: String },
    /// This replaces the earlier peak of the same GPU.
    TensorPeak(TensorPeak),
    /// `--explain` diagnosed the kernel whose launch has this correlation id.
    Diagnosis {
        launch: u32,
        diagnosis: Box<Diagnosis>,
    },
    /// `--explain` sampled this kernel at the launch with this correlation id, which can be a graph's.
    PcSamples {
        launch: u32,
        symbol: String,
        samples: PcSamples,
    },
    /// This says why `--explain` has no results for launches that it had chosen.
    ExplainProblem { text: String },
    /// The program says that the host was in one of its steps from `start` to `end`. These come in
    /// the order of time.
    MarkedStep { start: u64, end: u64 },
    /// A GPU makes no progress. This replaces the earlier hang of the same GPU.
    Hang(Hang),
    /// The work at which this GPU had hung has finished, or has faulted.
    HangEnd { device: u8 },
    /// A GPU has faulted. A process has this once.
    GpuFault(GpuFault),
    /// Only a later cuprof knows this kind of metadata.
    #[serde(other)]
    Unknown,
}

/// A stack, as its innermost frame and the stack that called that frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StackNode {
    /// The stack's id, which is below `u32::MAX`.
    pub id: u32,
    /// The id of the stack without that frame, unless the frame is the outermost.
    pub caller: Option<u32>,
    /// The frame's id.
    pub frame: u32,
}

/// An NVTX range that one thread started and another ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeHandover {
    /// The correlation id of the range's events.
    pub id: u32,
    /// The thread that ended the range.
    pub thread: u32,
}

/// A thread that opens NVTX ranges in a domain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeThread {
    /// The system's id for the thread.
    pub thread: u32,
    /// The NVTX domain, which is empty for the default one.
    pub domain: String,
}

/// Work that takes a GPU's or a stream's time, and that a recording does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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

/// How a recording was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The version that wrote the file.
    pub cuprof: String,
    /// The command line, with its secrets masked.
    pub command: String,
    /// The machine's name.
    pub host: String,
    /// When the recording's clock read 0, in nanoseconds since 1970.
    pub started: u64,
    /// Which calls were recorded.
    pub api: ApiDetail,
    /// Whether `--metrics` was given.
    #[serde(default)]
    pub measures: bool,
    /// What was recorded of graphs.
    #[serde(default)]
    pub graphs: GraphDetail,
    /// How long after the command recording started.
    #[serde(default)]
    pub delay: u64,
    /// The windows of `--duty`, if that was given.
    pub duty: Option<Duty>,
    /// Which of the host's frames were recorded.
    #[serde(default)]
    pub stacks: StackDetail,
    /// Which kernels were to be explained, if `--explain` was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explained: Option<Explained>,
    /// Whether the recording was made from a trace of `torch.profiler`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_imported: bool,
}

/// Which kernels `--explain` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Explained {
    /// It chooses those that take the most time.
    Heaviest,
    /// `--kernel` or `--skip` has a say.
    Filtered,
}

impl Explained {
    /// At most this many kernels count as the heaviest.
    #[doc(hidden)]
    pub const MAX_HEAVIEST: usize = 8;
    /// Each of the heaviest kernels has this share of the time, or more.
    #[doc(hidden)]
    pub const MIN_HEAVY_PERCENT: u64 = 2;
}

/// What is recorded of a CUDA graph's run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GraphDetail {
    /// Each kernel, copy and memset of the graph is recorded.
    #[default]
    Nodes,
    /// Only the graph's start and end are recorded.
    Whole,
}

/// The schedule of `--duty`, under which one window of each period is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duty {
    /// How long each window is.
    pub window: u64,
    /// The time from one window's start to the next's.
    pub period: u64,
}

/// Which of the program's calls to CUDA are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApiDetail {
    /// No call is recorded.
    None,
    /// The calls that launch, copy, allocate, wait or prepare work are recorded.
    #[default]
    Launch,
    /// Every call is recorded.
    All,
}

/// How a recording ended. With neither a status nor a signal, the command was still running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct End {
    /// When the recording ended.
    pub time: u64,
    /// The command's exit status.
    pub status: Option<i32>,
    /// The signal that ended the command, or else one that told it to end.
    pub signal: Option<i32>,
}

impl End {
    /// Returns an end with these fields.
    pub fn new(time: u64, status: Option<i32>, signal: Option<i32>) -> Self {
        Self {
            time,
            status,
            signal,
        }
    }
}

/// Which process this is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The process's id, or 0 if that is unknown.
    pub pid: u32,
    /// The rank that a launcher gave the process, or gave an ancestor of it.
    pub rank: Option<u32>,
    /// `LOCAL_RANK`: the process's number among the job's workers on its node.
    pub local_rank: Option<u32>,
    /// `NODE_RANK`: the number of its node.
    pub node_rank: Option<u32>,
    /// How many ranks the job has.
    pub world_size: Option<u32>,
    /// The id of the process's parent.
    pub parent_pid: Option<u32>,
    /// `CUDA_VISIBLE_DEVICES`, if that is a list of numbers.
    pub visible_devices: Option<Vec<u32>>,
    /// The command line, with its secrets masked.
    pub command: String,
    /// The version of the process's CUPTI.
    pub cupti: Option<String>,
    /// The file of that CUPTI.
    pub cupti_path: Option<String>,
    /// The newest CUDA that the driver supports.
    pub driver: Option<String>,
}

/// A GPU, with what one of its SMs can hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// CUDA's number for the GPU in this process.
    pub id: u8,
    /// The GPU's product name.
    pub name: String,
    /// The GPU's UUID, as 32 hexadecimal digits.
    pub uuid: String,
    /// The major and the minor number.
    pub compute_capability: [u32; 2],
    /// The size of the GPU's memory.
    pub memory_bytes: u64,
    /// The peak bandwidth of that memory.
    pub memory_bytes_per_second: u64,
    /// How many streaming multiprocessors (SMs) the GPU has.
    pub sms: u32,
    /// The most warps that an SM holds at once.
    pub warps_per_sm: u32,
    /// The most blocks that an SM holds at once.
    pub blocks_per_sm: u32,
    /// How many registers an SM has.
    pub registers_per_sm: u32,
    /// The most shared memory that an SM can have.
    pub shared_bytes_per_sm: u32,
}

/// The end of one stretch of tracing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowEnd {
    /// When tracing stopped.
    pub time: u64,
    /// How many records were dropped in the window. `None` if that is unknown.
    pub dropped: Option<u64>,
    /// How many kernels were launched in the window and before it.
    #[serde(default)]
    pub launches: LaunchCounts,
}

impl WindowEnd {
    /// Returns a window's end with these fields.
    pub fn new(time: u64, dropped: Option<u64>, launches: LaunchCounts) -> Self {
        Self {
            time,
            dropped,
            launches,
        }
    }
}

/// How many kernels a process launched, by the numbers that the driver gave them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchCounts {
    /// The launches in a window.
    pub traced: u64,
    /// The launches between those and an earlier window's.
    pub skipped: u64,
    /// The traced kernels of graphs, which are in neither count.
    pub in_graphs: u64,
}
