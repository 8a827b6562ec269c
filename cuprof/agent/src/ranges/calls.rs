//! What each of NVTX's functions does, on the thread that calls it.

use std::sync::Mutex;

use cuprof_format::Label;
use cupti_safe::injection::nvtx::Handle;

use super::interruption::unless_reentered;
use super::text::Text;
use super::thread_log::ThreadLog;
use super::{current_thread, registry};
use crate::lock::lock;

/// NVTX's depth for a pop that has no range.
const NO_RANGE: i32 = -1;

#[inline]
pub(super) fn with_log<T>(work: impl FnOnce(&Mutex<ThreadLog>) -> T) -> Option<T> {
    unless_reentered(|| current_thread::with_log(work)).flatten()
}

/// Returns the new range's depth, from 0.
pub fn push(domain: Handle, text: Text) -> i32 {
    let depth = with_log(|log| {
        let mut locked = lock(log);
        if locked.needs_registry(domain, text) {
            drop(locked);
            prepare_push(log, domain, text);
            locked = lock(log);
        }
        locked.push(domain, text)
    });
    depth.map_or(NO_RANGE, |depth| depth as i32)
}

/// Does the registry's part of a push that is the thread's first in its domain, or that finds too
/// many ranges open.
#[cold]
fn prepare_push(log: &Mutex<ThreadLog>, domain: Handle, text: Text) {
    let is_announced = announce(domain, &text.to_label(current_thread::id(), domain));
    lock(log).stack(domain).is_announced |= is_announced;
    registry::with(|registry| {
        registry.dropped += lock(log).flush_counts();
        registry.make_room_for_range();
    });
}

/// Returns whether a reader needs to hear no more of this thread's ranges in `domain`.
fn announce(domain: Handle, label: &Label) -> bool {
    current_thread::is_autograd() || registry::with(|registry| registry.announce(domain, label))
}

/// Returns the depth that the range had.
pub fn pop(domain: Handle) -> i32 {
    let depth = with_log(|log| lock(log).pop(domain));
    depth.flatten().map_or(NO_RANGE, |depth| depth as i32)
}

pub fn mark(domain: Handle, text: Text) {
    with_log(|log| lock(log).mark(domain, text));
}

/// Returns the new range's id.
pub fn start(domain: Handle, text: Text) -> u32 {
    let id = unless_reentered(|| {
        let label = text.to_label(current_thread::id(), domain);
        announce(domain, &label);
        registry::with(|registry| registry.start(label))
    });
    id.unwrap_or_default()
}

pub fn end(id: u32) {
    unless_reentered(|| registry::with(|registry| registry.end(id, current_thread::id())));
}

pub fn name_thread(thread: u32, text: Text) {
    unless_reentered(|| {
        let name = text.decode();
        registry::with(|registry| registry.name_thread(thread, name));
    });
}

pub fn name_stream(stream: u32, text: Text) {
    unless_reentered(|| {
        let name = text.decode();
        registry::with(|registry| registry.name_stream(stream, name));
    });
}
