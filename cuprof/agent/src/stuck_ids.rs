//! Notices that CUPTI gives many calls one correlation id.
//!
//! CUPTI 13.0 does so after `cuptiActivityDisable` has stopped a trace in the middle of a call.
//! `cupti-safe` prevents that with callbacks, which it cannot have while another tool has CUPTI's
//! one subscription.

use std::mem;

use cuprof_format::{Event, EventKind};

/// No call to the runtime makes so many launches.
const TOO_MANY_LAUNCHES: u32 = 100;

pub const STUCK: &str = "CUPTI gave many calls one id, so work is not tied to its own call, range or graph launch\n\
    It does so if tracing stops in the middle of a call. Use CUPTI 13.5, or record one window.";

#[derive(Debug, Default)]
pub struct StuckIdDetector {
    id: u32,
    launches: u32,
    has_reported: bool,
}

impl StuckIdDetector {
    /// Takes each event in turn. Returns true once, at the event which shows that the id is stuck.
    pub fn check(&mut self, event: &Event) -> bool {
        if matches!(event.kind, EventKind::Call(call) if call.role.starts_work()) {
            let is_same = mem::replace(&mut self.id, event.correlation_id) == event.correlation_id;
            self.launches = if is_same {
                self.launches.saturating_add(1)
            } else {
                1
            };
        }
        self.launches >= TOO_MANY_LAUNCHES && !mem::replace(&mut self.has_reported, true)
    }
}
