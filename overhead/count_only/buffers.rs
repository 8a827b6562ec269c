//! The buffers that CUPTI writes records into. A buffer is all zeros when CUPTI gets it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// A buffer has cuprof's size, which fits in a core's cache.
static BYTES: AtomicUsize = AtomicUsize::new(256 << 10);
/// The addresses of buffers that CUPTI has returned. New memory would cost a fault for each page.
static SPARE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Makes each buffer 4 MiB. Call this function before CUPTI asks for the first one.
pub fn use_large_ones() {
    BYTES.store(4 << 20, Relaxed);
}

/// Answers CUPTI's request for a buffer.
///
/// # Safety
///
/// The arguments are those of CUPTI's request.
pub unsafe extern "C" fn request(address: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let bytes = BYTES.load(Relaxed);
    let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
    let buffer = match spare {
        Some(spare) => spare as *mut u8,
        // CUPTI needs an alignment of 8 bytes.
        None => vec![0_u64; bytes / 8].leak().as_mut_ptr().cast(),
    };
    // SAFETY: CUPTI passes three places for the answer.
    unsafe { (*address, *size, *max_records) = (buffer, bytes, 0) };
}

/// Clears a buffer that CUPTI has completed, and keeps it for a later request.
///
/// # Safety
///
/// The buffer is from [`request`], and CUPTI has written `used` bytes to it.
pub unsafe fn recycle(address: *mut u8, used: usize) {
    // SAFETY: the buffer has those bytes, and CUPTI is done with them.
    unsafe { address.write_bytes(0, used) };
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    spare.push(address as usize);
}
