//! Keeping each call's id its own from window to window.
//!
//! If tracing stops while a thread is in a call, CUPTI 13.0 never sees that call return. It takes
//! all the thread's later calls to be inside it, and gives them and their work its id. A callback
//! on the function, even one that does nothing, lets CUPTI see the return.

use std::mem;
use std::sync::Once;

use cupti_safe::callback::Callbacks;
use cupti_safe::{Functions, Library, Version};

use super::translator::usual_functions;
use crate::format::{ApiDetail, Detail, Event};

/// No call to the runtime makes so many launches.
const TOO_MANY_LAUNCHES: u32 = 100;

pub const STUCK: &str = "CUPTI gave many calls one id, so work is not tied to its own call, range or graph launch\n\
    It does so if tracing stops in the middle of a call. Use CUPTI 13.5, or record one window.";

/// Call it before a trace stops that may not be the last. It holds for good, since nothing says
/// when a call that is under way has returned.
pub fn protect(api: ApiDetail) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // The releases on either side are known to be free of this.
        let suspects = Version::new(12, 8)..Version::new(13, 5);
        if Library::load().is_ok_and(|it| suspects.contains(&it.version())) {
            let functions = match api {
                ApiDetail::All => Functions::all(),
                _ => usual_functions(),
            };
            let callbacks = Callbacks::builder().on_call(functions, |_| {}, |_, ()| {});
            // If the program has CUPTI's one subscription, the watch tells of any harm.
            mem::forget(callbacks.start());
        }
    });
}

#[derive(Debug, Default)]
pub struct IdWatch {
    id: u32,
    launches: u32,
    has_told: bool,
}

impl IdWatch {
    /// Says yes once, at the event that shows it.
    pub fn is_stuck(&mut self, event: &Event) -> bool {
        if matches!(event.detail, Detail::Call(call) if call.role.starts_work()) {
            let is_same = mem::replace(&mut self.id, event.id) == event.id;
            self.launches = if is_same {
                self.launches.saturating_add(1)
            } else {
                1
            };
        }
        self.launches >= TOO_MANY_LAUNCHES && !mem::replace(&mut self.has_told, true)
    }
}
