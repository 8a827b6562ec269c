//! Loads a kernel's module as the program gets the `CUkernel` from its library.
//!
//! Otherwise CUPTI 12 would load the module in the kernel's first `cuLaunchKernel`, before it runs any
//! callback. No barrier could hold that load back. The early load is a call of the driver's, which the
//! barrier of loads does see.

use std::ptr;

use crate::Result;
use crate::callback::{self, Call, Callbacks};

const FUNCTIONS_THAT_GIVE_KERNELS: [&str; 2] = ["cuLibraryGetKernel", "cuLibraryEnumerateKernels"];

pub fn start() -> Result<Callbacks> {
    let gives_kernels = |_, name: &str| FUNCTIONS_THAT_GIVE_KERNELS.contains(&name);
    let builder = Callbacks::builder().on_call_where(gives_kernels, |_| (), load_module);
    builder.start_trace_guard()
}

fn load_module(call: &Call, (): ()) {
    if let Some(library) = call.library_of_new_kernels()
        && call.context_id().is_some()
    {
        let mut module = ptr::null_mut();
        // If the load fails, the program's own launch reports that.
        // SAFETY: the program is in a call that uses the library.
        let _ = callback::for_the_caller(|| unsafe {
            driver!(cuLibraryGetModule(&mut module, library))
        });
    }
}
