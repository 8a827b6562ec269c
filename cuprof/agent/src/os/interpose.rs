//! Puts the agent between the program and the library functions whose calls it has to see.

use super::redirect::Redirections;
use super::shutdown::{self, Agent};
use super::{autograd, other_profilers};

/// From now on, the agent sees the process end, follows PyTorch's backward passes, and leaves before
/// another profiler reaches CUPTI. [`other_profilers::watch`] explains `needs_detours`.
///
/// Call this function once, while CUDA starts and when the agent's thread is running.
pub fn install(agent: &'static dyn Agent, needs_detours: bool) {
    let mut redirections = Redirections::default();
    let triggers = shutdown::Triggers::register(agent, &mut redirections);
    autograd::watch(&mut redirections);
    other_profilers::watch(needs_detours, &mut redirections);
    redirections.apply();
    triggers.finish();
}
