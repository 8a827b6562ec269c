//! The names of NVTX domains and the registered strings, which the program knows by their handles.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// A handle stands for a domain or a registered string.
pub type Handle = usize;

pub const DEFAULT_DOMAIN: Handle = 0;
/// Handles count from here, so that a handle looks like no address and no likely number. The handle
/// of XLA's domain can then be [found in the program's memory](crate::os::xla).
const FIRST_HANDLE: Handle = 0x9e37_79b9_0000_0000;

#[derive(Debug)]
pub struct Strings {
    texts: Vec<Arc<str>>,
    handles: BTreeMap<Arc<str>, Handle>,
}

pub static STRINGS: Mutex<Strings> = Mutex::new(Strings {
    texts: Vec::new(),
    handles: BTreeMap::new(),
});

/// Returns the handle of `text`. Equal texts have the same handle.
pub fn register(text: Arc<str>) -> Handle {
    let Strings { texts, handles } = &mut *lock(&STRINGS);
    *handles.entry(text).or_insert_with_key(|text| {
        texts.push(text.clone());
        FIRST_HANDLE + texts.len() - 1
    })
}

/// Returns the handle of `text`, if that has been registered.
pub fn find_handle(text: &str) -> Option<Handle> {
    lock(&STRINGS).handles.get(text).copied()
}

/// Returns the text of `handle`, which is empty for the default domain and for an unknown handle.
pub fn text_of(handle: Handle) -> Arc<str> {
    let index = handle.checked_sub(FIRST_HANDLE);
    let text = index.and_then(|index| lock(&STRINGS).texts.get(index).cloned());
    text.unwrap_or_default()
}
