//! Where the profiled program enters cuprof.

use std::ffi::c_int;
use std::panic;
use std::path::Path;

use anyhow::Result;
use cupti_safe::sys::{NvtxGetExportTableFunc_t, nvtxExtModuleInfo_t};

use super::{nvtx, signals};
use crate::startup;

// ANCHOR: entry
/// The driver calls this function from the process's first CUDA call.
// SAFETY: nothing else in this library has the name.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    let _ = panic::catch_unwind(|| signals::blocked_during(startup::on_cuda_start));
    1 // Whatever happened, let the program go on.
}
// ANCHOR_END: entry

/// Each copy of NVTX in the process calls this function at its first use. If the result is 0, that
/// copy does nothing.
///
/// # Safety
///
/// Only NVTX calls this function.
// SAFETY: nothing else in this library has the name.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(tables: NvtxGetExportTableFunc_t) -> c_int {
    let is_ready = panic::catch_unwind(startup::on_nvtx_start);
    // SAFETY: this is the call that `fill_in` asks for.
    (is_ready.unwrap_or(false) && unsafe { nvtx::fill_in(tables) }.is_some()).into()
}

/// Each copy of NVTX calls this function at its first use of an extension, after it has called
/// [`InitializeInjectionNvtx2`].
///
/// # Safety
///
/// Only NVTX calls this function.
// SAFETY: nothing else in this library has the name.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &nvtxExtModuleInfo_t) -> c_int {
    let is_ready = panic::catch_unwind(startup::on_nvtx_start).unwrap_or(false);
    if is_ready {
        // SAFETY: this is the call that `fill_in` asks for.
        unsafe { nvtx::payload::fill_in(module) };
    }
    is_ready.into()
}

/// Does what the driver will do with cuprof's own file. The driver would fail silently.
pub fn check_loadable(own_file: &Path) -> Result<()> {
    // SAFETY: loading cuprof runs none of its code, and the function is not called.
    unsafe {
        let library = libloading::Library::new(own_file)?;
        library.get::<*const ()>("InitializeInjection")?;
    }
    Ok(())
}
