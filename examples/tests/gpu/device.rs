//! The GPU and the CUPTI that a test needs.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::{Device, Error, Library, Version};
use fixtures::NotRun;

/// Returns the first GPU. A test that finds none is not run; any other error fails it.
pub fn gpu() -> Result<Device> {
    Device::get(0).map_err(|error| match error {
        Error::NoDriver | Error::NoGpu => NotRun::because(error),
        other => other.into(),
    })
}

/// Returns the first GPU's primary context.
pub fn primary_context() -> Result<Arc<CudaContext>> {
    Ok(CudaContext::new(gpu()?.ordinal())?)
}

/// A test that needs a newer CUPTI is not run.
pub fn require_cupti(needed: Version) -> Result<()> {
    gpu()?;
    if Library::load()?.version() < needed {
        return Err(NotRun::because(format!("needs CUPTI {needed}")));
    }
    Ok(())
}
