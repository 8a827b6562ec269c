//! What is timed.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::kit::{Kit, NSIGHT_COMPUTE};
use crate::process::stdout_of;
use crate::tool::Tool;
use crate::value_name::name_of;

pub const KERNELS_IN_GRAPH: u32 = 100;

const LAUNCHES: &str = include_str!("../programs/launches.cu");
const TRAINING: &str = include_str!("../programs/training.py");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// 400,000 empty kernels, launched from one thread
    Launches,
    /// The same, shared among four threads
    Threads,
    /// 10,000 replays of a graph of 100 empty kernels
    Graph,
    /// 100 steps of a small transformer in PyTorch, which wait for the host
    LaunchBound,
    /// 25 steps of a large one, which wait for the GPU
    GpuBound,
    /// Ten times `launches`, for --duty, and to see whether memory grows
    LongLaunches,
    /// Ten times `launch-bound`, for --duty
    LongTraining,
    /// 20 million launches, to see whether any is lost
    TwentyMillion,
}

/// A workload's command line.
#[derive(Debug)]
pub struct Program {
    pub words: Vec<OsString>,
}

impl Workload {
    pub const USUAL: [Self; 5] = [
        Self::Launches,
        Self::Threads,
        Self::Graph,
        Self::LaunchBound,
        Self::GpuBound,
    ];

    pub fn name(self) -> String {
        name_of(self)
    }

    /// Returns the unit for the time of a kernel or a step, and how many of it make a second.
    pub fn unit(self) -> (&'static str, f64) {
        match self {
            Self::LaunchBound | Self::GpuBound | Self::LongTraining => ("ms a step", 1e3),
            _ => ("µs a kernel", 1e6),
        }
    }

    /// Returns the seconds after which a run is taken to hang.
    pub fn timeout(self) -> u32 {
        match self {
            Self::TwentyMillion => 240,
            _ => 60,
        }
    }

    pub fn tools(self) -> Vec<Tool> {
        use Tool::*;
        let everywhere = [Untraced, CountOnly, Cuprof, OtherCuprof, Nsys];
        match self {
            Self::Launches => [
                &everywhere[..],
                &[CuprofNoApi, UntracedWaiting, CuprofStopped],
            ]
            .concat(),
            Self::Threads => everywhere.into(),
            Self::Graph => [&everywhere[..], &[CuprofWholeGraphs]].concat(),
            Self::LaunchBound | Self::GpuBound => {
                [&everywhere[..], &[TorchProfiler, Proton]].concat()
            }
            Self::LongLaunches => vec![Untraced, CountOnly, Cuprof, CuprofDuty],
            Self::LongTraining => vec![Untraced, Cuprof, CuprofDuty],
            Self::TwentyMillion => vec![Cuprof],
        }
    }

    /// Returns the workload's tools that are installed and among `chosen`. Choosing none means all.
    pub fn runnable_tools(self, kit: &Kit, chosen: &[Tool]) -> Result<Vec<Tool>> {
        let (mut tools, name) = (self.tools(), self.name());
        tools.retain(|tool| chosen.is_empty() || chosen.contains(tool));
        tools.retain(|&tool| tool != Tool::OtherCuprof || kit.other_cuprof.is_some());
        if tools.contains(&Tool::Nsys) && kit.nsys.is_none() {
            eprintln!("{name}: nsys is not run: it is not on the PATH, nor in {NSIGHT_COMPUTE}");
            tools.retain(|&tool| tool != Tool::Nsys);
        }
        ensure!(!tools.is_empty(), "none of those tools can run {name}");
        Ok(tools)
    }

    pub fn prepare(self, kit: &Kit) -> Result<Program> {
        let length = |full: u32| (full / kit.setup.shorten).max(1);
        let program = match self {
            Self::Launches => launches(kit, [length(400_000), 1, 0]),
            Self::Threads => launches(kit, [length(400_000), 4, 0]),
            Self::Graph => launches(kit, [length(1_000_000), 1, KERNELS_IN_GRAPH]),
            Self::LaunchBound => training(kit, [256, 8, 64, length(100)]),
            Self::GpuBound => training(kit, [1024, 16, 512, length(25)]),
            Self::LongLaunches => launches(kit, [length(4_000_000), 1, 0]),
            Self::LongTraining => training(kit, [256, 8, 64, length(1000)]),
            Self::TwentyMillion => launches(kit, [length(20_000_000), 1, 0]),
        };
        program.with_context(|| format!("cannot prepare the workload {}", self.name()))
    }
}

/// The numbers are the kernels, the threads, and the kernels in each graph.
fn launches(kit: &Kit, numbers: [u32; 3]) -> Result<Program> {
    let program = kit.folder().join("launches");
    if !program.exists() {
        let source = program.with_extension("cu");
        fs::write(&source, LAUNCHES)?;
        let mut nvcc = Command::new("nvcc");
        nvcc.args(["-O2", "-std=c++17", "-arch=native", "-o"]);
        stdout_of(nvcc.args([&program, &source]))?;
    }
    Ok(Program::of([program.into()], numbers))
}

/// The numbers are the model's width, the batch's sequences and tokens, and the steps.
fn training(kit: &Kit, numbers: [u32; 4]) -> Result<Program> {
    let script = kit.folder().join("training.py");
    if !script.exists() {
        // This also brings PyTorch into memory, so that the first run is like the others.
        stdout_of(Command::new("python3").args(["-c", "import torch"]))?;
        fs::write(&script, TRAINING)?;
    }
    Ok(Program::of(["python3".into(), script.into()], numbers))
}

impl Program {
    fn of(start: impl Into<Vec<OsString>>, numbers: impl IntoIterator<Item = u32>) -> Self {
        let mut words = start.into();
        words.extend(numbers.into_iter().map(|number| number.to_string().into()));
        Self { words }
    }
}
