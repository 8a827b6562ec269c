//! Finds out whether the program used CUPTI before the agent started.
//!
//! A profiler can enable kinds of record, or choose a clock, long before it subscribes or gives
//! CUPTI a buffer. Most releases have no function that shows such changes. But CUPTI initializes
//! itself before the first such change, and opens the driver's library to do so. So the agent
//! makes a harmless call, and sees whether CUPTI still has to use the dynamic loader.

use std::ffi::{CStr, c_void};
use std::mem;
use std::ptr::NonNull;

use cupti_safe::Version;
use cupti_safe::sys::{CUPTI_SUCCESS, CUpti_ActivityThreadIdType, CUptiResult, Cupti};
use nix::libc;

const MISSING_SYMBOL: &CStr = c"cuprof_has_no_such_symbol";

type GetThreadIdType = unsafe extern "C" fn(*mut CUpti_ActivityThreadIdType) -> CUptiResult;

/// Returns whether CUPTI has been initialized already. So far, the agent must have asked CUPTI for
/// nothing but its version. The answer is false for an unknown release, which may start in another way.
pub fn is_initialized() -> bool {
    let known = Cupti::load()
        .ok()
        .filter(|cupti| cupti.version() <= Version::NEWEST);
    // The function is looked up first, since a lookup is itself a use of the loader.
    let Some(function) = known.and_then(|cupti| cupti.pin_function("cuptiGetThreadIdType")) else {
        return false;
    };
    // SAFETY: the type is that of CUPTI's header.
    let get_thread_id_type = unsafe { mem::transmute::<*mut c_void, GetThreadIdType>(function) };
    let (mut kind, mut status) = (CUpti_ActivityThreadIdType(0), CUPTI_SUCCESS);
    // SAFETY: `kind` is a place for the answer.
    let has_used_loader = uses_loader(|| status = unsafe { get_thread_id_type(&mut kind) });
    status == CUPTI_SUCCESS && !has_used_loader
}

/// Returns whether `work` calls `dlopen` or `dlsym`. In glibc, each such call clears or replaces the
/// calling thread's last error, so this function leaves an error there and looks for it afterwards.
fn uses_loader(work: impl FnOnce()) -> bool {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, MISSING_SYMBOL.as_ptr()) };
    work();
    // SAFETY: the message is null, or a C string that lasts until this thread next uses the loader.
    let message =
        unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    !message.is_some_and(|message| message.to_bytes().ends_with(MISSING_SYMBOL.to_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_of_the_loader_is_seen_whether_or_not_it_succeeds() {
        assert!(!uses_loader(|| {}));
        for name in [c"malloc", c"another_missing_symbol"] {
            assert!(uses_loader(|| {
                // SAFETY: the name is a C string.
                unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
            }));
        }
    }
}
