//! Lets one thread at a time start and end instruments.
//!
//! While a sampler is enabled on any GPU, a trace that has been made serial cannot be switched back.
//! So a profiler that samples has one instrument at a time in the whole process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The flag says whether a thread has the turn. With no flag, any number of threads can have it.
pub(super) struct Turns(Option<Arc<AtomicBool>>);

/// The right to start and end instruments, until it is dropped.
pub(super) struct Turn(Option<Arc<AtomicBool>>);

impl Turns {
    pub fn new(are_exclusive: bool) -> Self {
        Self(are_exclusive.then(Arc::default))
    }

    /// Returns `None` if another thread has the turn.
    pub fn try_take(&self) -> Option<Turn> {
        match &self.0 {
            Some(is_taken) if is_taken.swap(true, Ordering::SeqCst) => None,
            flag => Some(Turn(flag.clone())),
        }
    }

    pub fn is_taken(&self) -> bool {
        (self.0.as_ref()).is_some_and(|is_taken| is_taken.load(Ordering::SeqCst))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(is_taken) = &self.0 {
            is_taken.store(false, Ordering::SeqCst);
        }
    }
}
