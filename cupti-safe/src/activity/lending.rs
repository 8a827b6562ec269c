//! Lends buffers to CUPTI and takes them back.
//!
//! CUPTI's two buffer callbacks belong to the whole process, take no argument of
//! ours, and cannot be unregistered, so their state is a static. They run under
//! CUPTI's own lock, on any thread: they only move buffers between lists, and we
//! never call CUPTI with our lock held.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Mutex;

use cupti_sys::CUcontext;

use super::buffer::{Buffer, Filled};
use crate::{Result, ffi};

struct Ledger {
    /// By address. A buffer stays here until CUPTI returns it, which may be long
    /// after its trace has finished, or never.
    lent: BTreeMap<usize, Buffer>,
    /// `None` while no trace wants them.
    returned: Option<Vec<Filled>>,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger {
    lent: BTreeMap::new(),
    returned: None,
});

/// Makes CUPTI come to us for buffers. Another profiler in the process may have
/// taken that over since our last trace, so each trace does it again.
pub(super) fn register() -> Result<()> {
    // SAFETY: both callbacks can run on any thread at any time.
    unsafe { cupti!(cuptiActivityRegisterCallbacks(Some(lend), Some(take_back))) }
}

/// Keeps the buffers that come back from now on.
pub(super) fn start_keeping() {
    ffi::lock(&LEDGER).returned = Some(Vec::new());
}

/// Returns the buffers kept. Any that come back later are freed.
pub(super) fn stop_keeping() -> Vec<Filled> {
    mem::take(&mut ffi::lock(&LEDGER).returned).unwrap_or_default()
}

unsafe extern "C" fn lend(address: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let buffer = Buffer::new();
    // SAFETY: CUPTI passes three places for our answer.
    unsafe {
        *address = buffer.as_ptr();
        *size = Buffer::SIZE;
        *max_records = 0; // As many as fit.
    }
    ffi::lock(&LEDGER)
        .lent
        .insert(buffer.as_ptr().addr(), buffer);
}

unsafe extern "C" fn take_back(_: CUcontext, _: u32, address: *mut u8, _: usize, used: usize) {
    let mut ledger = ffi::lock(&LEDGER);
    // One that we did not lend is another profiler's, and not ours to read or free.
    if let Some(buffer) = ledger.lent.remove(&address.addr())
        && let Some(returned) = &mut ledger.returned
    {
        // SAFETY: this callback is how CUPTI says so.
        returned.push(unsafe { Filled::new(buffer, used) });
    }
}
