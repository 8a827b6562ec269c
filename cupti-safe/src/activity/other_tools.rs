//! Finds out whether another tool in the process gets CUPTI's records.
//!
//! CUPTI has one pair of buffer callbacks, and no function says whose they are. So these functions
//! have CUPTI write one marker, and see where the marker goes.

use std::ptr;

use super::flush::{self, Flush};
use super::{Kind, buffer_callbacks};
use crate::activity_api::ActivityApi;
use crate::faults::Fault;
use crate::{Version, callback, nvtx};

/// The first release that has `cuptiActivityGetEnabledKinds`.
const ENABLED_KINDS_SINCE: Version = Version::new(13, 2);

/// Returns whether another tool has enabled a kind, where CUPTI can say so, or has buffer callbacks.
///
/// An older CUPTI would betray a trace of kernels by refusing [`Kind::SerialKernel`]. This function
/// does not try that kind: once it has been on, each module takes far more of the host's memory.
pub(crate) fn has_other_tracer(cupti: Version) -> bool {
    // This crate's own trace would look like another tool's, and the marker would disturb that trace.
    if ActivityApi::is_any_in_use() {
        return false;
    }
    let can_list_kinds = cupti >= ENABLED_KINDS_SINCE && !Fault::EnabledKindsCrash.affects(cupti);
    can_list_kinds && has_enabled_kinds() || has_buffer_callbacks()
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
