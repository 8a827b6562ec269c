//! Keeps the buffers that a forced flush returns, since another thread may still write to them.
//!
//! `Fault::ForcedBufferInUse`: a forced flush does not wait for a thread that is writing a record.
//! If the buffer were freed or used again, the rest of that record could land in the program's heap,
//! or among later records. So a trace gets a copy, and the buffer itself is set aside.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::buffer::Buffer;
use crate::ffi;

/// Nothing says when a thread has finished its record, so a buffer is kept until later ones push it out.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// CUPTI may return a flush's buffers on a thread of its own, so this flag is the whole process's.
static IS_FORCING: AtomicBool = AtomicBool::new(false);
static KEPT: Mutex<KeptBuffers> = Mutex::new(KeptBuffers::new());

/// Runs a forced flush. Only one flush may run at a time.
pub(super) fn while_forcing<T>(flush: impl FnOnce() -> T) -> T {
    IS_FORCING.store(true, Ordering::SeqCst);
    let result = flush();
    IS_FORCING.store(false, Ordering::SeqCst);
    result
}

/// Returns a buffer that has the records of `buffer`, and that CUPTI cannot write to.
///
/// # Safety
///
/// CUPTI is returning `buffer` just now, with `used` bytes of records.
pub(crate) unsafe fn complete_buffer(mut buffer: Buffer, used: usize) -> Buffer {
    if IS_FORCING.load(Ordering::SeqCst) {
        let copy = buffer.copy(used);
        ffi::lock(&KEPT).push(buffer);
        copy
    } else {
        // SAFETY: CUPTI returns a buffer unforced only once all its records are finished.
        unsafe { buffer.set_used(used) };
        buffer
    }
}

struct KeptBuffers {
    /// The oldest buffer is first.
    buffers: VecDeque<Buffer>,
    bytes: usize,
}

impl KeptBuffers {
    const fn new() -> Self {
        Self {
            buffers: VecDeque::new(),
            bytes: 0,
        }
    }

    fn push(&mut self, buffer: Buffer) {
        self.bytes += buffer.size();
        self.buffers.push_back(buffer);
        while self.bytes > MAX_KEPT_BYTES
            && let Some(oldest) = self.buffers.pop_front()
        {
            self.bytes -= oldest.size();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_buffers_are_kept() {
        let mut kept = KeptBuffers::new();
        for trace in 1..=100 {
            kept.push(Buffer::new(256 << 10, trace));
        }
        kept.push(Buffer::new(1 << 20, 101));
        let traces = kept.buffers.iter().map(|buffer| buffer.trace);
        assert_eq!(traces.collect::<Vec<_>>(), (41..=101).collect::<Vec<_>>());
    }
}
