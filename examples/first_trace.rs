//! Prints how long each kernel ran on the GPU.

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, LaunchConfig};
use cupti_safe::activity::{Kind, Record, Trace, TraceLog};
use cupti_safe::{Device, capture};

const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=first_trace`";
/// This is the kernel `__global__ void hello() {}`, as the compiler would write it.
const PTX: &str = ".version 8.0\n.target sm_60\n.address_size 64
    .visible .entry hello() { ret; }";

fn main() -> Result<()> {
    let log = capture::run_or_replay(trace_three_launches)?;
    for record in log.records() {
        if let Record::Kernel(kernel) = record {
            let (name, blocks) = (kernel.name(), kernel.grid());
            let time = kernel.duration().context("a kernel has not finished")?;
            writeln!(stdout(), "{name}: {blocks:>7} blocks took {time:.1?}")?;
        }
    }
    Ok(())
}

fn trace_three_launches() -> Result<TraceLog> {
    let context = CudaContext::new(Device::get(0).context(NO_GPU)?.ordinal())?;
    let kernel = context.load_module(PTX.into())?.load_function("hello")?;
    let stream = context.default_stream();

    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    for blocks in [1, 1_000, 1_000_000] {
        let config = LaunchConfig::for_num_elems(blocks * 1024);
        // SAFETY: the kernel takes no arguments, and touches no memory.
        unsafe { stream.launch_builder(&kernel).launch(config) }?;
    }
    stream.synchronize()?;
    Ok(trace.finish()?)
}
