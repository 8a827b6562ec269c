//! CUPTI's "buffer requested" and "buffer completed" callbacks, and the buffers that are in flight.
//!
//! The two callbacks belong to the whole process, take no argument of ours, and cannot be
//! unregistered, so their state is a static. They run under CUPTI's own lock, on any thread: they
//! never wait for the user's code, and we never call CUPTI with our lock held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use cupti_sys::{CUcontext, Cupti};

use super::batch::Batch;
use super::buffer::Buffer;
use super::held::HeldBuffer;
use super::loss::Loss;
use super::pool::{Pool, SMALLEST_BUFFER, Waiter};
use super::{OwnedRecord, complete_buffer, stepping};
use crate::{Result, ffi};

struct State {
    /// The buffers that CUPTI has, by address. A buffer stays here until CUPTI completes it, which
    /// may be long after its trace has finished, or never.
    in_flight: BTreeMap<usize, (Buffer, HeldBuffer)>,
    /// CUPTI has been given a buffer this many times.
    request_count: u64,
    /// The pool of the running trace.
    pool: Option<Pool>,
    /// Whether the running trace has had its last buffer.
    is_closed: bool,
    /// This many completed buffers are on their way from `in_flight` to the pool.
    arriving: usize,
    /// CUPTI has completed this many buffers that were another profiler's.
    foreign: u64,
    /// CUPTI has called either callback this many times.
    callback_count: u64,
}

impl State {
    fn pool_of(&mut self, trace: u64) -> Option<&mut Pool> {
        self.pool.as_mut().filter(|pool| pool.trace == trace)
    }

    fn held_by_cupti(&self, trace: u64) -> impl Iterator<Item = &HeldBuffer> {
        let held = self.in_flight.values().map(|(_, held)| held);
        held.filter(move |held| held.trace == trace)
    }

    fn open_pool(&mut self) -> Option<&mut Pool> {
        self.pool.as_mut().filter(|_| !self.is_closed)
    }
}

static STATE: Mutex<State> = Mutex::new(State {
    in_flight: BTreeMap::new(),
    request_count: 0,
    pool: None,
    is_closed: true,
    arriving: 0,
    foreign: 0,
    callback_count: 0,
});
static CHANGED: Condvar = Condvar::new();

/// Registers both callbacks. Another profiler in the process may have replaced them since the last
/// trace, so each trace registers them again.
pub(super) fn register() -> Result<()> {
    // SAFETY: both callbacks can run on any thread at any time.
    unsafe {
        cupti!(cuptiActivityRegisterCallbacks(
            Some(buffer_requested),
            Some(buffer_completed)
        ))
    }?;
    stepping::prepare(Cupti::load()?);
    Ok(())
}

pub(super) fn foreign_buffers() -> u64 {
    ffi::lock(&STATE).foreign
}

pub(super) fn callback_count() -> u64 {
    ffi::lock(&STATE).callback_count
}

/// Returns how many records CUPTI has dropped since it was last asked.
pub(super) fn take_dropped_count() -> Option<u64> {
    let (whole_process, mut count) = (ptr::null_mut(), 0);
    // SAFETY: `count` is a place for the answer.
    let asked = unsafe {
        cupti!(cuptiActivityGetNumDroppedRecords(
            whole_process,
            0,
            &mut count
        ))
    };
    asked.ok().map(|()| count as u64)
}

/// Makes `pool` the source of requested buffers, and the destination of completed ones.
pub(super) fn open(pool: Pool) {
    let mut state = ffi::lock(&STATE);
    (state.pool, state.is_closed) = (Some(pool), false);
}

pub(super) fn request_count() -> u64 {
    ffi::lock(&STATE).request_count
}

/// Returns how many buffers of `trace` CUPTI still has from its first `request_count` requests.
pub(super) fn count_in_flight(trace: u64, request_count: u64) -> usize {
    let is_early = |held: &&HeldBuffer| held.request_number < request_count;
    ffi::lock(&STATE)
        .held_by_cupti(trace)
        .filter(is_early)
        .count()
}

/// Returns when CUPTI asked for the oldest buffer of `trace` that it still has.
pub(super) fn earliest_request(trace: u64) -> Option<Instant> {
    let state = ffi::lock(&STATE);
    state.held_by_cupti(trace).map(|held| held.requested).min()
}

/// Returns the buffers of `trace` that CUPTI has, from the oldest.
pub(super) fn held_buffers(trace: u64) -> Vec<HeldBuffer> {
    let mut held: Vec<_> = ffi::lock(&STATE).held_by_cupti(trace).cloned().collect();
    held.sort_by_key(|buffer| buffer.request_number);
    held
}

/// Queues copies of the records at these offsets of a buffer, which the buffer's return then leaves
/// out. Does nothing, and returns false, if CUPTI has returned the buffer already.
pub(super) fn hand_over_early(held: &HeldBuffer, records: Vec<(usize, OwnedRecord)>) -> bool {
    let mut state = ffi::lock(&STATE);
    let buffer = state.in_flight.get_mut(&held.address).map(|(_, now)| now);
    let Some(buffer) = buffer.filter(|buffer| buffer.request_number == held.request_number) else {
        return false;
    };
    let (offsets, mut records): (Vec<usize>, Vec<OwnedRecord>) = records.into_iter().unzip();
    buffer.handed_over.extend(offsets);
    if let Some(pool) = state.open_pool() {
        records.retain(|owned| pool.call_filter.keeps(owned.record()));
        pool.unread.push_back(records.into_iter().collect());
    }
    CHANGED.notify_all();
    true
}

