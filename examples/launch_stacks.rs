//! Which line of the program launched each kernel? Takes the host's call stack at each launch, and
//! adds up the GPU's time by line.
//!
//! ```text
//! cargo run --example launch_stacks
//! cargo run --example launch_stacks -- --whole-stacks
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{Write, stdout};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cupti_safe::activity::{Kind, Record, Trace};
use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::stacks::{Frame, Stack};
use cupti_safe::{Device, Error, Functions};
use serde::Serialize;

const PTX: &str = include_str!("../kernels/kernel_timing.ptx");
const CAPTURED: &str = "book/src/output/cupti-13/launch_stacks.txt";

/// Shows the GPU's time for each line of a program that launches one kernel from several.
#[derive(Parser)]
struct Args {
    /// Show every frame, those of libraries too
    #[arg(long)]
    whole_stacks: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Total {
    launches: u64,
    gpu_ns: u128,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let solver = Solver::new(&context)?;

    // ANCHOR: take
    // 1. A launch's callback runs on the launching thread, so that thread's stack is the launch's.
    let (sender, launches) = mpsc::channel();
    let on_entry = move |call: &Call| sender.send((call.correlation_id(), Stack::native()));
    let callbacks = Callbacks::builder()
        .on_call(Functions::driver_launches(), on_entry, |_, _| {})
        .start()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    solver.solve()?;
    let log = trace.finish()?;
    callbacks.finish()?;
    // ANCHOR_END: take
    ensure!(log.loss().is_nothing(), "the trace lost {}", log.loss());

    // ANCHOR: join
    // 2. A kernel has its launch's correlation id. Equal stacks are equal keys.
    let stacks: HashMap<_, _> = launches.try_iter().collect();
    let mut totals = BTreeMap::<Stack, Total>::new();
    for record in log.records() {
        if let Record::Kernel(kernel) = record {
            let took = kernel.duration().context("a kernel has no times")?;
            let total = totals.entry(stacks[&kernel.correlation_id()]).or_default();
            total.launches += 1;
            total.gpu_ns += took.as_nanos();
        }
    }

    // 3. Names and lines are slow to look up, so that is done once for each stack.
    let mut rows = Vec::new();
    for (stack, total) in totals {
        let mut frames = stack.frames();
        frames.retain(|frame| args.whole_stacks || is_own(frame));
        ensure!(!frames.is_empty(), "this build has no debug information");
        rows.push((total, frames));
    }
    // ANCHOR_END: join

    rows.sort_by_key(|(total, _)| Reverse(total.gpu_ns));
    if args.json {
        print_json(&rows)
    } else {
        print_table(&rows)
    }
}

// ANCHOR: own
/// Every launch goes through `Solver::run`, so that line would explain nothing.
fn is_own(frame: &Frame) -> bool {
    frame.file().is_some_and(|file| file.ends_with(file!())) && short_name(frame) != "run"
}
// ANCHOR_END: own

fn short_name(frame: &Frame) -> &str {
    frame.function().rsplit("::").next().unwrap_or_default()
}

fn print_table(rows: &[(Total, Vec<Frame>)]) -> Result<()> {
    writeln!(stdout(), "GPU time (µs)   launches   line   function")?;
    for (total, frames) in rows {
        let micros = total.gpu_ns as f64 / 1e3;
        let mut numbers = format!("{micros:>13.1} {:>10}", total.launches);
        for (depth, frame) in frames.iter().enumerate() {
            let line = frame.line().map_or("-".into(), |line| line.to_string());
            let role = if depth == 0 { "" } else { "  called by " };
            writeln!(
                stdout(),
                "{numbers:24} {line:>6}   {role}{}",
                short_name(frame)
            )?;
            numbers.clear();
        }
    }
    Ok(())
}

fn print_json(rows: &[(Total, Vec<Frame>)]) -> Result<()> {
    let describe = |frame: &Frame| serde_json::json!({"function": frame.function(), "file": frame.file(), "line": frame.line()});
    let stacks = rows.iter().map(|(total, frames)| {
        let frames: Vec<_> = frames.iter().map(describe).collect();
        serde_json::json!({"launches": total.launches, "gpu_ns": total.gpu_ns, "frames": frames})
    });
    let stacks: Vec<_> = stacks.collect();
    Ok(writeln!(
        stdout(),
        "{:#}",
        serde_json::json!({"stacks": stacks})
    )?)
}

/// The program under observation. All of its work is one kernel, which runs for a given time.
struct Solver {
    stream: Arc<CudaStream>,
    spin: CudaFunction,
}

impl Solver {
    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        Ok(Self {
            stream: context.default_stream(),
            spin: context.load_module(PTX.into())?.load_function("spin")?,
        })
    }

    // ANCHOR: program
    fn solve(&self) -> Result<()> {
        for _ in 0..std::hint::black_box(10) {
            self.smooth(100)?; // The fine grid.
            self.smooth(25)?; // The coarse grid.
            self.run(50)?; // The residual.
        }
        Ok(self.stream.synchronize()?)
    }

    fn smooth(&self, microseconds: u32) -> Result<()> {
        for _ in 0..std::hint::black_box(3) {
            self.run(microseconds)?; // One sweep.
        }
        Ok(())
    }
    // ANCHOR_END: program

    fn run(&self, microseconds: u32) -> Result<()> {
        let nanoseconds = 1000 * microseconds;
        let mut launch = self.stream.launch_builder(&self.spin);
        launch.arg(&nanoseconds);
        // SAFETY: the kernel takes one `unsigned`, and touches no memory.
        unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }?;
        Ok(())
    }
}
