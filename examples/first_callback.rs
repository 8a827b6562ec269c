//! Prints a line from inside each call that launches a kernel.

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, LaunchConfig};
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::{Device, Functions};

const NO_GPU: &str = "this needs an NVIDIA GPU; run it under `cupti-host run`";
/// This is the kernel `__global__ void hello() {}`, as the compiler would write it.
const PTX: &str = ".version 8.0\n.target sm_60\n.address_size 64
    .visible .entry hello() { ret; }";

fn main() -> Result<()> {
    let context = CudaContext::new(Device::get(0).context(NO_GPU)?.ordinal())?;
    let kernel = context.load_module(PTX.into())?.load_function("hello")?;
    let stream = context.default_stream();

    let callbacks = Callbacks::builder()
        .on_call(Functions::driver_launches(), on_entry, |_, ()| {})
        .start()?;
    for blocks in [1, 1_000, 1_000_000] {
        writeln!(stdout(), "main is about to launch")?;
        let config = LaunchConfig::for_num_elems(blocks * 1024);
        // SAFETY: the kernel takes no arguments, and touches no memory.
        unsafe { stream.launch_builder(&kernel).launch(config) }?;
    }
    Ok(callbacks.finish()?)
}

fn on_entry(call: &Call) {
    if let Some(Arguments::Launch(launch)) = call.arguments() {
        let (function, kernel, blocks) = (call.name(), launch.name(), launch.grid());
        let _ = writeln!(stdout(), "  in {function}: {kernel}, {blocks} blocks");
    }
}
