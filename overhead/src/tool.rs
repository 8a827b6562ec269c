//! What a workload runs under.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::kit::Kit;
use crate::value_name::name_of;

/// Where a tool leaves its trace, within the folder of the run.
pub const OUTPUT: &str = "trace";
pub const RECORDING: &str = "trace/run.cuprof";

/// When [`Tool::CuprofStopped`] stops. CUDA has to have started by then.
pub const STOP_SECONDS: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Untraced,
    /// Untraced, with the pause that cuprof-stopped needs
    UntracedWaiting,
    /// A client of CUPTI that counts the records that cuprof asks for
    CountOnly,
    Cuprof,
    /// The build that --other-cuprof names
    OtherCuprof,
    /// cuprof --api none
    CuprofNoApi,
    /// cuprof --graphs whole
    CuprofWholeGraphs,
    /// cuprof --duty 5%
    CuprofDuty,
    /// cuprof --duration, which has run out before the timing starts
    CuprofStopped,
    /// Nsight Systems, tracing CUDA alone
    Nsys,
    /// torch.profiler, tracing CUDA alone
    TorchProfiler,
    /// Triton's profiler
    Proton,
}

impl Tool {
    pub fn name(self) -> String {
        name_of(self)
    }

    pub fn writes_a_trace(self) -> bool {
        !matches!(
            self,
            Self::Untraced | Self::UntracedWaiting | Self::CountOnly
        )
    }

    pub fn traces_throughout(self) -> bool {
        !matches!(self, Self::CuprofDuty | Self::CuprofStopped)
    }

    /// Returns the build of cuprof that the tool runs, if any.
    pub fn cuprof(self, kit: &Kit) -> Option<&Path> {
        match self {
            Self::Cuprof
            | Self::CuprofNoApi
            | Self::CuprofWholeGraphs
            | Self::CuprofDuty
            | Self::CuprofStopped => Some(&kit.cuprof),
            Self::OtherCuprof => kit.other_cuprof.as_deref(),
            _ => None,
        }
    }

    /// Returns a command that runs the program under this tool, both pinned to the kit's cores.
    pub fn command(self, kit: &Kit, program: &[OsString]) -> Result<Command> {
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &kit.setup.cores]);
        command.env_remove("CUDA_INJECTION64_PATH");
        command.env_remove("NVTX_INJECTION64_PATH");

        if let Some(cuprof) = self.cuprof(kit) {
            command.arg(cuprof).args(["record", "--output", RECORDING]);
        }
        match self {
            Self::CountOnly => command
                .env("CUDA_INJECTION64_PATH", &kit.count_only)
                .env("CUPTI_PATH", kit.cupti),
            Self::Cuprof | Self::OtherCuprof => command.arg("--"),
            Self::CuprofNoApi => command.args(["--api=none", "--"]),
            Self::CuprofWholeGraphs => command.args(["--graphs=whole", "--"]),
            Self::CuprofDuty => command.args(["--duty=5%", "--"]),
            Self::CuprofStopped => command.args([&format!("--duration={STOP_SECONDS}"), "--"]),
            Self::Nsys => command
                .arg(kit.nsys.as_ref().context("there is no nsys")?)
                .args(["profile", "--trace=cuda", "--sample=none"])
                .args(["--cpuctxsw=none", &format!("--output={OUTPUT}/run")]),
            Self::Untraced | Self::UntracedWaiting | Self::TorchProfiler | Self::Proton => {
                &mut command
            }
        };

        command.args(program);
        match self {
            Self::UntracedWaiting | Self::CuprofStopped => {
                command.arg((STOP_SECONDS + 0.5).to_string())
            }
            Self::TorchProfiler => command.args(["--profiler=torch", "--folder", OUTPUT]),
            Self::Proton => command.args(["--profiler=proton", "--folder", OUTPUT]),
            _ => &mut command,
        };
        Ok(command)
    }
}