/// Discards the buffers that CUPTI completes from now on. The earlier ones can still be read.
pub(super) fn close() {
    settled_state().is_closed = true;
    CHANGED.notify_all();
}

/// Takes the batches that have been completed and not yet read.
pub(super) fn take_unread() -> Vec<Batch> {
    let mut state = settled_state();
    state
        .pool
        .iter_mut()
        .flat_map(|pool| pool.unread.drain(..))
        .collect::<Vec<_>>()
}

/// Waits until the reader of `trace` has had the batches that have been completed so far, and
/// returns what the trace has lost until then. Returns `None` if the trace has no reader.
pub(super) fn await_reader(trace: u64) -> Option<Loss> {
    let (reply, answer) = mpsc::sync_channel(1);
    let since_asked = take_dropped_count();
    let mut state = settled_state();
    let pool = state.pool_of(trace)?;
    let dropped = pool.count_dropped(since_asked);
    pool.waiter = Some(Waiter {
        batches_left: pool.unread.len(),
        reply,
    });
    drop(state);
    CHANGED.notify_all();
    Some(answer.recv().ok()?.and(Loss::new(dropped, 0)))
}

/// Locks the state, once no buffer is on its way to the pool.
fn settled_state() -> MutexGuard<'static, State> {
    let settled = CHANGED.wait_while(ffi::lock(&STATE), |state| state.arriving > 0);
    settled.unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn take_pool() -> Option<Pool> {
    ffi::lock(&STATE).pool.take()
}

/// What the reader of a trace is to do next.
pub(super) enum Task {
    Read(Batch),
    Flush,
    /// The reader tells a [`Waiter`] that its batches have been read.
    Reply(SyncSender<Loss>),
    Stop,
}

/// Waits for a batch, or until `period` after `last_flush`. When both are due they
/// take turns, so that neither a backlog nor flushing starves the other.
pub(super) fn next_task(
    trace: u64,
    last_flush: Instant,
    period: Duration,
    has_just_flushed: bool,
) -> Task {
    let mut state = ffi::lock(&STATE);
    loop {
        let (is_closed, left) = (state.is_closed, period.saturating_sub(last_flush.elapsed()));
        let Some(pool) = state.pool_of(trace) else {
            return Task::Stop;
        };
        let is_served = |waiter: &mut Waiter| waiter.batches_left == 0 || pool.unread.is_empty();
        if let Some(waiter) = pool.waiter.take_if(is_served) {
            return Task::Reply(waiter.reply);
        }
        let may_flush = !is_closed && (!has_just_flushed || pool.unread.is_empty());
        if may_flush && (mem::take(&mut pool.wants_flush) || left.is_zero()) {
            return Task::Flush;
        } else if let Some(batch) = pool.unread.pop_front() {
            if let Some(waiter) = &mut pool.waiter {
                waiter.batches_left -= 1;
            }
            return Task::Read(batch);
        } else if is_closed {
            return Task::Stop;
        }
        let woken = CHANGED.wait_timeout(state, left);
        state = woken.unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// Makes the buffer of a batch that has been read available again.
pub(super) fn recycle(batch: Batch) {
    let buffer = batch.into_buffer();
    if let Some(pool) = ffi::lock(&STATE).pool_of(buffer.trace) {
        pool.recycle(buffer);
    }
}

unsafe extern "C" fn buffer_requested(
    address: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let mut state = ffi::lock(&STATE);
    state.callback_count += 1;
    let buffer = match state.open_pool() {
        Some(pool) => pool.next_buffer(),
        // A call that began before the trace stopped still needs somewhere to write.
        None => Some(Buffer::new(SMALLEST_BUFFER, 0)),
    };
    if state.open_pool().is_some_and(|pool| pool.wants_flush) {
        CHANGED.notify_all();
    }
    // SAFETY: CUPTI passes three places for our answer.
    unsafe {
        *address = buffer.as_ref().map_or(ptr::null_mut(), Buffer::as_ptr);
        *size = buffer.as_ref().map_or(0, Buffer::size);
        *max_records = 0; // CUPTI writes as many records as fit.
    }
    if let Some(buffer) = buffer {
        let held = HeldBuffer {
            address: buffer.as_ptr().addr(),
            size: buffer.size(),
            trace: buffer.trace,
            request_number: state.request_count,
            requested: Instant::now(),
            handed_over: BTreeSet::new(),
        };
        state.request_count += 1;
        // If the address is listed, another profiler was given that buffer and freed it.
        mem::forget(state.in_flight.insert(held.address, (buffer, held)));
    }
}

unsafe extern "C" fn buffer_completed(
    _: CUcontext,
    _: u32,
    address: *mut u8,
    size: usize,
    used: usize,
) {
    let mut state = ffi::lock(&STATE);
    state.callback_count += 1;
    // A buffer that is not listed is another profiler's, and is not ours to read or free.
    let (buffer, held) = match state.in_flight.remove(&address.addr()) {
        Some((buffer, held)) if held.size == size => (buffer, held),
        freed_by_another => {
            state.foreign += 1;
            return mem::forget(freed_by_another);
        }
    };
    state.arriving += 1;
    drop(state);

    // The strings are copied here and now. Later, CUPTI may have been made to free them.
    // SAFETY: this callback is how CUPTI returns a buffer with `used` bytes of records.
    let batch = Cupti::load().map(|cupti| unsafe {
        Batch::new(cupti, complete_buffer(buffer, used), &held.handed_over)
    });

    let mut state = ffi::lock(&STATE);
    state.arriving -= 1;
    if let (Some(pool), Ok(batch)) = (state.open_pool(), batch) {
        pool.receive(batch);
    }
    CHANGED.notify_all();
}
