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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Untraced,
    /// Untraced, while `cuprof top --json` runs
    Top,
    /// A client of CUPTI that counts the records that cuprof asks for
    CountOnly,
    /// The client, with buffers of 4 MiB
    CountLargeBuffers,
    /// The client, with no promise that its buffers are zeroed
    CountUnzeroed,
    /// The client, with cuprof's clock
    CountMonotonicClock,
    /// The client, with the system's thread ids
    CountSystemThreadIds,
    /// The client, with the GPU's times in pinned memory
    CountPinned,
    /// The client, with a subscription to callbacks
    CountSubscribed,
    /// The client, with a flush twice a second
    CountFlushing,
    /// The client, with user-defined records. It needs CUPTI 13.2
    CountUserDefined,
    /// The client, which has traced once and stopped before the timing starts
    CountOnce,
    /// count-once, with calls in its trace, and an empty callback left on each traced function
    CountOnceWithCalls,
    /// cuprof --stacks none
    CuprofNoStacks,
    Cuprof,
    /// cuprof --stacks native
    CuprofNativeStacks,
    /// The build that --other-cuprof names
    OtherCuprof,
    /// cuprof --api none
    CuprofNoApi,
    /// cuprof --graphs whole
    CuprofWholeGraphs,
    /// cuprof --duty 5%
    CuprofDuty,
    /// cuprof --paused, which is resumed and paused again before the timing starts
    CuprofPaused,
    /// cuprof-paused, with --stacks none
    CuprofPausedNoStacks,
    /// Nsight Systems, tracing CUDA alone
    Nsys,
    /// The same, tracing each node of a graph
    NsysNodes,
    /// torch.profiler, tracing CUDA alone
    TorchProfiler,
    /// Triton's profiler
    Proton,
}

impl Tool {
    pub fn name(self) -> String {
        name_of(self)
    }

    pub fn is_nsys(self) -> bool {
        matches!(self, Self::Nsys | Self::NsysNodes)
    }

    pub fn writes_a_trace(self) -> bool {
        !matches!(self, Self::Untraced | Self::Top) && self.client_variant().is_none()
    }

    /// Returns whether the tool traces one turn, and is paused while the timed turns run.
    pub fn is_paused(self) -> bool {
        matches!(
            self,
            Self::CountOnce
                | Self::CountOnceWithCalls
                | Self::CuprofPaused
                | Self::CuprofPausedNoStacks
        )
    }

    pub fn traces_throughout(self) -> bool {
        !self.is_paused() && self != Self::CuprofDuty
    }

    /// Returns the count-only client's name for this variant of it, if the tool is one.
    pub fn client_variant(self) -> Option<&'static str> {
        Some(match self {
            Self::CountOnly => "",
            Self::CountLargeBuffers => "large-buffers",
            Self::CountUnzeroed => "unzeroed",
            Self::CountMonotonicClock => "monotonic-clock",
            Self::CountSystemThreadIds => "system-thread-ids",
            Self::CountPinned => "pinned",
            Self::CountSubscribed => "subscribed",
            Self::CountFlushing => "flushing",
            Self::CountUserDefined => "user-defined",
            Self::CountOnce => "once",
            Self::CountOnceWithCalls => "once-with-calls",
            _ => return None,
        })
    }

    /// Returns the flags of `cuprof record`, if the tool is that command.
    fn cuprof_flags(self) -> Option<&'static [&'static str]> {
        Some(match self {
            Self::Cuprof | Self::OtherCuprof => &[],
            Self::CuprofNoStacks => &["--stacks=none"],
            Self::CuprofNativeStacks => &["--stacks=native"],
            Self::CuprofNoApi => &["--api=none"],
            Self::CuprofWholeGraphs => &["--graphs=whole"],
            Self::CuprofDuty => &["--duty=5%"],
            Self::CuprofPaused => &["--paused"],
            Self::CuprofPausedNoStacks => &["--paused", "--stacks=none"],
            _ => return None,
        })
    }

    pub fn is_cuprof_record(self) -> bool {
        self.cuprof_flags().is_some()
    }

    /// Returns the build of cuprof that records for the tool, if any.
    pub fn cuprof(self, kit: &Kit) -> Option<&Path> {
        match self {
            Self::OtherCuprof => kit.other_cuprof.as_deref(),
            _ => self.is_cuprof_record().then_some(&kit.cuprof),
        }
    }

    /// Returns a command that runs the program under this tool.
    pub fn command(self, kit: &Kit, program: &[OsString]) -> Result<Command> {
        let mut words = self.launcher(kit)?;
        words.extend_from_slice(program);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command.env_remove("CUDA_INJECTION64_PATH");
        command.env_remove("NVTX_INJECTION64_PATH");

        if let Some(variant) = self.client_variant() {
            command.env("CUDA_INJECTION64_PATH", &kit.count_only);
            command.env("CUPTI_PATH", kit.cupti);
            command.env("COUNT_ONLY_VARIANT", variant);
        } else if self == Self::TorchProfiler {
            command.args(["--profiler=torch", "--folder", OUTPUT]);
        } else if self == Self::Proton {
            command.args(["--profiler=proton", "--folder", OUTPUT]);
        }
        Ok(command)
    }

    /// Returns the words that come before the program's.
    fn launcher(self, kit: &Kit) -> Result<Vec<OsString>> {
        let mut words = Vec::new();
        if let Some((cuprof, flags)) = self.cuprof(kit).zip(self.cuprof_flags()) {
            let arguments = [&["record", "--output", RECORDING], flags, &["--"]].concat();
            words.push(cuprof.into());
            words.extend(arguments.into_iter().map(OsString::from));
        } else if self.is_nsys() {
            let arguments = [
                "profile",
                "--trace=cuda",
                "--sample=none",
                "--cpuctxsw=none",
            ];
            words.push(kit.nsys.as_ref().context("there is no nsys")?.into());
            words.extend(arguments.map(OsString::from));
            if self == Self::NsysNodes {
                words.push("--cuda-graph-trace=node".into());
            }
            words.push(format!("--output={OUTPUT}/run").into());
        }
        Ok(words)
    }
}
