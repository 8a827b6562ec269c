//! All of the agent's `unsafe`: what it changes in the program's memory, and the signals that it sends.

pub mod autograd;
pub mod cupti_start;
mod detour;
mod entry;
pub mod other_profilers;
mod python_imports;
mod pytorch;
pub mod signals;
pub mod xla;

use cupti_safe::os::redirect::Redirections;

pub use entry::check_loadable;

/// From now on, the agent follows PyTorch's backward passes and tensors, and leaves before another profiler
/// reaches CUPTI. [`other_profilers::watch`] explains `needs_detours`.
///
/// Call this function once, while CUDA starts.
pub fn interpose(needs_detours: bool) {
    let mut redirections = Redirections::default();
    autograd::watch(&mut redirections);
    pytorch::watch(&mut redirections);
    other_profilers::watch(needs_detours, &mut redirections);
    redirections.apply();
    python_imports::watch();
}
