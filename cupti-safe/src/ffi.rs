//! The patterns that every call into C repeats.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cupti_sys::{
    CUDA_SUCCESS, CUPTI_SUCCESS, CUptiResult, CUresult, Cupti, Driver, MissingFunction,
};

use crate::{Error, Name, Result};

/// Calls a CUPTI function, loading CUPTI if need be, and makes a `Result` of its status. The macro
/// has to stand in an `unsafe` block.
macro_rules! cupti {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::ffi::call_cupti(stringify!($function), |cupti| cupti.$function($($argument),*))
    };
}

/// Does what `cupti!` does, for a function of the CUDA driver.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::ffi::call_driver(stringify!($function), |driver| driver.$function($($argument),*))
    };
}

/// Makes one of CUPTI's parameter structs, zeroed but for the fields given.
///
/// The struct's `structSize` ends with the field after `through`. A CUPTI rejects a size that
/// covers fields newer than itself, so name the last one that 12.6 has. Where the size goes by
/// another name, that follows the type.
macro_rules! params {
    ($type:ident through $($rest:tt)*) => {
        params!($type, structSize through $($rest)*)
    };
    ($type:ident, $size:ident through $last:ident { $($fields:tt)* }) => {{
        use cupti_sys::$type;
        $type {
            $size: ::std::mem::offset_of!($type, $last)
                + ::std::mem::size_of_val(&{ $type::default().$last }),
            ..$type { $($fields)* ..Default::default() }
        }
    }};
}

pub(crate) fn call_cupti(
    function: &'static str,
    call: impl FnOnce(&Cupti) -> Result<CUptiResult, MissingFunction>,
) -> Result<()> {
    let cupti = Cupti::load()?;
    match call(cupti)? {
        CUPTI_SUCCESS => Ok(()),
        status => Err(Error::from_cupti(cupti, function, status)),
    }
}

pub(crate) fn call_driver(
    function: &'static str,
    call: impl FnOnce(&Driver) -> Result<CUresult, MissingFunction>,
) -> Result<()> {
    let driver = Driver::load().ok_or(Error::NoDriver)?;
    match call(driver)? {
        CUDA_SUCCESS => Ok(()),
        status => Err(Error::from_driver(driver, function, status)),
    }
}

/// Copies a C string. Null gives an empty one.
///
/// # Safety
///
/// `text` is null or points to a string that ends in a zero byte.
pub(crate) unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller keeps the contract above.
    unsafe { Name::from_ptr(text) }.text().into_owned()
}

/// Copies an array of C strings.
///
/// # Safety
///
/// `array` has `count` elements, each fit for [`string`].
pub(crate) unsafe fn strings(array: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller keeps the contract above. An empty array, often null, is not touched.
    let element = |index| unsafe { string(*array.add(index)) };
    (0..count).map(element).collect()
}

/// Locks a mutex whose data no panic can leave half changed. C calls some of the
/// code that takes our locks, and that code must not panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, which C has called for. Returns `None` after a panic, which has been printed.
#[inline]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    let caught = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    caught.map_err(Error::from_panic).ok()
}

/// Keeps `memory` until the process ends, since CUPTI failed to let go of it.
pub(crate) fn leak_for_cupti(memory: impl Send + 'static) {
    static LEFT: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
    lock(&LEFT).push(Box::new(memory));
}

/// A thread's identity, which is known even while its thread-locals are being destroyed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Thread(libc::pthread_t);

impl Thread {
    pub fn current() -> Self {
        // SAFETY: the call takes no arguments, and cannot fail.
        Self(unsafe { libc::pthread_self() })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn struct_size_ends_with_the_named_field_not_with_the_padding() {
        let params = params!(CUpti_Profiler_Host_GetMetricProperties_Params through metricType {});
        assert_eq!((params.structSize, size_of_val(&params)), (60, 64));
    }
}
