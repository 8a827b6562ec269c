//! Handlers that glibc runs as a thread ends, or around a fork.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use nix::libc;

/// Registers handlers that run before each `fork`, and after it on either side. They do not run for
/// `vfork`. glibc's allocator works in all three.
pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the handlers are safe functions, and cuprof is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// A function that runs as a thread ends, after the destructors of its thread-locals.
///
/// Unlike such a destructor, the function does not run at `exit`, and can be armed without the
/// loader's lock, even while the thread is ending.
#[derive(Debug)]
pub struct ThreadExitHandler {
    handler: extern "C" fn(*mut c_void),
    key: OnceLock<Option<libc::pthread_key_t>>,
}

impl ThreadExitHandler {
    pub const fn new(handler: extern "C" fn(*mut c_void)) -> Self {
        let key = OnceLock::new();
        Self { handler, key }
    }

    /// Has the handler run once as the calling thread ends. Does nothing if the program has used up
    /// all keys of `pthread_key_create`.
    pub fn arm(&self) {
        let key = self.key.get_or_init(|| {
            let mut key = 0;
            // SAFETY: the handler is a safe function, and cuprof is never unloaded.
            let status = unsafe { libc::pthread_key_create(&mut key, Some(self.handler)) };
            (status == 0).then_some(key)
        });
        if let Some(key) = *key {
            // SAFETY: the key is never deleted. Its value only has to be other than null.
            unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
        }
    }
}
