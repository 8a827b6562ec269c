//! Notices that CUPTI gives many calls one correlation id.
//!
//! CUPTI 13.0 does so after `cuptiActivityDisable` has stopped a trace in the middle of a call.
//! `cupti-safe` prevents that with callbacks, which it cannot have while another tool has CUPTI's
//! one subscription.
//!
//! CUPTI 11.8 does so once it has had to give a callback for the launch of a `CUkernel`. That handle
//! came with CUDA 12, whose runtime uses it for every launch.

use cuprof_format::{Call, Event, EventKind};
use cupti_safe::{Api, Library};

/// No call to the runtime makes so many launches through the driver.
const TOO_MANY_DRIVER_LAUNCHES: u32 = 100;
/// No function of the runtime calls itself.
const TOO_MANY_RUNTIME_LAUNCHES: u32 = 2;

/// Returns the warning, with the cause that the CUPTI in use can have.
pub fn warning() -> String {
    let cause = if Library::load().is_ok_and(|cupti| cupti.version().major() < 12) {
        "CUPTI 11.8 does so if stacks are taken in a program that was built with CUDA 12 or later. \
         Use a CUPTI of the program's CUDA, or --stacks none."
    } else {
        "It does so if tracing stops in the middle of a call. Use CUPTI 13.5, or record one window."
    };
    format!(
        "CUPTI gave many calls one id, so work is not tied to its own call, range or graph launch\n{cause}"
    )
}

#[derive(Debug, Default)]
pub struct StuckIdDetector {
    of_driver: Repeats,
    of_runtime: Repeats,
    has_reported: bool,
}

impl StuckIdDetector {
    /// Takes the event of each call in turn. Returns true once, at the call which shows that the id
    /// is stuck.
    pub fn check(&mut self, api: Api, event: &Event) -> bool {
        let EventKind::Call(Call { name, role, .. }) = event.kind else {
            return false;
        };
        if self.has_reported || !role.starts_work() {
            return false;
        }
        let id = event.correlation_id;
        self.has_reported = if api == Api::Runtime {
            self.of_runtime.count(id, Some(name)) >= TOO_MANY_RUNTIME_LAUNCHES
        } else {
            self.of_driver.count(id, None) >= TOO_MANY_DRIVER_LAUNCHES
        };
        self.has_reported
    }
}

/// Counts how many launches in a row have had the same id, and the same function if one is given.
#[derive(Debug, Default)]
struct Repeats {
    id: u32,
    function: Option<u32>,
    launches: u32,
}

impl Repeats {
    fn count(&mut self, id: u32, function: Option<u32>) -> u32 {
        let is_same = (self.id, self.function) == (id, function);
        let launches = if is_same { self.launches + 1 } else { 1 };
        *self = Self {
            id,
            function,
            launches,
        };
        launches
    }
}
