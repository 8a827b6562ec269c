//! Loads the injected library, as the driver does when CUDA starts.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, mem};

use anyhow::{Context, Result};

/// Starts the library that `CUDA_INJECTION64_PATH` names, at the first call. The real driver would
/// ignore a library that it cannot use.
pub fn inject() -> Result<()> {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    let path = env::var_os("CUDA_INJECTION64_PATH");
    let Some(path) = path.filter(|_| !HAS_STARTED.swap(true, Ordering::SeqCst)) else {
        return Ok(());
    };
    // SAFETY: the user has named the library as a tool, whose entry point has this type. It stays loaded.
    unsafe {
        let library =
            libloading::Library::new(&path).with_context(|| format!("cannot inject {path:?}"))?;
        let no_entry = || {
            format!(
                "{path:?} has no `InitializeInjection`; export a tool with `cupti_safe::inject!`"
            )
        };
        library
            .get::<extern "C" fn() -> c_int>("InitializeInjection")
            .ok()
            .with_context(no_entry)?();
        mem::forget(library);
    }
    Ok(())
}
