//! What the agent does, and says, about a profiler of the program's own.
//!
//! The program's profiler always wins. [`other_profilers`] has the mechanism.

use std::collections::BTreeSet;
use std::sync::Mutex;

use cupti_safe::callback::Callbacks;
use cupti_safe::{Error, Library};

use crate::lock::lock;
use crate::os::{cupti_start, other_profilers, xla};

const WAS_IN_USE: &str = "the program had already used CUPTI when CUDA started, so cuprof recorded nothing\n\
    CUPTI serves one tool. Turn off the program's own, such as torch.profiler or jax.profiler.";
const HAS_STARTED: &str = "the program started a profiler of its own, so cuprof stepped aside, and recorded nothing after that\n\
    CUPTI serves one tool. Turn off the program's own, such as torch.profiler, jax.profiler or Triton's.";

#[derive(Debug)]
pub struct Coexistence {
    /// Whether the program had loaded a CUPTI before the agent started.
    was_cupti_loaded: bool,
    /// The copies of CUPTI that were loaded once the agent had its own, or have been reported.
    known_cuptis: Mutex<BTreeSet<String>>,
}

impl Coexistence {
    /// Finds which copies of CUPTI the program has loaded. The agent must not have loaded one yet.
    pub fn new() -> Self {
        let known_cuptis = other_profilers::loaded_cuptis();
        Self {
            was_cupti_loaded: !known_cuptis.is_empty(),
            known_cuptis: known_cuptis.into(),
        }
    }

    /// Fails if another tool is using CUPTI. So far, the agent must have asked CUPTI for nothing but
    /// its version.
    pub fn claim(&mut self, cupti: Library) -> anyhow::Result<()> {
        // `is_initialized` answers only for known releases. The other checks also serve newer ones.
        if self.was_cupti_loaded
            && (cupti_start::is_initialized() || has_subscriber() || cupti.has_other_tracer())
        {
            xla::disable_nvtx();
            anyhow::bail!(WAS_IN_USE);
        }
        self.known_cuptis = other_profilers::loaded_cuptis().into();
        Ok(())
    }

    pub fn was_cupti_loaded(&self) -> bool {
        self.was_cupti_loaded
    }

    /// Returns the copies of CUPTI that have been loaded since the last call.
    pub fn take_second_cuptis(&self) -> BTreeSet<String> {
        let loaded = other_profilers::loaded_cuptis();
        let mut known = lock(&self.known_cuptis);
        let new = &loaded - &*known;
        known.extend(loaded);
        new
    }

    /// Returns why the recording ends early, if the program has started a profiler.
    pub fn problem(&self) -> Option<&'static str> {
        other_profilers::has_started().then_some(HAS_STARTED)
    }
}

/// Returns whether another tool has subscribed to CUPTI's callbacks.
fn has_subscriber() -> bool {
    let subscription = Callbacks::builder().on_synchronized(|_| {}).start();
    matches!(subscription, Err(Error::ForeignSubscriber { .. }))
}
