//! What did the hardware do in each phase of a program? Reads counters over named,
//! nested ranges. The program repeats its own work, once for each pass.
//!
//! ```text
//! cargo run --example userrange_profiling
//! cargo run --example userrange_profiling -- --depth 2 --metrics memory
//! ```

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Parser;
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, LaunchConfig, PushKernelArg};
use cupti_safe::range_profiler::{Pass, Profile, RangeMode, RangeProfiler};
use cupti_safe::{Device, Error, capture};
use serde::Serialize;
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/userrange_profiling.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=userrange_profiling`";
const METRICS: &str = "sm_cta_launched, warps_launched, flop_count_sp_fma, sm_efficiency";

/// Shows hardware counters for the named phases of a program.
#[derive(Parser, Serialize)]
struct Args {
    /// What to measure: metrics, nvprof's names, or the sets memory, compute and occupancy
    #[arg(long, value_name = "A,B", default_value = METRICS)]
    metrics: String,
    /// How many levels of ranges to measure
    #[arg(long, default_value_t = 3)]
    depth: usize,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let (profile, passes) = capture::run_or_replay_with(&args, || measure(&args))?;

    if args.json {
        print_json(&profile, passes)?;
    } else {
        print_table(&profile)?;
        let (each, depth) = (profile.plan().pass_count(), args.depth);
        writeln!(
            stdout(),
            "\nPasses: {passes} ({each} for the metrics, times {depth} for the levels)."
        )?;
    }
    Ok(())
}

/// Returns the profile, and how many passes the program ran for it.
fn measure(args: &Args) -> Result<(Profile, usize)> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let mut solver = Solver::new(&context)?;

    // ANCHOR: replay
    // 1. Name the metrics, and say how deep the ranges go.
    let mut replay = RangeProfiler::builder(&context)
        .metrics([&args.metrics])
        .depth(args.depth)
        .start_user_replay(RangeMode::Named)?;
    let passes = replay.pass_count();

    // 2. Do the same work in every pass, from the same input.
    while let Some(pass) = replay.next_pass()? {
        solver.reset()?; // The reset is in no range, so it is not counted.
        step(pass, &solver)?;
    }

    // 3. Only now are the values known.
    let profile = replay.finish()?;
    // ANCHOR_END: replay
    Ok((profile, passes))
}

// ANCHOR: ranges
/// Runs one step of a solver. The numbers are the blocks and the rounds of each launch.
fn step(pass: Pass, solver: &Solver) -> Result<()> {
    pass.range("step", || {
        pass.range("prepare", || solver.launch(4096, 1))?;
        pass.range("solve", || {
            for _ in 0..3 {
                pass.range("sweep", || solver.launch(4096, 100))?;
            }
            pass.range("boundary", || solver.launch(8, 2000))
        })
    })
}
// ANCHOR_END: ranges

fn print_table(profile: &Profile) -> Result<()> {
    let quantities = profile.plan().quantities();
    let widths: Vec<_> = quantities
        .iter()
        .map(|quantity| quantity.name().len().max(14))
        .collect();
    let print_row = |head: &str, cells: Vec<String>| {
        let cells = cells.iter().zip(&widths);
        let cells = cells.map(|(cell, &width)| format!("  {cell:>width$}"));
        writeln!(stdout(), "{head:<12}{}", cells.collect::<String>())
    };

    let names = quantities.iter().map(|quantity| quantity.name().to_owned());
    let units = quantities
        .iter()
        .map(|quantity| quantity.unit().unwrap_or("-").to_owned());
    print_row("range", names.collect())?;
    print_row("", units.collect())?;
    for range in profile.ranges() {
        let name = "  ".repeat(range.level()) + range.name();
        let values = range.readings().iter().map(|reading| reading.to_string());
        print_row(&name, values.collect())?;
    }
    Ok(())
}

fn print_json(profile: &Profile, passes: usize) -> Result<()> {
    let ranges = profile.ranges().iter().map(|range| {
        let readings = range.readings().iter();
        let values = readings.map(|reading| (reading.name(), reading.value()));
        json!({"name": range.name(), "level": range.level(), "values": values.collect::<Value>()})
    });
    let quantities = profile.plan().quantities().iter();
    let units = quantities.map(|quantity| (quantity.name(), quantity.unit()));
    let report = json!({
        "ranges": ranges.collect::<Value>(),
        "units": units.collect::<Value>(),
        "passes": passes,
    });
    writeln!(stdout(), "{report:#}")?;
    Ok(())
}

/// The program under observation.
struct Solver {
    kernel: CudaFunction,
    values: CudaSlice<f32>,
}

impl Solver {
    const BLOCK: u32 = 256;
    const MOST_BLOCKS: u32 = 4096;

    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let elements = (Self::MOST_BLOCKS * Self::BLOCK) as usize;
        Ok(Self {
            kernel: context.load_module(PTX.into())?.load_function("relax")?,
            values: context.default_stream().alloc_zeros(elements)?,
        })
    }

    fn reset(&mut self) -> Result<()> {
        let stream = self.values.stream().clone();
        Ok(stream.memset_zeros(&mut self.values)?)
    }

    fn launch(&self, blocks: u32, rounds: u32) -> Result<()> {
        assert!(blocks <= Self::MOST_BLOCKS);
        let config = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (Self::BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.values.stream().launch_builder(&self.kernel);
        // SAFETY: the arguments match the kernel's, and each thread has an element.
        unsafe { launch.arg(&self.values).arg(&rounds).launch(config) }?;
        Ok(())
    }
}
