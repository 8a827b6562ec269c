//! Changes where the program and libpython go when they call one of libc's functions.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::libc;
use plt_rs::DynamicLibrary;

struct Redirection {
    function: &'static str,
    replacement: *const (),
}

/// Other libraries' calls stay as they are, and so does any call that cannot be changed.
///
/// # Safety
///
/// `replacement` is a function of the same type as `function`, and can run wherever that can.
pub unsafe fn redirect(function: &'static str, replacement: *const ()) {
    let mut redirection = Redirection {
        function,
        replacement,
    };
    // SAFETY: the callback gets what it expects.
    unsafe { libc::dl_iterate_phdr(Some(apply), (&raw mut redirection).cast()) };
}

/// It runs once, as a callback of `dl_iterate_phdr`, since no library is unloaded meanwhile.
extern "C" fn apply(_: *mut libc::dl_phdr_info, _: usize, redirection: *mut c_void) -> c_int {
    // SAFETY: `redirect` has passed its own, and is waiting.
    let redirection = unsafe { &*redirection.cast::<Redirection>() };
    let address = redirection.replacement.addr().to_ne_bytes();
    // The table of addresses may be read-only. This way it is written, and stays so.
    let memory = File::options().write(true).open("/proc/self/mem");
    for module in plt_rs::collect_modules() {
        if (module.name().is_empty() || module.name().contains("/libpython"))
            && let (Ok(memory), Ok(library)) = (&memory, DynamicLibrary::initialize(module))
            && let Some(slot) = library.try_find_function(redirection.function)
        {
            let _ = memory.write_all_at(&address, library.base_addr() as u64 + slot.r_offset);
        }
    }
    1
}
