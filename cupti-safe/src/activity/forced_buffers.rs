//! Keeps the buffers that a forced flush returns, since another thread may still write to them.
//!
//! `Fault::ForcedBufferInUse`: a forced flush does not wait for a thread that is writing a record.
//! If the buffer were freed or used again, the rest of that record could land in the program's heap,
//! or among later records. So a trace gets a copy, and the buffer itself is set aside.
//!
//! CUPTI does not tell a buffer callback that a flush is forced. So this module covers only the flushes
//! that this crate forces.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::buffer::Buffer;
use crate::ffi;

/// Nothing says when a thread has finished its record. So the latest flush's buffers are all kept, and
/// this many bytes of the earlier ones.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// CUPTI may return a flush's buffers on a thread of its own, so this flag is the whole process's.
static IS_FORCING: AtomicBool = AtomicBool::new(false);
/// The oldest buffer is first.
static KEPT: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());

/// Runs a forced flush. Only one flush may run at a time.
pub(super) fn while_forcing<T>(flush: impl FnOnce() -> T) -> T {
    free_oldest(&mut ffi::lock(&KEPT));
    IS_FORCING.store(true, Ordering::SeqCst);
    let result = flush();
    IS_FORCING.store(false, Ordering::SeqCst);
    result
}

/// Returns `buffer` ready to be read, or a copy of it during a forced flush.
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
        // SAFETY: unless it is forced, CUPTI returns a buffer only once all its records are finished.
        // Code that forces a flush by itself is `unsafe`, and answers for the threads that write.
        unsafe { buffer.set_used(used) };
        buffer
    }
}

/// Frees the oldest buffers, until the rest take at most [`MAX_KEPT_BYTES`].
fn free_oldest(kept: &mut Vec<Buffer>) {
    let (mut bytes, mut oldest) = (kept.iter().map(Buffer::size).sum::<usize>(), 0);
    while bytes > MAX_KEPT_BYTES {
        bytes -= kept[oldest].size();
        oldest += 1;
    }
    kept.drain(..oldest);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_buffers_are_kept() {
        let mut kept: Vec<_> = (1..=100)
            .map(|trace| Buffer::new(256 << 10, trace))
            .collect();
        kept.push(Buffer::new(1 << 20, 101));
        free_oldest(&mut kept);
        let traces: Vec<_> = kept.iter().map(|buffer| buffer.trace).collect();
        assert_eq!(traces, (41..=101).collect::<Vec<_>>());
    }
}
