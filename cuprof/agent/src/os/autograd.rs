//! Finds out which thread called the `backward` that PyTorch's autograd thread is running.
//!
//! `backward` captures its caller's settings in an `at::ThreadLocalState`. The autograd thread
//! applies that same object before each node of the pass. So these two functions are redirected,
//! and the object's address ties the node to the caller.

use std::ffi::{CStr, c_void};
use std::mem;
use std::sync::OnceLock;

use cupti_safe::os::redirect::{Redirection, Redirections};
use nix::libc;

use crate::ranges;

const LIBRARY: &CStr = c"libtorch_cpu.so";
/// This symbol is `at::ThreadLocalState::ThreadLocalState()`.
const CAPTURE: &CStr = c"_ZN2at16ThreadLocalStateC1Ev";
/// This symbol is `at::ThreadLocalState::setThreadLocalState(const at::ThreadLocalState&)`.
const APPLY: &CStr = c"_ZN2at16ThreadLocalState19setThreadLocalStateERKS0_";

/// Each function takes the object's address, and may throw.
type StateFunction = unsafe extern "C-unwind" fn(state: *mut c_void);

struct Originals {
    capture: StateFunction,
    apply: StateFunction,
}

static ORIGINALS: OnceLock<Originals> = OnceLock::new();

/// Adds the functions that show backward passes, if the program has loaded PyTorch.
pub fn watch(redirections: &mut Redirections) {
    if ORIGINALS.get().is_some() {
        return;
    }
    let (Some(capture), Some(apply)) = (find(CAPTURE), find(APPLY)) else {
        return;
    };
    // SAFETY: a mangled name fixes its function's parameters, and neither function returns anything.
    let [capture, apply] = [capture, apply]
        .map(|function| unsafe { mem::transmute::<*const (), StateFunction>(function) });
    if ORIGINALS.set(Originals { capture, apply }).is_err() {
        return;
    }
    let functions = [
        Redirection {
            original: capture as _,
            replacement: instead_of_capture as _,
        },
        Redirection {
            original: apply as _,
            replacement: instead_of_apply as _,
        },
    ];
    // SAFETY: `find` keeps the library loaded, and the replacements are `StateFunction`s.
    unsafe { redirections.add(functions) };
}

/// Looks up a function of PyTorch's, if the program has loaded PyTorch. That then stays loaded.
pub fn find(name: &CStr) -> Option<*const ()> {
    // SAFETY: no library is loaded, so no constructor runs. The handle is never closed.
    let function = unsafe {
        let library = libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        libc::dlsym(library.as_mut()?, name.as_ptr())
    };
    (!function.is_null()).then_some(function.cast_const().cast())
}

unsafe extern "C-unwind" fn instead_of_capture(state: *mut c_void) {
    ranges::on_state_captured(state.addr());
    // SAFETY: this is PyTorch's own call.
    unsafe { (ORIGINALS.wait().capture)(state) }
}

unsafe extern "C-unwind" fn instead_of_apply(state: *mut c_void) {
    ranges::on_state_applied(state.addr());
    // SAFETY: this is PyTorch's own call.
    unsafe { (ORIGINALS.wait().apply)(state) }
}
