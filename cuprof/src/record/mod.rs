//! `cuprof record`: runs a command, and writes what the guests in its processes send.

mod collector;
mod counters;
mod device_watch;
mod lookout;
mod output;
pub mod pausing;
mod procfs;
mod program;
mod relay;
mod sampling;
mod saved;
mod schedule;
mod server;
mod sockets;
pub mod witness;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::clock::{self, Clock};
use crate::command_line::command_line;
use crate::format::{ApiDetail, Duty, GraphDetail, Run};
use crate::link::{Invitation, Measuring};
use crate::misuse::Misuse;
use crate::terminal::say;
use crate::{os, report};
use collector::Collector;
use counters::CounterArgs;
pub use counters::try_counters;
use lookout::Lookout;
use output::Output;
use pausing::Answer;
use program::Program;
use saved::Saved;
use schedule::Schedule;
use server::Server;

/// The driver and NVTX load the library that these name.
const INJECTION_VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];

#[derive(clap::Args, Debug, Default)]
pub struct Args {
    /// The file to write. %h is the host, %r the rank and %p cuprof's process id
    /// [default: cuprof-%h-%r-%p.cuprof]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(short, long, requires = "output")]
    force: bool,
    /// Which calls to CUDA to record
    #[arg(long, value_enum, default_value_t)]
    api: ApiDetail,
    /// What to record of CUDA graphs
    #[arg(long, value_enum, default_value_t)]
    graphs: GraphDetail,
    /// Record short windows that make up this share of the time, 0.1% to 50%, and estimate the totals
    #[arg(long, value_name = "PERCENT", value_parser = schedule::parse_duty)]
    #[arg(conflicts_with_all = ["profiler_api", "metrics", "sample"])]
    duty: Option<Duty>,
    /// Start recording this long after the command starts: 10, 1.5s, 200ms, 2min
    #[arg(long, value_name = "TIME", value_parser = clock::parse)]
    delay: Option<u64>,
    /// Stop after this long and print the summary, while the command runs on
    #[arg(long, value_name = "TIME", value_parser = clock::parse)]
    duration: Option<u64>,
    /// Record nothing until `cuprof resume`
    #[arg(long)]
    paused: bool,
    /// Record only between the program's calls to cudaProfilerStart and cudaProfilerStop
    #[arg(long)]
    profiler_api: bool,
    /// Store the arguments of the command's child processes too, with secrets masked
    #[arg(long)]
    child_arguments: bool,
    /// The command, with its arguments
    #[arg(last = true, required = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    counters: CounterArgs,
}

