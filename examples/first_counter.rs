//! Prints how many warps the GPU's hardware counted for each kernel.

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, LaunchConfig};
use cupti_safe::range_profiler::{Profile, RangeProfiler};
use cupti_safe::{Device, capture};

const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=first_counter`";
/// This is the kernel `__global__ void hello() {}`, as the compiler would write it.
const PTX: &str = ".version 8.0\n.target sm_60\n.address_size 64
    .visible .entry hello() { ret; }";
const BLOCKS: &str = "sm__ctas_launched.sum";
const WARPS: &str = "smsp__warps_launched.sum";

fn main() -> Result<()> {
    let profile = capture::run_or_replay(count_three_launches)?;
    for kernel in profile.ranges() {
        let blocks = kernel.readings().value(BLOCKS)?;
        let warps = kernel.readings().value(WARPS)?;
        writeln!(stdout(), "{blocks:>7} blocks had {warps} warps")?;
    }
    Ok(())
}

fn count_three_launches() -> Result<Profile> {
    let context = CudaContext::new(Device::get(0).context(NO_GPU)?.ordinal())?;
    let kernel = context.load_module(PTX.into())?.load_function("hello")?;
    let stream = context.default_stream();

    let profiler = RangeProfiler::builder(&context)
        .metrics([BLOCKS, WARPS])
        .start()?;
    for blocks in [1, 1_000, 1_000_000] {
        let config = LaunchConfig::for_num_elems(blocks * 1024);
        // SAFETY: the kernel takes no arguments, and touches no memory.
        unsafe { stream.launch_builder(&kernel).launch(config) }?;
    }
    Ok(profiler.finish()?)
}
