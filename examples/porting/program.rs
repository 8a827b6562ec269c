//! The program that both versions of the tool watch.

use std::sync::Arc;

use anyhow::{Result, bail};
use cudarc::driver::{CudaContext, LaunchConfig};
use cupti_safe::{Device, Error};

const PTX: &str = include_str!("../../kernels/external_correlation.ptx");

/// Returns the first GPU's context. With no GPU, the error names `captured`, the tool's output.
pub fn first_context(captured: &str) -> Result<Arc<CudaContext>> {
    match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {captured}"),
        gpu => Ok(CudaContext::new(gpu?.ordinal())?),
    }
}

/// Launches in two contexts, and destroys the second on the way. A block has 32 warps.
pub fn run(first: &Arc<CudaContext>) -> Result<()> {
    let second = CudaContext::new_non_primary(first.ordinal(), 0)?;
    launch(first, 80)?;
    launch(&second, 160)?;
    drop(second);
    launch(first, 240)
}

fn launch(context: &Arc<CudaContext>, blocks: u32) -> Result<()> {
    let kernel = context.load_module(PTX.into())?.load_function("reduce")?;
    let (stream, config) = (
        context.default_stream(),
        LaunchConfig::for_num_elems(blocks * 1024),
    );
    // SAFETY: the kernel takes no arguments, and touches no memory.
    unsafe { stream.launch_builder(&kernel).launch(config) }?;
    Ok(stream.synchronize()?)
}
