//! `cuprof record`: runs a command, and writes what the agents in its processes send.

mod agent;
mod args;
mod collector;
mod counters;
mod device_watch;
mod hang_notices;
mod output;
pub mod pausing;
pub mod procfs;
mod program;
mod relay;
mod sampling;
mod saved;
mod schedule;
mod server;
mod shared;
mod sockets;
mod summary;
mod uninjected;
mod uvx;
pub mod witness;

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result};
use cuprof_agent::clock::Clock;
use cuprof_agent::command_line::command_line;
use cuprof_agent::protocol::{Config, Measuring};
use cuprof_format::Run;

use crate::terminal::say;
use crate::{missing_program, os};
pub use args::Args;
use args::Graphs;
use collector::Collector;
pub use counters::try_counters;
use output::Output;
pub use output::host;
use pausing::Answer;
use program::Program;
use saved::Saved;
use schedule::Schedule;
use server::Server;
use summary::Follower;
use uninjected::UninjectedScan;

/// The driver and NVTX load the library that these variables name.
const INJECTION_VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];

/// `tip_for_missing` may have advice about a program that does not exist.
pub fn main(args: &Args, tip_for_missing: fn(&OsStr) -> Option<String>) -> Result<ExitCode> {
    // stderr stays open for the summary. If this fails, a pipe closes only when cuprof ends.
    let release_pipes = || {
        drop(os::descriptors::release_inherited_pipes(
            nix::libc::STDERR_FILENO,
        ))
    };
    let Recorded {
        mut saved,
        program,
        follower,
    } = match record(args, release_pipes) {
        Ok(recorded) => recorded,
        Err(error) => {
            let cannot_run: program::CannotRun = error.downcast()?;
            let program = &args.command[0];
            let tip = if cannot_run.is_missing() {
                tip_for_missing(program)
            } else {
                missing_program::tip_for_script(program)
            };
            match tip {
                Some(tip) => say(format_args!("{cannot_run}\n{tip}")),
                None => say(&cannot_run),
            }
            return Ok(cannot_run.status());
        }
    };
    let is_running = !program.has_ended();
    let print_error = |error| say(format_args!("{error:#}"));
    let summarized = saved
        .recover()
        .and_then(|()| summary::print(&saved.path, follower));
    summarized.unwrap_or_else(print_error);
    let status = program.wait();
    if is_running {
        saved.recover().unwrap_or_else(print_error);
    }
    Ok(exit_like(status))
}

/// A finished recording. With `--duration`, the program may still be running.
#[derive(Debug)]
pub struct Recorded {
    pub saved: Saved,
    pub program: Program,
    follower: Option<Follower>,
}

/// Starts the program and records it. Calls `on_start` once the program has started.
pub fn record(args: &Args, on_start: impl FnOnce()) -> Result<Recorded> {
    args.check()?;
    let own_file = env::current_exe().context("cannot find cuprof's own file")?;
    warn_of_setup(args, &own_file);
    // CUDA starts threads, which must not take the program's signals.
    let _reservation = os::signals::blocked_during(|| args.counters.reserve());
    let measuring = os::signals::blocked_during(|| args.counters.measuring())?;
    let samplers = os::signals::blocked_during(|| args.counters.samplers())?;
    let output = Output::create(args.output.as_deref(), args.force)?;

    // Every thread that starts after this inherits the mask.
    let signals = relay::block_signals()?;
    let (config, started) = (configure_agents(args, measuring)?, SystemTime::now());
    let start = args.delay.unwrap_or(0);
    let schedule = Schedule {
        clock: config.clock,
        start,
        end: args.duration.map_or(u64::MAX, |duration| start + duration),
        duty: args.duty,
    };
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    command.envs(uvx::users_path(&own_file).map(|path| ("PATH", path)));
    os::descriptors::raise_limit_except_for(&mut command);
    let server =
        Server::start(&config, schedule, args.paused).context("cannot listen for the program")?;
    listen_for_pauses(args, &output, &server)?;
    command.envs(INJECTION_VARIABLES.map(|name| (name, &own_file)));
    command.env(Config::VARIABLE, serde_json::to_string(&config)?);
    let program = Program::start(command, signals, server.waker())?;
    on_start();

    // From here on, no failure may keep cuprof from waiting for the program.
    let saved = output.keep();
    let run = describe_run(args, &config, started);
    let uninjected_scan = UninjectedScan::new(program.pid, &own_file, &config);
    let mut follower = None;
    let collected = Collector::new(
        &saved.file,
        run,
        schedule,
        &program,
        uninjected_scan,
        args.child_arguments,
    )
    .and_then(|collector| {
        follower = Follower::start(&saved.file, config.clock).ok();
        collector.run(server, samplers)
    });
    if let Err(error) = collected {
        say(format_args!(
            "cannot write {:?}: {error}\nThe recording ends here, and the program runs on.",
            saved.path
        ));
    }
    Ok(Recorded {
        saved,
        program,
        follower,
    })
}

