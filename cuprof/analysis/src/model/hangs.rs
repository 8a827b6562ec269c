//! The report's rows about a GPU that has hung or faulted.

use cuprof_format::WorkKind;
use serde::Serialize;

use super::Source;

/// A GPU whose oldest work was never seen to finish.
#[derive(Clone, Debug, Serialize)]
pub struct Hang {
    pub process: usize,
    pub device: u8,
    /// When that work was first found to be the oldest.
    pub start_ns: u64,
    /// The work's stream was last found stuck this long after `start_ns`.
    pub duration_ns: u64,
    /// Whether tracing then paused, and was resumed. The work may have finished in that pause.
    pub before_pause: bool,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuFault {
    pub process: usize,
    pub time_ns: u64,
    /// The `CUresult` or `cudaError_t`.
    pub code: u32,
    pub error: &'static str,
    /// The first call that returned the error, and that call's line.
    pub call: String,
    pub called_at: Source,
    #[serde(flatten)]
    pub progress: Progress,
}

/// How far the launched work had come.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// Whether CUPTI could tell which work had finished.
    pub narrowed: bool,
    /// Each stream's first work with no times, from the oldest. In a hang, only the oldest is sure to be
    /// unfinished. Unless `narrowed`, these are the last launches.
    pub suspects: Vec<LaunchedWork>,
    /// How much other work had no times.
    pub queued: u64,
    /// The work that finished last on the first suspect's stream, in order.
    pub finished: Vec<LaunchedWork>,
}

impl Progress {
    /// Returns the oldest unfinished work, if that is known.
    pub fn oldest(&self) -> Option<&LaunchedWork> {
        self.suspects.first().filter(|_| self.narrowed)
    }

    pub(crate) fn work_mut(&mut self) -> impl Iterator<Item = &mut LaunchedWork> {
        self.suspects.iter_mut().chain(&mut self.finished)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct LaunchedWork {
    pub kind: WorkKind,
    /// Only a kernel has a name and a symbol.
    pub name: Option<String>,
    pub symbol: Option<String>,
    pub device: u8,
    pub stream: u32,
    pub graph: Option<u32>,
    pub correlation_id: u32,
    pub launched_at: Source,
}

/// A collective in which some ranks hang.
#[derive(Clone, Debug, Serialize)]
pub struct StuckCollective {
    /// The name of the collective's kernel.
    pub name: String,
    pub waiting_ranks: Vec<u32>,
    /// The recorded ranks whose GPUs never reached the collective.
    pub missing_ranks: Vec<MissingRank>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MissingRank {
    pub rank: u32,
    pub process: usize,
    pub state: RankState,
    /// The line of the work at which the rank stopped, or else the line at which its host was last seen.
    pub stopped_at: Source,
}

/// What a rank did instead of reaching a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RankState {
    Faulted,
    /// The rank's GPU hangs in other work.
    Hung,
    /// The rank's GPU had no unfinished work, and its process ended before the others' hang was last seen.
    Ended,
    /// The rank's GPU had no unfinished work, so its host had not launched the collective.
    OnHost,
}
