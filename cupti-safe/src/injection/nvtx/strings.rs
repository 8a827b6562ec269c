//! The names of NVTX domains and the registered strings, which the program knows by their handles.
//!
//! A forked child keeps its parent's handles, so the table of strings has no lock.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use crate::os::append_only::AppendOnlyList;

/// A handle stands for a domain or a registered string.
pub type Handle = usize;

/// The handle of NVTX's default domain.
pub const DEFAULT_DOMAIN: Handle = 0;
/// Handles count from here, so that a handle looks like no address and no likely number. A tool
/// can then find a handle in the program's memory, as cuprof does for XLA's domain.
const FIRST_HANDLE: Handle = 0x9e37_79b9_0000_0000;

struct Entry {
    handle: Handle,
    text: Arc<str>,
}

static TABLE: [AppendOnlyList<Entry>; 16_384] = [const { AppendOnlyList::new() }; _];

fn list_of(handle: Handle) -> &'static AppendOnlyList<Entry> {
    &TABLE[handle % TABLE.len()]
}

/// Returns the text that has `handle`. If two threads have claimed the handle at once, the older
/// entry counts.
fn owner_of(handle: Handle) -> Option<&'static Arc<str>> {
    let entries = list_of(handle)
        .iter()
        .filter(|entry| entry.handle == handle);
    entries.last().map(|entry| &entry.text)
}

/// Returns the handle that `text` has, or else the free one that it would get. The search starts
/// at the text's hash.
fn probe(text: &str) -> Handle {
    let mut handle = FIRST_HANDLE + FxBuildHasher.hash_one(text) as u32 as Handle;
    while owner_of(handle).is_some_and(|owner| **owner != *text) {
        handle += 1;
    }
    handle
}

/// Returns the handle of `text`. Equal texts have the same handle.
pub fn register(text: Arc<str>) -> Handle {
    loop {
        if let Some(handle) = find_handle(&text) {
            return handle;
        }
        let (handle, text) = (probe(&text), text.clone());
        list_of(handle).push(Entry { handle, text });
    }
}

/// Returns the handle of `text`, if that has been registered.
#[doc(hidden)]
pub fn find_handle(text: &str) -> Option<Handle> {
    let handle = probe(text);
    (**owner_of(handle)? == *text).then_some(handle)
}

/// Returns the text of `handle`, which is empty for the default domain and for an unknown handle.
pub fn text_of(handle: Handle) -> Arc<str> {
    owner_of(handle).cloned().unwrap_or_default()
}
