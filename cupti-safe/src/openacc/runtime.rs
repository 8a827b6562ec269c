//! Finds the OpenACC runtime that the process has loaded.

use std::ffi::{CStr, c_void};
use std::sync::Mutex;
use std::{fmt, mem, ptr};

use serde::{Deserialize, Serialize};

use super::acc_prof;
use crate::in_use::InUse;
use crate::{Error, Result, ffi};

/// Whose OpenACC runtime a program uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Runtime {
    /// GCC's libgomp.
    Gcc,
    /// The runtime of `nvc`, `nvc++` and `nvfortran`.
    Nvidia,
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gcc => "GCC",
            Self::Nvidia => "NVIDIA",
        })
    }
}

/// Has the runtime report to us or to CUPTI, once and for the rest of the process.
pub(super) fn attach() -> Result<Runtime> {
    static ATTACHED: Mutex<Option<Runtime>> = Mutex::new(None);
    let mut attached = ffi::lock(&ATTACHED);
    if let Some(runtime) = *attached {
        return Ok(runtime);
    }

    let library = pin_library_with(c"acc_prof_register").ok_or(Error::NoOpenAccRuntime)?;
    // SAFETY: the handle is never closed.
    let function = |name: &CStr| unsafe { libc::dlsym(library, name.as_ptr()) };
    let register = function(c"acc_prof_register");
    let runtime = if function(c"GOACC_parallel_keyed").is_null() {
        let (unregister, lookup) = (
            function(c"acc_prof_unregister"),
            function(c"acc_prof_lookup"),
        );
        // SAFETY: each is the standard's function of that name, or null, which is an error.
        unsafe { cupti!(cuptiOpenACCInitialize(register, unregister, lookup)) }?;
        InUse::forever("NVIDIA's OpenACC runtime");
        Runtime::Nvidia
    } else {
        // SAFETY: `register` is the standard's function of that name.
        unsafe { acc_prof::listen(mem::transmute::<*mut c_void, acc_prof::Register>(register)) };
        Runtime::Gcc
    };
    Ok(*attached.insert(runtime))
}

/// Returns a handle of the library that defines `symbol`, which keeps it loaded.
fn pin_library_with(symbol: &CStr) -> Option<*mut c_void> {
    // SAFETY: these look at what is loaded, and load nothing. All zeroes is a `Dl_info`.
    unsafe {
        let (address, mut place) = (
            libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()),
            mem::zeroed(),
        );
        if address.is_null() || libc::dladdr(address, &mut place) == 0 {
            return None;
        }
        // The executable itself goes by no name.
        let open = |name| libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let handles = [place.dli_fname, ptr::null()].into_iter().map(open);
        handles
            .into_iter()
            .find(|&handle| !handle.is_null() && libc::dlsym(handle, symbol.as_ptr()) == address)
    }
}
