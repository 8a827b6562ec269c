//! What does tracing cost? The book's page "What tracing costs" has the method.

mod batch;
mod cores;
mod counts;
mod estimate;
mod kit;
mod plan;
mod process;
mod program;
mod results;
mod run;
mod setup;
mod summary;
mod targets;
mod tool;
mod top;
mod value_name;
mod worker;
mod workload;

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use nix::sys::personality::{self, Persona};

use kit::Kit;
use plan::Plan;
use program::Program;
use results::Results;
use tool::Tool;
use workload::Workload;

/// Runs each workload untraced and under each profiler, in processes that take turns, and compares them.
///
/// A round is one process under each tool. Each round is added to the file of results, and the tables cover all that it holds. The status
/// is 1 if a run failed, and says nothing about the targets.
#[derive(Parser)]
struct Args {
    #[arg(value_name = "WORKLOAD", value_enum, default_values_t = Workload::USUAL)]
    workloads: Vec<Workload>,
    /// The file to add the rounds to
    #[arg(long, value_name = "FILE", default_value = "overhead.jsonl")]
    results: PathBuf,
    /// The time for the whole run, which the workloads share
    #[arg(long, default_value = "540")]
    seconds: NonZeroU32,
    /// End a process that takes longer to start, to take a turn or to end [default: 60, or 240 for twenty-million]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
    /// Stop each workload after this many rounds, even if there is time left
    #[arg(long)]
    rounds: Option<NonZeroU32>,
    /// Keep at most this many processes alive at once, but at least a round's [default: 48, or as many as fit in memory]
    #[arg(long, value_name = "COUNT")]
    processes: Option<NonZeroU32>,
    /// Run these tools, and not the workload's usual ones
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tools: Vec<Tool>,
    /// The CPU cores to use, as taskset takes them. The last ones launch [default: all]
    #[arg(long, value_name = "LIST")]
    cores: Option<String>,
    /// Divide each turn's length by this, for a quick try
    #[arg(long, value_name = "FACTOR", default_value = "1")]
    shorten: NonZeroU32,
    /// Another build of cuprof, to run beside this one
    #[arg(long, value_name = "FILE", required_if_eq("tools", "other-cuprof"))]
    other_cuprof: Option<PathBuf>,
    /// Run nothing, and print the tables of these files of results. It needs no GPU
    #[arg(long, value_name = "FILE", num_args = 1.., exclusive = true)]
    table: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if !args.table.is_empty() {
        return print_tables(&args.table);
    }

    let deadline = Instant::now() + Duration::from_secs(args.seconds.get().into());
    let kit = Kit::find(
        args.cores.clone(),
        args.other_cuprof.clone(),
        args.shorten.get(),
    )?;
    // Whatever is missing is found before the first run, since they take minutes.
    let mut programs = Vec::new();
    for &workload in &args.workloads {
        let tools = workload.runnable_tools(&kit, &args.tools)?;
        programs.push((Program::prepare(workload, &kit)?, tools));
    }
    let plans = (programs.iter()).flat_map(|(program, tools)| plans_of(program, tools, &args));
    let mut results = Results::open(&args.results)?;

    fix_addresses();
    let is_whole = run_all(plans.collect(), deadline, &kit, &mut results)?;
    print_tables(&[args.results])?;
    ensure!(is_whole, "some runs failed: their messages are above");
    Ok(())
}

/// Returns the plans of one workload. `cuprof top` would disturb other tools, so it has its own.
fn plans_of<'a>(program: &'a Program, tools: &[Tool], args: &Args) -> Vec<Plan<'a>> {
    let (top, mut others): (Vec<Tool>, _) = tools.iter().partition(|&&tool| tool == Tool::Top);
    // The plan of `cuprof top` has untraced phases of its own.
    if !top.is_empty() && others == [Tool::Untraced] {
        others.clear();
    }
    let timeout = (args.timeout).map_or(program.workload.timeout(), NonZeroU32::get);
    let plan = |tools| Plan {
        program,
        tools,
        timeout: Duration::from_secs(timeout.into()),
        rounds: args.rounds.map_or(u32::MAX, NonZeroU32::get) as usize,
        processes: args.processes.map(|count| count.get() as usize),
    };
    let groups = [others, top].into_iter().filter(|tools| !tools.is_empty());
    groups.map(plan).collect()
}

/// Gives each plan an equal share of the time that is left, and returns whether every run worked.
fn run_all(plans: Vec<Plan>, deadline: Instant, kit: &Kit, results: &mut Results) -> Result<bool> {
    let (count, mut is_whole) = (plans.len(), true);
    for (index, plan) in plans.into_iter().enumerate() {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() && index > 0 {
            eprintln!("{}: there is no time left", plan.program.workload.name());
            continue;
        }
        let own_deadline = Instant::now() + left / (count - index) as u32;
        plan.program.cores.move_to_background()?;
        is_whole &= if plan.tools == [Tool::Top] {
            top::run(&plan, own_deadline, kit, results)?
        } else {
            plan.run(own_deadline, kit, results)?
        };
    }
    Ok(is_whole)
}

/// Turns address randomization off for the processes that we start. With it, one process is a few
/// percent faster than the next.
fn fix_addresses() {
    let add_flag = |persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE);
    if let Err(error) = personality::get().and_then(add_flag) {
        eprintln!("addresses stay random, which widens the intervals: {error}");
    }
}

fn print_tables(files: &[PathBuf]) -> Result<()> {
    let rounds = results::read(files)?;
    ensure!(!rounds.is_empty(), "there are no results in {files:?}");
    match io::stdout().write_all(summary::of(&rounds).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
