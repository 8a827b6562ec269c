//! Keeping a trace of kernels from spoiling a profiler's counts.
//!
//! What CUPTI counts by changing a kernel's code reads 0, with no error, while [`Kind::Kernel`] is
//! on: SASS metrics in every release, and a range's `sass` metrics from 13.2 on. They are right
//! under [`Kind::SerialKernel`], which gives the same records, and so stands in for it meanwhile.

use std::sync::Mutex;

use super::Kind;
use crate::{Result, ffi};

#[derive(Clone, Copy, Debug)]
struct State {
    is_traced: bool,
    /// How many [`SerialKernels`] there are.
    holders: usize,
}

static STATE: Mutex<State> = Mutex::new(State {
    is_traced: false,
    holders: 0,
});

impl State {
    fn kind(self) -> Option<Kind> {
        self.is_traced.then_some(match self.holders {
            0 => Kind::Kernel,
            _ => Kind::SerialKernel,
        })
    }
}

/// Then switches CUPTI's kinds to match.
fn change(change: impl FnOnce(&mut State)) -> Result<()> {
    let mut state = ffi::lock(&STATE);
    let before = state.kind();
    change(&mut state);
    let after = state.kind();
    if before == after {
        return Ok(());
    }
    // SAFETY: neither takes a pointer.
    let switched = unsafe {
        let off = before.map_or(Ok(()), |it| cupti!(cuptiActivityDisable(it.raw())));
        off.and_then(|()| after.map_or(Ok(()), |it| cupti!(cuptiActivityEnable(it.raw()))))
    };
    // A trace that could not start will not be stopped.
    state.is_traced &= before.is_some() || switched.is_ok();
    switched
}

/// Switches [`Kind::Kernel`] on or off.
pub(super) fn trace_kernels(is_traced: bool) -> Result<()> {
    change(|state| state.is_traced = is_traced)
}

/// While there is one, kernels are traced one at a time, on every GPU.
#[derive(Debug)]
pub(crate) struct SerialKernels(());

impl SerialKernels {
    pub fn hold() -> Result<Self> {
        let (changed, held) = (change(|state| state.holders += 1), Self(()));
        changed.map(|()| held)
    }
}

impl Drop for SerialKernels {
    fn drop(&mut self) {
        let _ = change(|state| state.holders -= 1);
    }
}
