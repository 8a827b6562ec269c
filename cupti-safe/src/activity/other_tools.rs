//! Finding out whether another tool in the process gets CUPTI's records.
//!
//! CUPTI has one pair of buffer callbacks, and no function says whose they are. So these
//! functions have it write one marker, and see where that goes.

use std::ptr;

use cupti_sys::{CUPTI_ACTIVITY_KIND_KERNEL, CUPTI_ERROR_NOT_COMPATIBLE};

use super::flush::{self, Flush};
use super::loss::take_dropped_count;
use super::{Kind, lending};
use crate::{Library, Version, callback, nvtx};

impl Library {
    /// Whether another tool in the process is tracing, or is about to. A trace that starts then
    /// takes that tool's records away. This is meant for an injected tool, as CUDA starts.
    ///
    /// | CUPTI | Finds a tool that has |
    /// | --- | --- |
    /// | up to 13.1 | registered buffer callbacks, or enabled concurrent kernels. The first gets one marker from this call |
    /// | 13.2 | enabled concurrent kernels. This call ends its trace of serial kernels |
    /// | from 13.3 | enabled any kind of record |
    ///
    /// # Safety
    ///
    /// This crate has started no trace, and the process has no context yet. Otherwise CUPTI can
    /// deadlock with the launch of a graph.
    #[doc(alias = "cuptiActivityGetEnabledKinds")]
    pub unsafe fn has_other_tracer(&self) -> bool {
        // `cuptiActivityGetEnabledKinds` crashes in 13.2. From 13.2, so does a record that has no
        // buffer callbacks to go to.
        if self.version() >= Version::new(13, 3) {
            return has_enabled_kinds();
        }
        let can_test_callbacks = self.version() < Version::new(13, 2);
        // SAFETY: the caller's promise.
        can_test_callbacks && has_buffer_callbacks() || unsafe { has_concurrent_kernels() }
    }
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

/// With no buffer callbacks, CUPTI counts the marker as dropped. If there are some, markers stay
/// on, since their owner may have enabled them.
fn has_buffer_callbacks() -> bool {
    if !nvtx::reaches_cupti() || Kind::Marker.enable().is_err() {
        return false;
    }
    write_marker();
    let has_callbacks = take_dropped_count() == Some(0);
    if !has_callbacks {
        let _ = Kind::Marker.disable();
    }
    has_callbacks
}

/// CUPTI refuses to trace kernels one at a time while it traces them side by side.
///
/// # Safety
///
/// As for [`Library::has_other_tracer`].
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

/// Returns whether another tool has replaced this crate's buffer callbacks. That tool then gets
/// one marker, and markers stay on, since it may have enabled them. The trace's pool must be closed, so that the marker is no part of the trace.
pub(super) fn has_replaced_callbacks() -> bool {
    let calls_before = lending::callback_count();
    if !nvtx::reaches_cupti() || Kind::Marker.enable().is_err() {
        return false;
    }
    write_marker();
    let is_replaced =
        flush::now(Flush::Everything).is_ok() && lending::callback_count() == calls_before;
    if !is_replaced {
        let _ = Kind::Marker.disable();
    }
    is_replaced
}

fn write_marker() {
    callback::unobserved(|| nvtx::mark("cupti-safe is checking who gets the records"));
}
