//! Lends buffers to CUPTI and takes them back.
//!
//! CUPTI's two buffer callbacks belong to the whole process, take no argument of
//! ours, and cannot be unregistered, so their state is a static. They run under
//! CUPTI's own lock, on any thread: they never wait for the user's code, and we
//! never call CUPTI with our lock held.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use cupti_sys::{CUcontext, Cupti};

use super::batch::Batch;
use super::buffer::Buffer;
use super::pool::{Offer, Pool, SMALLEST_BUFFER};
use crate::{Result, ffi};

struct Ledger {
    /// By address. A buffer stays here until CUPTI returns it, which may be long
    /// after its trace has finished, or never.
    lent: BTreeMap<usize, Buffer>,
    /// The running trace's.
    pool: Option<Pool>,
    /// Whether that trace has had its last buffer.
    is_closed: bool,
}

impl Ledger {
    fn pool_of(&mut self, trace: u64) -> Option<&mut Pool> {
        self.pool.as_mut().filter(|pool| pool.trace == trace)
    }

    fn open_pool(&mut self) -> Option<&mut Pool> {
        self.pool.as_mut().filter(|_| !self.is_closed)
    }
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger {
    lent: BTreeMap::new(),
    pool: None,
    is_closed: true,
});
static CHANGED: Condvar = Condvar::new();

/// Makes CUPTI come to us for buffers. Another profiler in the process may have
/// taken that over since our last trace, so each trace does it again.
pub(super) fn register() -> Result<()> {
    // SAFETY: both callbacks can run on any thread at any time.
    unsafe { cupti!(cuptiActivityRegisterCallbacks(Some(lend), Some(take_back))) }
}

/// Lends from `pool`, and keeps what comes back in it.
pub(super) fn open(pool: Pool) {
    let mut ledger = ffi::lock(&LEDGER);
    (ledger.pool, ledger.is_closed) = (Some(pool), false);
}

/// Keeps no more buffers. Those that came back can still be read.
pub(super) fn close() {
    ffi::lock(&LEDGER).is_closed = true;
    CHANGED.notify_all();
}

pub(super) fn take_pool() -> Option<Pool> {
    ffi::lock(&LEDGER).pool.take()
}

/// What the reader of a trace is to do next.
pub(super) enum Task {
    Read(Buffer),
    Flush,
    Stop,
}

/// Waits for a buffer, or until `period` after `last_flush`.
pub(super) fn next_task(trace: u64, last_flush: Instant, period: Duration) -> Task {
    let mut ledger = ffi::lock(&LEDGER);
    loop {
        let (is_closed, left) = (
            ledger.is_closed,
            period.saturating_sub(last_flush.elapsed()),
        );
        let Some(pool) = ledger.pool_of(trace) else {
            return Task::Stop;
        };
        if let Some(buffer) = pool.unread.pop_front() {
            return Task::Read(buffer);
        } else if is_closed {
            return Task::Stop;
        } else if mem::take(&mut pool.wants_flush) || left.is_zero() {
            return Task::Flush;
        }
        let woken = CHANGED.wait_timeout(ledger, left);
        ledger = woken.unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// Makes a buffer that has been read available again.
pub(super) fn recycle(mut buffer: Buffer) {
    buffer.clear();
    if let Some(pool) = ffi::lock(&LEDGER).pool_of(buffer.trace) {
        pool.recycle(buffer);
    }
}

/// A buffer to lend, or `None` to decline.
fn obtain() -> Option<Buffer> {
    let offer = match ffi::lock(&LEDGER).open_pool() {
        Some(pool) => {
            let offer = pool.offer();
            if pool.wants_flush {
                CHANGED.notify_all();
            }
            offer
        }
        // A call that began before the trace stopped still needs somewhere to write.
        None => Offer::Empty(Buffer::new(SMALLEST_BUFFER, 0)),
    };
    match offer {
        Offer::Empty(buffer) => Some(buffer),
        Offer::Nothing => None,
        Offer::Unread(buffer) => {
            let batch = Batch::new(Cupti::load().ok()?, buffer);
            let (count, mut buffer) = (batch.len() as u64, batch.into_buffer());
            buffer.clear();
            if let Some(pool) = ffi::lock(&LEDGER).pool_of(buffer.trace) {
                pool.discarded_records += count;
            }
            Some(buffer)
        }
    }
}

unsafe extern "C" fn lend(address: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let buffer = obtain();
    // SAFETY: CUPTI passes three places for our answer.
    unsafe {
        *address = buffer.as_ref().map_or(ptr::null_mut(), Buffer::as_ptr);
        *size = buffer.as_ref().map_or(0, Buffer::size);
        *max_records = 0; // As many as fit.
    }
    if let Some(buffer) = buffer {
        let mut ledger = ffi::lock(&LEDGER);
        // If the address is listed, another profiler got that buffer back and freed it.
        mem::forget(ledger.lent.insert(buffer.as_ptr().addr(), buffer));
    }
}

unsafe extern "C" fn take_back(_: CUcontext, _: u32, address: *mut u8, size: usize, used: usize) {
    let mut ledger = ffi::lock(&LEDGER);
    // One that we did not lend is another profiler's, and not ours to read or free.
    let mut buffer = match ledger.lent.remove(&address.addr()) {
        Some(buffer) if buffer.size() == size => buffer,
        freed_by_another => return mem::forget(freed_by_another),
    };
    // SAFETY: this callback is how CUPTI says so.
    unsafe { buffer.set_used(used) };
    if let Some(pool) = ledger.open_pool() {
        pool.lent -= usize::from(buffer.trace == pool.trace);
        pool.unread.push_back(buffer);
        CHANGED.notify_all();
    }
}
