//! `cuprof record`: runs a command, and writes what the agents in its processes send.

mod collector;
mod counters;
mod device_watch;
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
mod summary;
mod uninjected;
pub mod witness;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::misuse::Misuse;
use crate::options::parse_time;
use crate::os;
use crate::terminal::say;
use collector::Collector;
use counters::CounterArgs;
pub use counters::try_counters;
use cuprof_agent::clock::Clock;
use cuprof_agent::command_line::command_line;
use cuprof_agent::protocol::{Config, Measuring};
use cuprof_format::{ApiDetail, Duty, GraphDetail, Run};
use output::Output;
use pausing::Answer;
use program::Program;
use saved::Saved;
use schedule::Schedule;
use server::Server;
use summary::Follower;
use uninjected::UninjectedScan;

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
    api: Api,
    /// What to record of CUDA graphs
    #[arg(long, value_enum, default_value_t)]
    graphs: Graphs,
    /// Record short windows that make up this share of the time, 0.1% to 50%, and estimate the totals
    #[arg(long, value_name = "PERCENT", value_parser = schedule::parse_duty)]
    #[arg(conflicts_with_all = ["profiler_api", "metrics", "sample"])]
    duty: Option<Duty>,
    /// Start recording this long after the command starts: 10, 1.5s, 200ms, 2min
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    delay: Option<u64>,
    /// Stop after this long and print the summary, while the command runs on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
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

/// The values of `--api`.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Api {
    /// No call. It costs the least, but work cannot be tied to NVTX ranges
    None,
    /// Those that launch, copy, allocate, wait or prepare work
    #[default]
    Launch,
    /// Every call
    All,
}

/// The values of `--graphs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Graphs {
    /// Each kernel, copy and memset in it
    #[default]
    Nodes,
    /// Its start and its end, which costs almost nothing
    Whole,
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
    fn check(&self) -> Result<()> {
        ensure!(
            self.duration != Some(0),
            Misuse("--duration has to be more than 0".into())
        );
        let starts_late = self.delay.is_some() || self.paused || self.profiler_api;
        ensure!(
            self.graphs == Graphs::Nodes || !starts_late && self.duty.is_none(),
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
    let Recorded {
        mut saved,
        program,
        follower,
    } = match record(args, release_pipes) {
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
        .and_then(|()| summary::print(&saved.path, follower));
    summarized.unwrap_or_else(complain);
    let status = program.wait();
    if is_running {
        saved.recover().unwrap_or_else(complain);
    }
    Ok(end_like(status))
}

/// A finished recording. With `--duration`, the program may still be running.
#[derive(Debug)]
pub struct Recorded {
    pub saved: Saved,
    pub program: Program,
    follower: Option<Follower>,
}

/// `on_start` runs once the program has started.
pub fn record(args: &Args, on_start: impl FnOnce()) -> Result<Recorded> {
    args.check()?;
    let own_file = env::current_exe().context("cannot find cuprof's own file")?;
    give_advice(args, &own_file);
    // CUDA starts threads, which must not take the program's signals.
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
    // ANCHOR: start
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    os::descriptors::raise_limit_except_for(&mut command);
    let server =
        Server::start(&config, schedule, args.paused).context("cannot listen for the program")?;
    listen_for_pauses(args, &output, &server)?;
    command.envs(INJECTION_VARIABLES.map(|name| (name, &own_file)));
    command.env(Config::VARIABLE, serde_json::to_string(&config)?);
    let program = Program::start(command, signals, server.waker())?;
    // ANCHOR_END: start
    on_start();

    // From here on, nothing that goes wrong may keep us from waiting for the program.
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
    run.measures = config.measuring.is_some();
    run.graphs = config.graphs;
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
        Graphs::Nodes => switch(order),
        Graphs::Whole => Answer::TracesWholeGraphs,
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
    if let Err(error) = cuprof_agent::check_loadable(own_file) {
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
