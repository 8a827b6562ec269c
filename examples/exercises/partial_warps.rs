//! Exercise: what do blocks cost whose size is not a multiple of a warp's?

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::metrics::Readings;
use cupti_safe::range_profiler::{Profile, RangeProfiler};
use cupti_safe::{Device, Error, capture};

const PTX: &str = include_str!("../../kernels/callback_event.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=partial_warps`";
const THREADS: u32 = 3840;
const BLOCK_SIZES: [u32; 4] = [8, 40, 48, 64];

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let profile = capture::run_or_replay(count)?;
    writeln!(stdout(), "block   warps   instructions   threads for each")?;
    for (size, range) in BLOCK_SIZES.iter().zip(profile.ranges()) {
        let (warps, instructions, threads) = row(range.readings())?;
        writeln!(
            stdout(),
            "{size:>5} {warps:>7} {instructions:>14} {threads:>18.1}"
        )?;
    }
    Ok(())
}

// ANCHOR: task
/// Returns a launch's warps, its instructions, and how many threads take part in the average one.
/// The readings are `warps_launched`, `inst_executed` and `thread_inst_executed`. The second counts
/// an instruction once for each warp that runs it, and the third once for each thread.
fn row(readings: &Readings) -> Result<(f64, f64, f64)> {
    // ANCHOR_END: task
    // ANCHOR: solution
    let instructions = readings.value("inst_executed")?;
    let threads = readings.value("thread_inst_executed")? / instructions;
    Ok((readings.value("warps_launched")?, instructions, threads))
    // ANCHOR_END: solution
}

fn count() -> Result<Profile> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let profiler = RangeProfiler::builder(&context)
        .metrics(["warps_launched", "inst_executed", "thread_inst_executed"])
        .start()?;
    for size in BLOCK_SIZES {
        launch_in_blocks_of(size, &context)?;
    }
    Ok(profiler.finish()?)
}

fn launch_in_blocks_of(block_size: u32, context: &Arc<CudaContext>) -> Result<()> {
    let kernel = context.load_module(PTX.into())?.load_function("relax")?;
    let stream = context.default_stream();
    let values = stream.alloc_zeros::<f32>(THREADS as usize)?;
    let config = LaunchConfig {
        grid_dim: (THREADS / block_size, 1, 1),
        block_dim: (block_size, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&kernel);
    // SAFETY: the arguments match the kernel's, and each thread has an element.
    unsafe { launch.arg(&values).arg(&10u32).launch(config) }?;
    Ok(stream.synchronize()?)
}
