//! Tells a code object from the earlier ones that had its address.
//!
//! Stacks are cached by the addresses of their code objects, and Python reuses the address of one
//! that it has freed. So the type's destructor is wrapped, and counts the frees at each address.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::{mem, ptr};

use super::layout::TYPE_DEALLOC;

/// Python can end a thread inside a destructor, by unwinding.
type Destructor = unsafe extern "C-unwind" fn(object: *mut c_void);

/// Addresses share these counters. A count for another address only costs a new lookup.
const COUNTERS: usize = 4096;
static FREES: [AtomicU32; COUNTERS] = [const { AtomicU32::new(0) }; COUNTERS];
static ORIGINAL: OnceLock<Destructor> = OnceLock::new();

#[inline]
fn counter(code: usize) -> &'static AtomicU32 {
    &FREES[(code >> 4 ^ code >> 16) % COUNTERS]
}

/// Returns a number that changes whenever the code object at this address is freed.
#[inline]
pub fn of(code: usize) -> u32 {
    counter(code).load(Ordering::Relaxed)
}

/// Starts counting.
///
/// # Safety
///
/// `code_type` is the address of `PyCode_Type`, in a build that has the GIL. Neither the interpreter
/// nor this crate's library is ever unloaded.
pub unsafe fn watch(code_type: usize) {
    let slot = ptr::with_exposed_provenance_mut::<*mut c_void>(code_type + TYPE_DEALLOC);
    // SAFETY: the type is static and writable, and its `tp_dealloc` is a `Destructor`. Another thread
    // reads either the old pointer or the new one, and both free the object.
    unsafe {
        let slot = AtomicPtr::from_ptr(slot);
        let original = || mem::transmute::<*mut c_void, Destructor>(slot.load(Ordering::Acquire));
        ORIGINAL.get_or_init(original);
        slot.store(count_and_free as *mut c_void, Ordering::Release);
    }
}

unsafe extern "C-unwind" fn count_and_free(code: *mut c_void) {
    // Python's destructor can let another thread take the address. A sample can also still read the
    // old object meanwhile. So the count changes both before and after.
    counter(code.addr()).fetch_add(1, Ordering::Relaxed);
    // SAFETY: this is Python's own call.
    unsafe { ORIGINAL.wait()(code) };
    counter(code.addr()).fetch_add(1, Ordering::Relaxed);
}
