//! The insides of the `cupti-host` command, which runs a CUPTI tool with no GPU. There is no API here.
//!
//! The command starts a process in which its own file stands in for `libcuda.so` and `libcupti.so`.
//! `driver.rs` and `cupti/` have the functions of those two libraries, and `replay.rs` plays the part
//! of the program from a capture.

/// Exports C functions whose result is a status. A body that does not return early succeeds.
macro_rules! export {
    ($success:ident: $status:ty; $($(#[$attribute:meta])* fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        $(#[$attribute])*
        // SAFETY: NVIDIA's library, which has the same name, is not in the process.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $status {
            $body;
            $success
        }
        // Nothing in this crate calls the function, so the linker has to be told to keep it.
        const _: () = {
            #[used]
            static KEPT: unsafe extern "C" fn($($type),*) -> $status = $name;
        };
    )*};
}

mod capture;
mod child;
mod cli;
mod cupti;
mod driver;
mod functions;
mod injection;
mod replay;

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use cli::main;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells the user something on stderr, since stdout is the program's.
fn say(text: impl Display) {
    cupti_safe::injection::report(format_args!("cupti-host: {text}"));
}
