//! Finds out whether another tool in the process gets CUPTI's records.
//!
//! CUPTI has one pair of buffer callbacks, and no function says whose they are. So these functions
//! have CUPTI write one marker, and see where the marker goes.

use std::ptr;

use cupti_sys::{CUPTI_ACTIVITY_KIND_KERNEL, CUPTI_ERROR_NOT_COMPATIBLE};

use super::flush::{self, Flush};
use super::{Kind, buffer_callbacks};
use crate::faults::Fault;
use crate::{Version, callback, nvtx};

/// The first release that has `cuptiActivityGetEnabledKinds`.
const ENABLED_KINDS_SINCE: Version = Version::new(13, 2);

/// # Safety
///
/// The caller keeps the contract of
/// [`Library::has_other_tracer`](crate::Library::has_other_tracer).
pub(crate) unsafe fn has_other_tracer(cupti: Version) -> bool {
    if cupti >= ENABLED_KINDS_SINCE && !Fault::EnabledKindsCrash.affects(cupti) {
        return has_enabled_kinds() || has_buffer_callbacks();
    }
    // SAFETY: the caller keeps the contract above.
    has_buffer_callbacks() || unsafe { has_concurrent_kernels() }
}

fn has_enabled_kinds() -> bool {
    let (any_subscriber, mut count) = (ptr::null_mut(), 0);
    // SAFETY: `count` is a place for the answer, and no list is asked for.
    let asked = unsafe {
        cupti!(cuptiActivityGetEnabledKinds(
            any_subscriber,
            ptr::null_mut(),
            ptr::null_mut(),
            &mut count
        ))
    };
    asked.is_ok() && count > 0
}

/// Returns whether another tool has registered buffer callbacks. With no buffer callbacks, CUPTI
/// counts a marker as dropped.
fn has_buffer_callbacks() -> bool {
    does_marker_reach_another_tool(|| buffer_callbacks::take_dropped_count() == Some(0))
}

/// Returns whether another tool has enabled concurrent kernels. CUPTI refuses to trace kernels one
/// at a time while it traces them side by side.
///
/// # Safety
///
/// The caller keeps the contract of [`has_other_tracer`].
unsafe fn has_concurrent_kernels() -> bool {
    // SAFETY: neither call takes a pointer, and the caller answers for the rest.
    unsafe {
        match cupti!(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_KERNEL)) {
            Ok(()) => drop(cupti!(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_KERNEL))),
            Err(error) => return error.is(CUPTI_ERROR_NOT_COMPATIBLE),
        }
    }
    false
}

/// Returns whether another tool has replaced this crate's buffer callbacks. The trace's pool must
/// be closed, so that the marker is no part of the trace.
pub(super) fn has_replaced_callbacks() -> bool {
    let calls_before = buffer_callbacks::callback_count();
    does_marker_reach_another_tool(|| {
        flush::now(Flush::Everything).is_ok() && buffer_callbacks::callback_count() == calls_before
    })
}

/// Writes one marker, and asks `has_reached` where the marker went. If another tool got it, markers
/// stay on, since that tool may have enabled them.
fn does_marker_reach_another_tool(has_reached: impl FnOnce() -> bool) -> bool {
    if !nvtx::reaches_cupti() || Kind::Marker.enable().is_err() {
        return false;
    }
    callback::unobserved(|| nvtx::mark("cupti-safe is checking who gets the records"));
    let has_reached = has_reached();
    if !has_reached {
        let _ = Kind::Marker.disable();
    }
    has_reached
}
