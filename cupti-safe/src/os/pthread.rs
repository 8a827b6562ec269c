//! Handlers that glibc runs as a thread ends, or around a fork.

use std::ffi::c_void;
use std::ptr;

type ForkHandler = Option<extern "C" fn()>;

/// Registers handlers that run before each `fork`, and after it on either side. They do not run for
/// `vfork`. glibc's allocator works in all three.
pub fn at_fork(before: ForkHandler, in_parent: ForkHandler, in_child: ForkHandler) {
    let [before, in_parent, in_child] =
        [before, in_parent, in_child].map(|handler| Some(handler? as unsafe extern "C" fn()));
    // SAFETY: the handlers are safe functions, and an injected library is never unloaded.
    unsafe { libc::pthread_atfork(before, in_parent, in_child) };
}

/// A function that runs as a thread ends, after the destructors of its thread-locals.
///
/// Unlike such a destructor, the function does not run at `exit`, and can be armed without the
/// loader's lock, even while the thread is ending.
#[derive(Debug)]
pub struct ThreadExitHandler(libc::pthread_key_t);

impl ThreadExitHandler {
    /// Returns `None` if the program has used up all keys of `pthread_key_create`.
    pub fn new(handler: extern "C" fn(*mut c_void)) -> Option<Self> {
        let mut key = 0;
        // SAFETY: the handler is a safe function, and an injected library is never unloaded.
        let status = unsafe { libc::pthread_key_create(&mut key, Some(handler)) };
        (status == 0).then_some(Self(key))
    }

    /// Has the handler run once as the calling thread ends.
    pub fn arm(&self) {
        // SAFETY: the key is never deleted. Its value only has to be other than null.
        unsafe { libc::pthread_setspecific(self.0, ptr::dangling()) };
    }
}
