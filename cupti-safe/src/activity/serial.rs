//! Keeps a trace of kernels from spoiling a profiler's counts.
//!
//! What CUPTI counts by changing a kernel's code reads 0, with no error, while [`Kind::Kernel`] is
//! on: after `cuptiSassMetricsEnable` in every release (`Fault::SassMetricsReadZero`), and after
//! `cuptiRangeProfilerStart` from 13.2 on (`Fault::TraceSpoilsRange`). In those releases, a range's
//! hardware counters also count the instructions with which the trace times each kernel. The counts
//! are right under [`Kind::SerialKernel`], which gives the same records, and so stands in for
//! `Kernel` meanwhile.

use std::sync::Mutex;

use super::Kind;
use super::guards::{Barriers, Hazard, Hold};
use crate::faults::Fault;
use crate::{Error, Result, ffi};

#[derive(Debug)]
struct State {
    is_traced: bool,
    /// How many [`SerialKernels`] there are.
    holders: usize,
    /// The kind that is on in CUPTI.
    enabled: Option<Kind>,
    /// The error of a switch that may have left the trace without kernels.
    failure: Option<Error>,
}

static STATE: Mutex<State> = Mutex::new(State {
    is_traced: false,
    holders: 0,
    enabled: None,
    failure: None,
});

impl State {
    fn kind(&self) -> Option<Kind> {
        self.is_traced.then_some(match self.holders {
            0 => Kind::Kernel,
            _ => Kind::SerialKernel,
        })
    }
}

/// Changes the state, and then switches CUPTI's kinds to match.
fn change(change: impl FnOnce(&mut State)) -> Result<()> {
    let mut state = ffi::lock(&STATE);
    let before = state.enabled;
    change(&mut state);
    let after = state.kind();
    if before == after {
        return Ok(());
    }
    // A trace that starts or stops holds back calls itself. A swap leaves loads to the `LaunchBarrier`,
    // since a thread that waits there may count as under way here.
    let is_swap = before.is_some() && after.is_some();
    let can_deadlock = is_swap && Fault::GraphLaunchDeadlock.is_present();
    let _hold = can_deadlock.then(hold_graph_launches).transpose()?;
    state.enabled = after;
    let switched = switch(before, after);
    match &switched {
        // A trace that could not start will not be stopped.
        Err(_) if before.is_none() => (state.is_traced, state.enabled) = (false, None),
        Err(error) if state.failure.is_none() => state.failure = Some(error.clone()),
        _ => {}
    }
    switched
}

fn hold_graph_launches() -> Result<Hold> {
    let hold = Barriers::start_late(&[Hazard::GraphLaunch])?.hold();
    (hold.is_drained.then_some(hold)).ok_or(Error::GraphLaunchUnderWay)
}

fn switch(from: Option<Kind>, to: Option<Kind>) -> Result<()> {
    if let Some(kind) = from {
        // SAFETY: the call takes no pointers.
        unsafe { cupti!(cuptiActivityDisable(kind.raw())) }?;
    }
    if let Some(kind) = to {
        // SAFETY: the call takes no pointers.
        unsafe { cupti!(cuptiActivityEnable(kind.raw())) }?;
    }
    Ok(())
}

/// Switches [`Kind::Kernel`] on or off. Switching the kind off returns any failure since it came
/// on.
pub(super) fn trace_kernels(is_traced: bool) -> Result<()> {
    let switched = change(|state| state.is_traced = is_traced);
    ffi::lock(&STATE).failure.take().map_or(switched, Err)
}

/// While a value of this type lives, kernels are traced one at a time, on every GPU.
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
        let _ = change(|state| state.holders -= 1); // The trace reports a failure.
    }
}
