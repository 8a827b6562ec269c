//! The three shapes of question that these APIs answer. Each `ask` is given a place for
//! the answer and its size in bytes, and may write no more than that.

use std::ffi::c_void;
use std::ptr;

use crate::Result;

pub(super) fn number(ask: impl FnOnce(*mut usize, *mut c_void) -> Result<()>) -> Result<u32> {
    let mut number = 0u32;
    ask(&mut size_of::<u32>(), ptr::from_mut(&mut number).cast())?;
    Ok(number)
}

pub(super) fn text(ask: impl FnOnce(*mut usize, *mut c_void) -> Result<()>) -> Result<String> {
    let mut bytes = vec![0u8; 4096];
    ask(&mut bytes.len(), bytes.as_mut_ptr().cast())?;
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    Ok(String::from_utf8_lossy(text).into_owned())
}

/// Asks for up to `count` ids or values.
pub(super) fn list<T: Clone + Default>(
    count: u32,
    ask: impl FnOnce(*mut usize, *mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let mut list = vec![T::default(); count as usize];
    let mut size = size_of_val(&list[..]);
    if count > 0 {
        ask(&mut size, list.as_mut_ptr())?;
    }
    list.truncate(size / size_of::<T>());
    Ok(list)
}
