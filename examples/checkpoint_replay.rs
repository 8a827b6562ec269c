//! How do you run a kernel twice, when it changes its own input? Saves the GPU's memory,
//! and restores it before each replay, with no knowledge of the program's buffers.
//!
//! ```text
//! cargo run --example checkpoint_replay
//! cargo run --example checkpoint_replay -- --replays 10
//! ```

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::{Parser, value_parser};
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, LaunchConfig, PushKernelArg};
use cupti_safe::checkpoint::Checkpoint;
use cupti_safe::timing::Timer;
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};

const PTX: &str = include_str!("../kernels/checkpoint_replay.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=checkpoint_replay`";

/// Replays a kernel that changes its input, without a checkpoint and with one.
#[derive(Parser, Serialize)]
struct Args {
    /// How many times to run the kernel each way
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..=1000))]
    replays: u16,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let (plain, restored) = capture::run_or_replay_with(&args, || measure(&args))?;

    if args.json {
        writeln!(
            stdout(),
            "{:#}",
            serde_json::json!({"plain": plain, "restored": restored})
        )?;
    } else {
        print_table(&plain, &restored)?;
    }
    Ok(())
}

/// Returns the runs without a checkpoint, and then those with one.
fn measure(args: &Args) -> Result<(Vec<Run>, Vec<Run>)> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let mut program = Program::new(&context)?;
    let timer = Timer::new(&context).warm_up(0).runs(args.replays.into());

    // ANCHOR: checkpoint
    // 1. Save all of the context's memory, once the input has been uploaded.
    let checkpoint = Checkpoint::save(&context)?;

    // 2. With no restore, each run starts from what the last run left.
    let plain = replay(&timer, || program.run())?;

    // 3. After a restore, each run starts from the input.
    let restored = replay(&timer, || {
        // SAFETY: the program has freed nothing, has no other thread and no pinned memory.
        unsafe { checkpoint.restore() }?;
        program.run()
    })?;
    // ANCHOR_END: checkpoint
    Ok((plain, restored))
}

/// What one run of the kernel worked out, and how long it took.
#[derive(Serialize, Deserialize)]
struct Run {
    steps: u64,
    gpu_ns: u128,
}

fn replay(timer: &Timer, mut run: impl FnMut() -> Result<u64>) -> Result<Vec<Run>> {
    let mut results = Vec::new();
    let times = timer.measure(|| {
        results.push(run()?);
        anyhow::Ok(())
    })?;
    let nanos = times.runs().iter().map(|time| time.as_nanos());
    let runs = results.into_iter().zip(nanos);
    Ok(runs.map(|(steps, gpu_ns)| Run { steps, gpu_ns }).collect())
}

fn print_table(plain: &[Run], restored: &[Run]) -> Result<()> {
    writeln!(
        stdout(),
        "       ---- left to itself ---    ---- restored first ---"
    )?;
    writeln!(
        stdout(),
        "run          steps   took (µs)          steps   took (µs)"
    )?;
    for (number, (plain, restored)) in (1..).zip(plain.iter().zip(restored)) {
        let cells = |run: &Run| format!("{:>14} {:>11.1}", run.steps, run.gpu_ns as f64 / 1e3);
        writeln!(stdout(), "{number:>3} {} {}", cells(plain), cells(restored))?;
    }
    Ok(())
}

/// The program under observation. Its kernel works on `numbers` in place.
struct Program {
    kernel: CudaFunction,
    numbers: CudaSlice<u64>,
    steps: CudaSlice<u32>,
}

impl Program {
    const COUNT: u32 = 1 << 20;

    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let (module, stream) = (context.load_module(PTX.into())?, context.default_stream());
        let numbers: Vec<_> = (1..=u64::from(Self::COUNT)).collect();
        Ok(Self {
            kernel: module.load_function("collatz")?,
            numbers: stream.clone_htod(&numbers)?,
            steps: stream.alloc_zeros(numbers.len())?,
        })
    }

    /// Returns how many steps all the numbers took together.
    fn run(&mut self) -> Result<u64> {
        let stream = self.numbers.stream().clone();
        let mut launch = stream.launch_builder(&self.kernel);
        launch.arg(&mut self.numbers).arg(&mut self.steps);
        // SAFETY: the arguments match the kernel's, and each thread has an element.
        unsafe { launch.launch(LaunchConfig::for_num_elems(Self::COUNT)) }?;
        let steps = stream.clone_dtoh(&self.steps)?;
        Ok(steps.into_iter().map(u64::from).sum())
    }
}
