//! What is timed.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::kit::{Kit, NSIGHT_COMPUTE};
use crate::tool::Tool;
use crate::value_name::name_of;

pub const KERNELS_IN_GRAPH: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Empty kernels, launched from one thread
    Launches,
    /// The same, from four threads
    Threads,
    /// Replays of a graph of 100 empty kernels
    Graph,
    /// Training steps of a small transformer in PyTorch, which wait for the host
    LaunchBound,
    /// Training steps of a large one, which wait for the GPU
    GpuBound,
    /// A small decoder in PyTorch, which replays a graph for each token
    Generation,
    /// 4 million launches without a break
    LongLaunches,
    /// 1,000 steps of `launch-bound` without a break
    LongTraining,
    /// 20 million launches without a break, to see whether any is lost
    TwentyMillion,
}

impl Workload {
    pub const USUAL: [Self; 6] = [
        Self::Launches,
        Self::Threads,
        Self::Graph,
        Self::LaunchBound,
        Self::GpuBound,
        Self::Generation,
    ];

    pub fn name(self) -> String {
        name_of(self)
    }

    /// Returns whether a process takes all its turns in a row, and then ends. Only such a run shows
    /// whether a tool keeps up with the program.
    pub fn is_sustained(self) -> bool {
        matches!(
            self,
            Self::LongLaunches | Self::LongTraining | Self::TwentyMillion
        )
    }

    /// Returns the length of a turn. An iteration is a step, a token, or a launch on each thread.
    pub fn iterations_in_turn(self) -> u64 {
        match self {
            Self::Launches => 4000,
            Self::Threads => 1600,
            Self::Graph => 120,
            Self::LaunchBound => 3,
            Self::GpuBound => 1,
            Self::Generation => 24,
            Self::LongLaunches => 400_000,
            Self::LongTraining => 100,
            Self::TwentyMillion => 2_000_000,
        }
    }

    pub fn launching_threads(self) -> usize {
        if self == Self::Threads { 4 } else { 1 }
    }

    /// Returns `None` for PyTorch, which does not say how many kernels it launches.
    pub fn kernels_in_iteration(self) -> Option<u64> {
        match self {
            Self::LaunchBound | Self::GpuBound | Self::Generation | Self::LongTraining => None,
            Self::Graph => Some(KERNELS_IN_GRAPH),
            _ => Some(self.launching_threads() as u64),
        }
    }

    /// Returns the unit for the time of a kernel, a step or a token, and how many of it make a second.
    pub fn unit(self) -> (&'static str, f64) {
        match self {
            Self::LaunchBound | Self::GpuBound | Self::LongTraining => ("ms a step", 1e3),
            Self::Generation => ("µs a token", 1e6),
            _ => ("µs a kernel", 1e6),
        }
    }

    /// Returns the room to allow for each process, in MiB of the GPU's memory and of the host's.
    pub fn mib_of_process(self) -> (u64, u64) {
        match self {
            Self::LaunchBound | Self::LongTraining | Self::Generation => (1300, 1500),
            Self::GpuBound => (8000, 1500),
            _ => (800, 300),
        }
    }

    /// Returns the seconds after which a process is taken to hang.
    pub fn timeout(self) -> u32 {
        match self {
            Self::TwentyMillion => 240,
            _ => 60,
        }
    }

    /// Returns the tools that run unless `--tools` names others.
    pub fn usual_tools(self) -> Vec<Tool> {
        use Tool::*;
        let everywhere = [Untraced, CountOnly, CuprofNoStacks, Cuprof, OtherCuprof];
        let always_on = [CountOnce, CountOnceWithCalls, CuprofPaused, CuprofDuty, Top];
        let of_pytorch = [TorchProfiler, Proton];
        match self {
            Self::Launches => [&everywhere[..], &[CuprofNoApi, Nsys], &always_on].concat(),
            Self::Threads => [&everywhere[..], &[Nsys]].concat(),
            Self::Graph => [&everywhere[..], &[CuprofWholeGraphs, Nsys, NsysNodes]].concat(),
            Self::LaunchBound => [&everywhere[..], &[Nsys], &of_pytorch, &always_on].concat(),
            Self::GpuBound => [&everywhere[..], &[Nsys], &of_pytorch].concat(),
            Self::Generation => [&everywhere[..], &[NsysNodes], &of_pytorch].concat(),
            Self::LongLaunches => [&everywhere[..], &[CuprofDuty]].concat(),
            Self::LongTraining => vec![Untraced, Cuprof, OtherCuprof, CuprofDuty],
            Self::TwentyMillion => vec![Cuprof],
        }
    }

    fn can_run_under(self, tool: Tool) -> bool {
        match tool {
            Tool::TorchProfiler | Tool::Proton => self.kernels_in_iteration().is_none(),
            Tool::CuprofWholeGraphs => self == Self::Graph,
            Tool::NsysNodes => matches!(self, Self::Graph | Self::Generation),
            Tool::Nsys => self != Self::Generation,
            _ if tool.is_paused() || tool == Tool::Top => !self.is_sustained(),
            _ => true,
        }
    }

    /// Returns the tools of `chosen` that are installed and suit the workload. Choosing none means
    /// the usual ones.
    pub fn runnable_tools(self, kit: &Kit, chosen: &[Tool]) -> Result<Vec<Tool>> {
        let name = self.name();
        let mut tools = if chosen.is_empty() {
            self.usual_tools()
        } else {
            chosen.to_vec()
        };
        tools.sort();
        tools.dedup();
        tools.retain(|&tool| self.can_run_under(tool));
        tools.retain(|&tool| tool != Tool::OtherCuprof || kit.other_cuprof.is_some());
        if tools.iter().any(|tool| tool.is_nsys()) && kit.nsys.is_none() {
            eprintln!("{name}: nsys is not run: it is not on the PATH, nor in {NSIGHT_COMPUTE}");
            tools.retain(|tool| !tool.is_nsys());
        }
        ensure!(!tools.is_empty(), "none of those tools can run {name}");
        Ok(tools)
    }
}