fn describe_run(args: &Args, config: &Config, started: SystemTime) -> Run {
    let since_1970 = started.duration_since(SystemTime::UNIX_EPOCH);
    let mut run = Run::default();
    run.cuprof = env!("CARGO_PKG_VERSION").into();
    run.command = command_line(&args.command);
    run.host = output::host();
    run.started = since_1970.map_or(0, |time| time.as_nanos() as u64);
    run.api = config.api;
    run.explained = args.counters.explained();
    run.measures = config.measuring.is_some() && run.explained.is_none();
    run.graphs = config.graphs;
    run.stacks = config.stacks;
    run.delay = args.delay.unwrap_or(0);
    run.duty = args.duty;
    run
}

fn configure_agents(args: &Args, measuring: Option<Measuring>) -> Result<Config> {
    let random = || getrandom::u64().map_err(anyhow::Error::msg);
    Ok(Config {
        socket: random()?,
        secret: random()?,
        recorder: std::process::id(),
        clock: Clock::start(),
        api: args.api.into(),
        graphs: args.graphs.into(),
        stacks: args.stacks(),
        stores_source: args.source,
        has_duty: args.duty.is_some(),
        has_duration: args.duration.is_some(),
        profiler_api: args.profiler_api,
        measuring,
    })
}

/// Listens for `cuprof pause` and `cuprof resume`. A failure is an error only under `--paused`,
/// where nothing would ever be recorded.
fn listen_for_pauses(args: &Args, output: &Output, server: &Server) -> Result<()> {
    let (graphs, switch) = (args.graphs, server.pause_switch());
    let handle = move |command| match graphs {
        Graphs::Nodes => switch(command),
        Graphs::Whole => Answer::TracesWholeGraphs,
    };
    let listening = output.file().and_then(|file| pausing::listen(file, handle));
    match listening.context("cannot listen for `cuprof pause` and `cuprof resume`") {
        Err(error) if !args.paused => say(format_args!("{error:#}")),
        listening => listening?,
    }
    Ok(())
}

/// Warns of what may spoil the recording. No warning keeps the command from running.
fn warn_of_setup(args: &Args, own_file: &Path) {
    if Path::new(&args.command[0]).ends_with("srun") {
        say(
            "srun starts its tasks through Slurm, where cuprof cannot follow them\n\
             Put cuprof inside, so that each task writes a file: srun cuprof -- COMMAND",
        );
    }
    if let Err(error) = cuprof_agent::check_loadable(own_file) {
        say(format_args!(
            "injection will fail, since {own_file:?} does not load as a library: {error:#}"
        ));
    }
    if let Some(other) = env::var_os(INJECTION_VARIABLES[0]).filter(|path| !path.is_empty()) {
        say(format_args!(
            "CUDA loads one tool, so cuprof takes the place of {other:?}"
        ));
    }
}

/// Ends cuprof the way that the program ended. A shell stops a loop only for a command that died of
/// the signal itself.
fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // The program's core dump is the one that matters.
        let _ = nix::sys::prctl::set_dumpable(false);
        os::signals::die_of(signal);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(1) as u8)
}
