//! Exercise: what do blocks cost whose size is not a multiple of a warp's?

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{Device, Error};

const PTX: &str = include_str!("../../kernels/callback_event.ptx");
const CAPTURED: &str = "book/src/output/cupti-13/partial_warps.txt";
const THREADS: u32 = 3840;

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    // ANCHOR: solution
    let block_sizes = [8, 40, 48, 64];
    let profiler = RangeProfiler::builder(&context)
        .metrics(["warps_launched", "inst_executed", "thread_inst_executed"])
        .start()?;
    for size in block_sizes {
        launch_in_blocks_of(size, &context)?;
    }
    let profile = profiler.finish()?;

    writeln!(stdout(), "block   warps   instructions   threads for each")?;
    for (size, range) in block_sizes.iter().zip(profile.ranges()) {
        let warps = range.readings().value("warps_launched")?;
        let instructions = range.readings().value("inst_executed")?;
        let threads = range.readings().value("thread_inst_executed")? / instructions;
        writeln!(
            stdout(),
            "{size:>5} {warps:>7} {instructions:>14} {threads:>18.1}"
        )?;
    }
    // ANCHOR_END: solution
    Ok(())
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
