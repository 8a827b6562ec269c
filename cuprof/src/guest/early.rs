//! What the program says through NVTX before its first CUDA call, such as a range around `main`.
//!
//! It may yet fork, and only then start CUDA. So this trace has no thread and no connection.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{mem, process};

use cupti_safe::activity::{Kind, Object, Record, Trace, TraceLog};

/// The program may never start CUDA.
const MEMORY_LIMIT: usize = 16 << 20;

enum State {
    Unused,
    Tracing { trace: Trace, process: u32 },
    Over,
}

static STATE: Mutex<State> = Mutex::new(State::Unused);

/// Says whether CUPTI works.
pub fn start() -> bool {
    let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    if let State::Unused = *state {
        let builder = Trace::builder().kinds([Kind::Marker, Kind::ObjectName]);
        let Ok(trace) = builder.memory_limit(MEMORY_LIMIT).start() else {
            return false;
        };
        let process = process::id();
        *state = State::Tracing { trace, process };
    }
    true
}

#[derive(Debug)]
pub struct EarlyRecords {
    log: TraceLog,
    is_forked: bool,
}

pub fn finish() -> Option<EarlyRecords> {
    let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    let State::Tracing { trace, process } = mem::replace(&mut *state, State::Over) else {
        return None;
    };
    Some(EarlyRecords {
        log: trace.finish().ok()?,
        is_forked: process != process::id(),
    })
}

impl EarlyRecords {
    /// Without those of a parent.
    pub fn own(&self) -> impl Iterator<Item = Record<'_>> {
        self.log.records().filter(|record| {
            let object = match record {
                Record::Marker(marker) => marker.object(),
                Record::ObjectName(name) => name.object(),
                _ => None,
            };
            let is_here = |thread| Path::new(&format!("/proc/self/task/{thread}")).exists();
            !self.is_forked || matches!(object, Some(Object::Thread(thread)) if is_here(thread))
        })
    }

    pub fn dropped(&self) -> Option<u64> {
        self.log.loss().dropped()
    }
}
