//! The buffer callbacks of each subscriber, and the buffers that are in flight.
//!
//! CUPTI does not tell a buffer callback whose it is. So each running trace has a slot, and each
//! slot has its own pair of functions. CUPTI is never called with a slot's lock held.

use std::collections::BTreeMap;
use std::sync::Mutex;

use cupti_sys::*;

use super::decoder::Decoder;
use crate::activity::{Buffer, complete_buffer};
use crate::{Error, Result, ffi};

const SLOT_COUNT: usize = 4;
const BUFFER_BYTES: usize = 1 << 20;

struct State {
    /// The buffers that CUPTI has, by address. One that CUPTI never completes is never freed.
    in_flight: BTreeMap<usize, Buffer>,
    /// The number of the slot's latest trace.
    trace: u64,
    /// The decoder of the running trace.
    decoder: Option<Decoder>,
}

static STATES: [Mutex<State>; SLOT_COUNT] = [const {
    Mutex::new(State {
        in_flight: BTreeMap::new(),
        trace: 0,
        decoder: None,
    })
}; SLOT_COUNT];

/// For each slot that is taken, this says whether its trace allows other subscribers.
static TAKEN: Mutex<[Option<bool>; SLOT_COUNT]> = Mutex::new([None; SLOT_COUNT]);

/// One trace's claim on a pair of buffer callbacks.
#[derive(Debug)]
pub(super) struct Slot(usize);

impl Slot {
    pub fn take(decoder: Decoder, is_shared: bool) -> Result<Self> {
        let mut taken = ffi::lock(&TAKEN);
        if taken.iter().flatten().any(|&other| !(other && is_shared)) {
            return Err(Error::TraceRunning);
        }
        let index = taken.iter().position(Option::is_none);
        let index = index.ok_or_else(|| Error::OutOfBounds {
            setting: "the number of traces that run at once",
            allowed: format!("at most {SLOT_COUNT}"),
        })?;
        taken[index] = Some(is_shared);
        let mut state = ffi::lock(&STATES[index]);
        state.trace += 1;
        state.decoder = Some(decoder);
        Ok(Self(index))
    }

    pub fn callbacks(
        &self,
    ) -> (
        CUpti_BuffersCallbackRequestFunc_v2,
        CUpti_BuffersCallbackCompleteFunc_v2,
    ) {
        let requested: [CUpti_BuffersCallbackRequestFunc_v2; SLOT_COUNT] = [
            Some(requested::<0>),
            Some(requested::<1>),
            Some(requested::<2>),
            Some(requested::<3>),
        ];
        let completed: [CUpti_BuffersCallbackCompleteFunc_v2; SLOT_COUNT] = [
            Some(completed::<0>),
            Some(completed::<1>),
            Some(completed::<2>),
            Some(completed::<3>),
        ];
        (requested[self.0], completed[self.0])
    }

    /// Returns how many of this trace's buffers CUPTI has.
    pub fn count_in_flight(&self) -> usize {
        ffi::lock(&STATES[self.0]).count_in_flight()
    }

    /// Returns the decoder, and how many buffers it will never get. Later buffers are discarded.
    pub fn close(&self) -> Option<(Decoder, usize)> {
        let mut state = ffi::lock(&STATES[self.0]);
        Some((state.decoder.take()?, state.count_in_flight()))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.close();
        ffi::lock(&TAKEN)[self.0] = None;
    }
}

impl State {
    fn count_in_flight(&self) -> usize {
        let buffers = self.in_flight.values();
        buffers.filter(|buffer| buffer.trace == self.trace).count()
    }
}

unsafe extern "C" fn requested<const SLOT: usize>(
    address: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
    _: *mut CUpti_BufferCallbackRequestInfo,
) {
    let mut state = ffi::lock(&STATES[SLOT]);
    let buffer = Buffer::new(BUFFER_BYTES, state.trace);
    // SAFETY: CUPTI passes three places for the answer. The buffer lives until it is completed.
    unsafe { (*address, *size, *max_records) = (buffer.as_ptr(), buffer.size(), 0) };
    state.in_flight.insert(buffer.as_ptr().addr(), buffer);
}

unsafe extern "C" fn completed<const SLOT: usize>(
    address: *mut u8,
    _size: usize,
    used: usize,
    info: *mut CUpti_BufferCallbackCompleteInfo,
) {
    let mut state = ffi::lock(&STATES[SLOT]);
    let Some(buffer) = state.in_flight.remove(&address.addr()) else {
        return;
    };
    // SAFETY: this callback is how CUPTI returns a buffer with `used` bytes of records.
    let buffer = unsafe { complete_buffer(buffer, used) };
    if buffer.trace == state.trace
        && let Some(decoder) = &mut state.decoder
    {
        // SAFETY: CUPTI wrote these records for this trace's subscriber. `info` is null or valid
        // until this function returns.
        unsafe { decoder.add_buffer(buffer.bytes(), info.as_ref()) };
    }
}
