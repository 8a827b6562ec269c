//! Decides when to look into the buffers that CUPTI holds, and shows the watchdog what is there.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cupti_safe::activity::StreamingTrace;

use super::Snapshot;
use crate::lock::lock;
use crate::translator::Translator;

const PERIOD: Duration = Duration::from_millis(500);
/// CUPTI has kept a buffer of this age through a flush.
const HELD_TOO_LONG: Duration = Duration::from_millis(600);
/// A look at a very long queue takes time, so the pause after it is this many times as long, up to a limit.
const PAUSE_PER_LOOK: u32 = 50;
const MAX_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Checks {
    next: Instant,
}

impl Checks {
    pub fn new() -> Self {
        let next = Instant::now() + PERIOD;
        Self { next }
    }

    /// Call this method several times a second.
    pub fn run_if_due(&mut self, trace: &mut StreamingTrace, translator: &Mutex<Translator>) {
        let start = Instant::now();
        if start >= self.next && !lock(translator).watchdog.has_unsent_fault() {
            let is_held = trace.longest_held() > Some(HELD_TOO_LONG);
            let held = is_held.then(|| look(trace, translator));
            lock(translator).find_hangs(&held.unwrap_or_default());
            self.next =
                Instant::now() + (PAUSE_PER_LOOK * start.elapsed()).clamp(PERIOD, MAX_PAUSE);
        }
        if lock(translator).watchdog.has_unsent_fault() {
            // The unfinished work will never finish. Only a forced flush gives the other streams' later
            // work its times.
            let is_whole = trace.flush().is_ok();
            lock(translator).send_fault(is_whole);
        }
    }
}

fn look(trace: &mut StreamingTrace, translator: &Mutex<Translator>) -> Snapshot {
    let mut held = Snapshot::default();
    let is_whole = trace.peek(|record| {
        if let Some(work) = lock(translator).unfinished_work(record) {
            held.add(work);
        }
    });
    held.has_gaps = !is_whole.unwrap_or(false);
    held
}