impl Args {
    fn check(&self) -> Result<()> {
        ensure!(
            self.duration != Some(0),
            Misuse("--duration has to be more than 0".into())
        );
        let starts_late = self.delay.is_some() || self.paused || self.profiler_api;
        ensure!(
            self.graphs == GraphDetail::Nodes || !starts_late && self.duty.is_none(),
            Misuse("--graphs whole has to start with CUDA, so it does not go with --delay, --duty, --paused or --profiler-api".into())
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

pub fn main(args: &Args) -> Result<ExitCode> {
    // The summary goes to stderr. If this fails, a pipe closes only when cuprof ends.
    let release_pipes = || {
        drop(os::descriptors::release_inherited_pipes(
            nix::libc::STDERR_FILENO,
        ))
    };
    let (mut saved, program) = match record(args, release_pipes) {
        Ok(recorded) => recorded,
        Err(error) => {
            let cannot_run: program::CannotRun = error.downcast()?;
            say(&cannot_run);
            return Ok(cannot_run.status());
        }
    };
    let is_running = !program.has_ended();
    let complain = |error| say(format_args!("{error:#}"));
    let summarized = saved
        .recover()
        .and_then(|()| report::summarize(&saved.path));
    summarized.unwrap_or_else(complain);
    let status = program.wait();
    if is_running {
        saved.recover().unwrap_or_else(complain);
    }
    Ok(end_like(status))
}

/// Returns the file when it is finished. With `--duration`, the program may still be running.
/// `on_start` runs once the program has started.
pub fn record(args: &Args, on_start: impl FnOnce()) -> Result<(Saved, Program)> {
    args.check()?;
    let own_file = env::current_exe().context("cannot find cuprof's own file")?;
    give_advice(args, &own_file);
    // CUDA starts threads, which must not take the program's signals.
    let measuring = os::signals::blocked_during(|| args.counters.measuring())?;
    let samplers = os::signals::blocked_during(|| args.counters.samplers())?;
    let output = Output::create(args.output.as_deref(), args.force)?;

    // Every thread that starts after this inherits the mask.
    let signals = relay::block_signals()?;
    let (invitation, started) = (invite(args, measuring)?, SystemTime::now());
    let start = args.delay.unwrap_or(0);
    let schedule = Schedule {
        clock: invitation.clock,
        start,
        end: args.duration.map_or(u64::MAX, |duration| start + duration),
        duty: args.duty,
    };
    // ANCHOR: start
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    os::descriptors::raise_limit_except_for(&mut command);
    let server = Server::start(&invitation, schedule, args.paused)
        .context("cannot listen for the program")?;
    listen_for_pauses(args, &output, &server)?;
    command.envs(INJECTION_VARIABLES.map(|name| (name, &own_file)));
    command.env(Invitation::VARIABLE, serde_json::to_string(&invitation)?);
    let program = Program::start(command, signals, server.waker())?;
    // ANCHOR_END: start
    on_start();

    // From here on, nothing that goes wrong may keep us from waiting for the program.
    let saved = output.keep();
    let run = Run {
        cuprof: env!("CARGO_PKG_VERSION").into(),
        command: command_line(&args.command),
        host: output::host(),
        started: (started.duration_since(SystemTime::UNIX_EPOCH))
            .map_or(0, |it| it.as_nanos() as u64),
        api: args.api,
        measures: invitation.measuring.is_some(),
        graphs: args.graphs,
        delay: start,
        duty: args.duty,
    };
    let lookout = Lookout::new(program.pid, &own_file, &invitation);
    let collected = Collector::new(
        &saved.file,
        run,
        schedule,
        &program,
        lookout,
        args.child_arguments,
    )
    .and_then(|collector| collector.run(server, samplers));
    if let Err(error) = collected {
        say(format_args!(
            "cannot write {:?}: {error}\nThe recording ends here, and the program runs on.",
            saved.path
        ));
    }
    Ok((saved, program))
}

fn invite(args: &Args, measuring: Option<Measuring>) -> Result<Invitation> {
    let random = || getrandom::u64().map_err(anyhow::Error::msg);
    Ok(Invitation {
        socket: random()?,
        secret: random()?,
        recorder: std::process::id(),
        clock: Clock::start(),
        api: args.api,
        graphs: args.graphs,
        has_duty: args.duty.is_some(),
        has_duration: args.duration.is_some(),
        profiler_api: args.profiler_api,
        measuring,
    })
}

/// Failing to is an error only if nothing would be recorded.
fn listen_for_pauses(args: &Args, output: &Output, server: &Server) -> Result<()> {
    let (graphs, switch) = (args.graphs, server.pause_switch());
    let obey = move |order| match graphs {
        GraphDetail::Nodes => switch(order),
        GraphDetail::Whole => Answer::TracesWholeGraphs,
    };
    let listening = output.file().and_then(|it| pausing::listen(it, obey));
    match listening.context("cannot listen for `cuprof pause` and `cuprof resume`") {
        Err(error) if !args.paused => say(format_args!("{error:#}")),
        listening => listening?,
    }
    Ok(())
}

/// None of this keeps the command from running.
fn give_advice(args: &Args, own_file: &Path) {
    if Path::new(&args.command[0]).ends_with("srun") {
        say(
            "srun starts its tasks through Slurm, where cuprof cannot follow them\n\
             Put cuprof inside, so that each task writes a file: srun cuprof -- COMMAND",
        );
    }
    if let Err(error) = os::check_loadable(own_file) {
        say(format_args!(
            "injection will fail, since {own_file:?} does not load as a library: {error:#}"
        ));
    }
    if let Some(other) = env::var_os(INJECTION_VARIABLES[0]).filter(|it| !it.is_empty()) {
        say(format_args!(
            "CUDA loads one tool, so cuprof takes the place of {other:?}"
        ));
    }
}

/// A shell stops a loop only for a command that died of the signal itself.
fn end_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // The program's core dump is the one that matters.
        let _ = nix::sys::prctl::set_dumpable(false);
        os::signals::die_of(signal);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(1) as u8)
}
