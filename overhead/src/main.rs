//! What does tracing cost? The book's page "What tracing costs" has the method.

mod counts;
mod estimate;
mod kit;
mod process;
mod results;
mod rounds;
mod run;
mod setup;
mod summary;
mod targets;
mod tool;
mod value_name;
mod workload;

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;

use kit::Kit;
use results::Results;
use rounds::Plan;
use tool::Tool;
use workload::Workload;

/// Runs each workload untraced and under each profiler, round after round, and compares them.
///
/// Each round is added to the file of results, and the tables cover all that it holds. The status
/// is 1 if a run failed, and says nothing about the targets.
#[derive(Parser)]
struct Args {
    #[arg(value_name = "WORKLOAD", value_enum, default_values_t = Workload::USUAL)]
    workloads: Vec<Workload>,
    /// The file to add the rounds to
    #[arg(long, value_name = "FILE", default_value = "overhead.jsonl")]
    results: PathBuf,
    /// The time for each workload
    #[arg(long, default_value = "210")]
    seconds: NonZeroU32,
    /// End a single run that takes longer [default: 60, or 240 for twenty-million]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
    /// Stop each workload after this many rounds, even if there is time left
    #[arg(long)]
    rounds: Option<NonZeroU32>,
    /// Run only these tools
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tools: Vec<Tool>,
    /// The CPU cores for each program and its profiler, as taskset takes them [default: the last six]
    #[arg(long, value_name = "LIST")]
    cores: Option<String>,
    /// Divide each workload's length by this, for a quick try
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

    let kit = Kit::find(args.cores, args.other_cuprof, args.shorten.get())?;
    // Whatever is missing is found before the first run, since they take minutes.
    let mut plans = Vec::new();
    for workload in args.workloads {
        let timeout = args.timeout.map_or(workload.timeout(), NonZeroU32::get);
        plans.push(Plan {
            workload,
            tools: workload.runnable_tools(&kit, &args.tools)?,
            program: workload.prepare(&kit)?,
            time: Duration::from_secs(args.seconds.get().into()),
            timeout: Duration::from_secs(timeout.into()),
            rounds: args.rounds.map_or(u32::MAX, NonZeroU32::get),
        });
    }
    let mut results = Results::open(&args.results)?;

    let mut is_whole = true;
    for plan in plans {
        is_whole &= plan.run(&kit, &mut results)?;
    }
    print_tables(&[args.results])?;
    ensure!(is_whole, "some runs failed: their messages are above");
    Ok(())
}

fn print_tables(files: &[PathBuf]) -> Result<()> {
    let rounds = results::read(files)?;
    ensure!(!rounds.is_empty(), "there are no results in {files:?}");
    match io::stdout().write_all(summary::of(&rounds).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
