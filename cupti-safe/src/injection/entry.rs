//! What the functions that [`inject!`](crate::inject) exports do.

use std::mem::MaybeUninit;
use std::sync::Once;

use cupti_sys::{Cupti, NvtxGetExportTableFunc_t, nvtxExtModuleInfo_t};

use super::nvtx::{self, Handler};
use super::tool::Tool;
use super::tool_thread::{self, attempt};
use super::{shutdown, stderr};
use crate::ffi::catch_panic;
use crate::os::{fork, signals};

/// A tool may call these functions for the first time as it finishes. Looking one up takes the
/// loader's lock, which a program holds if it ends in a library's constructor.
const FUNCTIONS_FOR_FINISHING: [&str; 11] = [
    "cuptiActivityDisable",
    "cuptiActivityEnableDriverApi",
    "cuptiActivityEnableRuntimeApi",
    "cuptiActivityFlushAll",
    "cuptiActivityGetNumDroppedRecords",
    "cuptiEnableCallback",
    "cuptiEnableDomain",
    "cuptiGetVersion",
    "cuptiSubscribe",
    "cuptiSubscribe_v2",
    "cuptiUnsubscribe",
];

/// Starts the tool. The driver calls for this from the process's first CUDA call.
pub fn on_cuda_start<T: Tool, H: Handler>() {
    static ONCE: Once = Once::new();
    catch_panic(|| signals::blocked_during(|| ONCE.call_once(start::<T, H>)));
}

fn start<T: Tool, H: Handler>() {
    stay_loaded();
    fork::set_tool_process();
    let started = attempt::<T, _>("the program runs untraced", || {
        H::on_cuda_start()?;
        shutdown::awaited_by_finish(T::start)
    });
    if let Some(problem) = nvtx::markers::missing_variable() {
        T::on_problem(problem);
    }
    if started.is_some_and(tool_thread::spawn) {
        if T::REPORTS_TIMEOUT {
            stderr::enable_timeout_report::<T>();
        }
        if let Ok(cupti) = Cupti::load() {
            for name in FUNCTIONS_FOR_FINISHING {
                cupti.pin_function(name);
            }
        }
        shutdown::install_triggers();
    } else {
        shutdown::on_tool_finished();
    }
}

/// Gives `H` the calls of one copy of NVTX. If this function returns `false`, that copy does nothing.
///
/// # Safety
///
/// `tables` is what NVTX gave to `InitializeInjectionNvtx2`, which has not returned yet.
pub unsafe fn on_nvtx_start<H: Handler>(tables: NvtxGetExportTableFunc_t) -> bool {
    // SAFETY: the caller's promise.
    attach::<H>() && unsafe { nvtx::tables::fill_in::<H>(tables) }.is_some()
}

/// Gives `H` the calls of an extension of one copy of NVTX.
///
/// # Safety
///
/// `module` is what NVTX gave to `InitializeInjectionNvtxExtension`, which has not returned yet.
pub unsafe fn on_nvtx_extension_start<H: Handler>(module: &nvtxExtModuleInfo_t) -> bool {
    let is_attached = attach::<H>();
    if is_attached {
        // SAFETY: the caller's promise.
        unsafe { nvtx::extension::fill_in::<H>(module) };
    }
    is_attached
}

fn attach<H: Handler>() -> bool {
    stay_loaded();
    catch_panic(H::attach).unwrap_or(false)
}

/// Keeps this library in memory for good, since its threads and handlers would outlive a `dlclose`.
fn stay_loaded() {
    let mut place = MaybeUninit::<libc::Dl_info>::zeroed();
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: `dladdr` fills in the path of this library, which is loaded, so no constructor runs.
    unsafe {
        if libc::dladdr(stay_loaded as *const _, place.as_mut_ptr()) != 0 {
            libc::dlopen(place.assume_init().dli_fname, flags);
        }
    }
}
