//! What do the counters say while kernels overlap? Measures two kernels alone, and then
//! both at once on two streams. A range sees their sum, and cannot tell them apart.
//!
//! ```text
//! cargo run --example concurrent_profiling
//! cargo run --example concurrent_profiling -- --one-stream
//! ```

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Parser;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cupti_safe::range_profiler::{Profile, RangeMode, RangeProfiler};
use cupti_safe::{Device, Error, capture};
use serde::Serialize;
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/concurrent_profiling.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=concurrent_profiling`";

/// Each column's heading, and its metric.
const COLUMNS: [(&str, &str); 5] = [
    ("blocks", "sm__ctas_launched.sum"),
    ("instructions", "smsp__inst_executed.sum"),
    ("bytes read", "dram__bytes_read.sum"),
    ("time (ns)", "gpu__time_duration.sum"),
    ("DRAM (%)", "dram__throughput"),
];

/// Shows the counters of two kernels, alone and side by side.
#[derive(Parser, Serialize)]
struct Args {
    /// Launch both kernels on one stream, so that they cannot overlap
    #[arg(long)]
    one_stream: bool,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let profile = capture::run_or_replay_with(&args, || measure(&args))?;
    if args.json {
        print_json(&profile)
    } else {
        print_table(&profile)
    }
}

fn measure(args: &Args) -> Result<Profile> {
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => gpu?,
    };
    let context = CudaContext::new(gpu.ordinal())?;
    let first = context.new_stream()?;
    let second = if args.one_stream {
        first.clone()
    } else {
        context.new_stream()?
    };
    // Each grid leaves half of every SM free, so there is room for the other.
    let blocks = 2 * gpu.multiprocessor_count();
    let increment = Job::new(&first, "increment", blocks, 1 << 27, 1 << 27)?;
    let iterate = Job::new(&second, "iterate", blocks, blocks * BLOCK, 300_000)?;
    context.synchronize()?;

    // ANCHOR: ranges
    // 1. Named ranges leave the kernels inside them free to overlap.
    let mut replay = RangeProfiler::builder(&context)
        .metrics(COLUMNS.map(|(_, metric)| metric))
        .start_user_replay(RangeMode::Named)?;

    // 2. A range belongs to the context, so it takes in the work of every stream.
    while let Some(pass) = replay.next_pass()? {
        pass.range("increment", || increment.launch())?;
        pass.range("iterate", || iterate.launch())?;
        pass.range("both", || {
            increment.launch()?;
            iterate.launch()
        })?;
    }
    let profile = replay.finish()?;
    // ANCHOR_END: ranges
    Ok(profile)
}

fn print_table(profile: &Profile) -> Result<()> {
    let mut out = stdout();
    write!(out, "{:<10}", "range")?;
    for (heading, _) in COLUMNS {
        write!(out, "{heading:>14}")?;
    }
    for range in profile.ranges() {
        write!(out, "\n{:<10}", range.name())?;
        for reading in range.readings().iter() {
            write!(out, "{reading:>14}")?;
        }
    }

    // ANCHOR: shares
    // 3. Compare the last range with the sum of the other two.
    write!(out, "\n{:<10}", "both / sum")?;
    for (_, metric) in COLUMNS {
        let value = |index: usize| profile.ranges()[index].readings().value(metric);
        write!(out, "{:>14.2}", value(2)? / (value(0)? + value(1)?))?;
    }
    // ANCHOR_END: shares
    Ok(writeln!(out)?)
}

fn print_json(profile: &Profile) -> Result<()> {
    let ranges = profile.ranges().iter().map(|range| {
        let readings = range.readings().iter();
        let values = readings.map(|reading| (reading.name(), reading.value()));
        json!({"name": range.name(), "values": values.collect::<Value>()})
    });
    let ranges: Value = ranges.collect();
    Ok(writeln!(stdout(), "{:#}", json!({"ranges": ranges}))?)
}

const BLOCK: u32 = 256;

/// One kernel of the program under observation, with its stream and its memory.
struct Job {
    kernel: CudaFunction,
    values: CudaSlice<f32>,
    blocks: u32,
    argument: u32,
}

impl Job {
    fn new(
        stream: &Arc<CudaStream>,
        name: &str,
        blocks: u32,
        length: u32,
        argument: u32,
    ) -> Result<Self> {
        let module = stream.context().load_module(PTX.into())?;
        Ok(Self {
            kernel: module.load_function(name)?,
            values: stream.alloc_zeros(length as usize)?,
            blocks,
            argument,
        })
    }

    fn launch(&self) -> Result<()> {
        let config = LaunchConfig {
            grid_dim: (self.blocks, 1, 1),
            block_dim: (BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.values.stream().launch_builder(&self.kernel);
        // SAFETY: the arguments match both kernels'. `increment` is told the length of the values,
        // and `iterate` has a value for each thread.
        unsafe { launch.arg(&self.values).arg(&self.argument).launch(config) }?;
        Ok(())
    }
}
