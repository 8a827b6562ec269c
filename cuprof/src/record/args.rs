//! The flags of `cuprof record`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueHint;
use cuprof_format::{ApiDetail, Duty, GraphDetail, StackDetail};

use super::counters::CounterArgs;
use super::schedule;
use crate::misuse::Misuse;
use crate::options::parse_time;
use crate::recordings;

#[derive(clap::Args, Debug, Default)]
pub struct Args {
    /// The file to write. %h is the host, %r the rank and %p cuprof's process id
    /// [default: cuprof-%h-%r-%p.cuprof]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace the file that -o names, if it exists
    #[arg(short, long, requires = "output")]
    pub(super) force: bool,
    /// Which calls to CUDA to record
    #[arg(long, value_enum, default_value_t)]
    pub(super) api: Api,
    /// What to record of CUDA graphs
    #[arg(long, value_enum, default_value_t)]
    pub(super) graphs: Graphs,
    /// Which of the host's frames to record at each launch, copy, allocation and wait
    /// [default: python, or none with --api none]
    #[arg(long, value_enum)]
    stacks: Option<Stacks>,
    /// Store the text of your own lines in the recording, so that a report shows it on any machine
    #[arg(long)]
    pub(super) source: bool,
    /// Record short windows that make up this share of the time, 0.1% to 50%, and estimate the totals
    #[arg(long, value_name = "PERCENT", value_parser = schedule::parse_duty)]
    #[arg(conflicts_with_all = ["profiler_api", "measuring", "sample"])]
    pub(super) duty: Option<Duty>,
    /// Start recording this long after the command starts: 10, 1.5s, 200ms, 2min
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) delay: Option<u64>,
    /// Stop after this long and print the summary, while the command runs on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) duration: Option<u64>,
    /// Record nothing until `cuprof resume`
    #[arg(long)]
    pub(super) paused: bool,
    /// Record only between the program's calls to cudaProfilerStart and cudaProfilerStop
    #[arg(long)]
    pub(super) profiler_api: bool,
    /// Store the arguments of the command's child processes too, with secrets masked
    #[arg(long)]
    pub(super) child_arguments: bool,
    /// The command, with its arguments. Put -- before one that has a subcommand's name
    #[arg(trailing_var_arg = true, required = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub(super) counters: CounterArgs,
}

/// The values of `--api`.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Api {
    /// No call. It costs the least, but work cannot be tied to NVTX ranges or lines
    None,
    /// Those that launch, copy, allocate, wait or prepare work
    #[default]
    Launch,
    /// Every call
    All,
}

/// The values of `--graphs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Graphs {
    /// Each kernel, copy and memset in it
    #[default]
    Nodes,
    /// Its start and its end, which costs far less
    Whole,
}

/// The values of `--stacks`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Stacks {
    /// No frame
    None,
    /// Python's frames, in the processes that run Python
    Python,
    /// Those, and the frames of C, C++ and Rust. Compile with -g to get their lines
    Native,
}

impl From<Api> for ApiDetail {
    fn from(api: Api) -> Self {
        match api {
            Api::None => Self::None,
            Api::Launch => Self::Launch,
            Api::All => Self::All,
        }
    }
}

impl From<Graphs> for GraphDetail {
    fn from(graphs: Graphs) -> Self {
        match graphs {
            Graphs::Nodes => Self::Nodes,
            Graphs::Whole => Self::Whole,
        }
    }
}

impl Args {
    pub(super) fn stacks(&self) -> StackDetail {
        match (self.stacks, self.api) {
            (Some(Stacks::None), _) | (_, Api::None) => StackDetail::None,
            (Some(Stacks::Native), _) => StackDetail::Native,
            (Some(Stacks::Python) | None, _) => StackDetail::Python,
        }
    }

    /// Rejects the misuses that clap cannot see.
    pub(super) fn check(&self) -> Result<()> {
        let program = Path::new(&self.command[0]);
        ensure!(
            !recordings::is_file_of_one(program),
            Misuse(format!(
                "{program:?} is a recording, and not a program. Read it with `cuprof report FILE` or `cuprof export FILE -o OUT`"
            ))
        );
        ensure!(
            self.duration != Some(0),
            Misuse("--duration has to be more than 0".into())
        );
        let wants_stacks = self.source || self.stacks.is_some_and(|stacks| stacks != Stacks::None);
        ensure!(
            !wants_stacks || self.stacks() != StackDetail::None,
            Misuse("stacks are recorded with calls, so --stacks and --source do not go with --api none, nor --source with --stacks none".into())
        );
        let starts_late = self.delay.is_some() || self.paused || self.profiler_api;
        ensure!(
            self.graphs == Graphs::Nodes || !starts_late && self.duty.is_none(),
            Misuse("--graphs whole has to start with CUDA, so it does not go with --delay, --duty, --paused or --profiler-api".into())
        );
        ensure!(
            self.graphs == Graphs::Nodes || !self.counters.explain,
            Misuse(
                "--explain needs each kernel's time, so it does not go with --graphs whole".into()
            )
        );
        ensure!(
            self.output.as_deref() != Some(Path::new("-")),
            Misuse(
                "a recording cannot go to stdout, which is the command's: give -o a file".into()
            )
        );
        Ok(())
    }
}
