//! Where the profiled program enters cuprof.

use std::path::Path;

use anyhow::Result;

use crate::ranges::NvtxHandler;
use crate::startup::Agent;

cupti_safe::inject!(Agent, nvtx = NvtxHandler);

/// Does what the driver will do with cuprof's own file. The driver would fail silently.
pub fn check_loadable(own_file: &Path) -> Result<()> {
    // SAFETY: loading cuprof runs none of its code, and the function is not called.
    unsafe {
        let library = libloading::Library::new(own_file)?;
        library.get::<*const ()>("InitializeInjection")?;
    }
    Ok(())
}
