//! Is each GPU doing its share? Reads counters on every visible GPU at once, while
//! each does a different amount of work. One GPU is enough to run it.
//!
//! ```text
//! cargo run --example event_multi_gpu
//! CUDA_VISIBLE_DEVICES=0,2 cargo run --example event_multi_gpu -- --metrics occupancy
//! ```

use std::io::{Write, stdout};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail};
use clap::Parser;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::range_profiler::{Profile, RangeProfiler};
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/event_multi_gpu.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=event_multi_gpu`";
const METRICS: &str = "sm_cta_launched, warps_launched, inst_executed";

/// Shows hardware counters for the work of every GPU.
#[derive(Parser, Serialize)]
struct Args {
    /// What to measure: metrics, nvprof's names, or the sets memory, compute and occupancy
    #[arg(long, value_name = "A,B", default_value = METRICS)]
    metrics: String,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let results = capture::run_or_replay_with(&args, || measure(&args))?;
    if args.json {
        print_json(&results)?;
    } else {
        print_table(&results)?;
    }
    Ok(())
}

/// What one GPU was given to do, and what it counted.
#[derive(Serialize, Deserialize)]
struct GpuResult {
    ordinal: usize,
    name: String,
    blocks: u32,
    profile: Profile,
}

fn measure(args: &Args) -> Result<Vec<GpuResult>> {
    let gpus = match Device::all() {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpus => gpus?,
    };

    // ANCHOR: sessions
    // 1. Each GPU has counters of its own, and perhaps another chip. So each GPU gets
    //    a profiler, and every profiler starts before any work does.
    let mut sessions = Vec::new();
    for gpu in &gpus {
        let context = CudaContext::new(gpu.ordinal())?;
        let builder = RangeProfiler::builder(&context).metrics([&args.metrics]);
        let profiler = builder.start().with_context(|| on(gpu))?;
        sessions.push((gpu, context, profiler));
    }

    // 2. A launch waits while CUPTI replays its kernel, so each GPU needs a thread
    //    if the GPUs are to work at once. The GPU's profiler moves to that thread.
    let profiles: Result<Vec<Profile>> = thread::scope(|scope| {
        let threads = sessions.into_iter().map(|(gpu, context, profiler)| {
            scope.spawn(move || {
                launch(&context, blocks_for(gpu)).with_context(|| on(gpu))?;
                profiler.finish().with_context(|| on(gpu))
            })
        });
        let threads: Vec<_> = threads.collect(); // This starts every thread before any is joined.
        let join = |thread: thread::ScopedJoinHandle<_>| thread.join().expect("no thread panics");
        threads.into_iter().map(join).collect()
    });
    // ANCHOR_END: sessions

    let results = gpus.iter().zip(profiles?).map(|(gpu, profile)| GpuResult {
        ordinal: gpu.ordinal(),
        name: gpu.name().to_owned(),
        blocks: blocks_for(gpu),
        profile,
    });
    Ok(results.collect())
}

fn on(gpu: &Device) -> String {
    format!("on GPU {}, {}", gpu.ordinal(), gpu.name())
}

fn print_table(results: &[GpuResult]) -> Result<()> {
    for gpu in results {
        let (ordinal, name, blocks) = (gpu.ordinal, &gpu.name, gpu.blocks);
        writeln!(stdout(), "GPU {ordinal}, {name}, was given {blocks} blocks")?;
        for reading in gpu.profile.ranges()[0].readings().iter() {
            let unit = reading.unit().unwrap_or("-");
            writeln!(stdout(), "  {reading:>17} {unit:<11} {}", reading.name())?;
        }
    }
    if results.len() == 1 {
        writeln!(
            stdout(),
            "\nOnly one GPU is visible. Each further one would get more blocks."
        )?;
    }
    Ok(())
}

fn print_json(results: &[GpuResult]) -> Result<()> {
    let gpus = results.iter().map(|gpu| {
        let readings = || gpu.profile.ranges()[0].readings().iter();
        let values = readings().map(|reading| (reading.name(), reading.value()));
        let units = readings().map(|reading| (reading.name(), reading.unit()));
        json!({
            "ordinal": gpu.ordinal,
            "name": gpu.name,
            "blocks": gpu.blocks,
            "values": values.collect::<Value>(),
            "units": units.collect::<Value>(),
        })
    });
    writeln!(stdout(), "{:#}", json!({"gpus": gpus.collect::<Value>()}))?;
    Ok(())
}

// ANCHOR: work
/// Gives each GPU a different number of blocks, so that counts from the wrong GPU would show.
fn blocks_for(gpu: &Device) -> u32 {
    1000 * (gpu.ordinal() as u32 + 1)
}
// ANCHOR_END: work

fn launch(context: &Arc<CudaContext>, blocks: u32) -> Result<()> {
    let (threads, rounds) = (256, 1000u32);
    let kernel = context.load_module(PTX.into())?.load_function("relax")?;
    let stream = context.default_stream();
    let values = stream.alloc_zeros::<f32>((blocks * threads) as usize)?;
    let config = LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (threads, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&kernel);
    // SAFETY: the arguments match the kernel's, and each thread has an element.
    unsafe { launch.arg(&values).arg(&rounds).launch(config) }?;
    Ok(stream.synchronize()?)
}
