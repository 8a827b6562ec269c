//! Catches the Python extension modules that are imported after CUDA has started.
//!
//! Python looks up such a module's entry point just after it has loaded the module.

use std::env;
use std::ffi::{CStr, c_char, c_void};

use cupti_safe::os::fork;
use cupti_safe::os::redirect::{self, Redirection, Redirections};
use nix::libc;

use super::other_profilers::{self, has_file_name};
use super::{autograd, pytorch};

pub fn watch() {
    let program = env::current_exe().unwrap_or_default();
    let is_python = |path: &str| {
        let is_program = path.is_empty();
        has_file_name(path, "libpython")
            || is_program && has_file_name(&program.to_string_lossy(), "python")
    };
    let redirection = Redirection {
        original: libc::dlsym as _,
        replacement: instead_of_dlsym as _,
    };
    // SAFETY: the types agree. Only `RTLD_NEXT` depends on who calls, and Python does not use it.
    unsafe { redirect::in_modules(is_python, "dlsym", redirection) };
}

unsafe extern "C" fn instead_of_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: this is Python's own call, with a name that is a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"PyInit_libproton" => other_profilers::share_cupti_with_proton(),
        // This is the entry point of `torch._C`, and of any other module of that name.
        b"PyInit__C" if !fork::is_child() => {
            let mut redirections = Redirections::default();
            autograd::watch(&mut redirections);
            pytorch::watch(&mut redirections);
            redirections.apply();
        }
        _ => {}
    }
    // SAFETY: this is Python's own call.
    unsafe { libc::dlsym(library, name) }
}
