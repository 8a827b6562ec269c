//! CUPTI's functions. This file has those that every tool uses.

#![allow(non_snake_case, reason = "the names are CUPTI's")]

pub mod activity;
pub mod callbacks;
pub mod catalogue;
pub mod range_profiler;

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

use cupti_safe::sys::*;
use cupti_safe::{Timestamp, Version};

use crate::capture::{CAPTURE, Capture};
use crate::say;

pub const CONTEXT_ID: u32 = 1;

/// The time that the replay has reached.
static REPLAY_TIME: AtomicU64 = AtomicU64::new(1);

pub fn set_time(time: Option<Timestamp>) {
    REPLAY_TIME.fetch_max(time.map_or(0, Timestamp::as_nanos), Ordering::Relaxed);
}

/// Refuses a call for which there is nothing to replay.
fn refuse(what: &str) -> CUptiResult {
    match CAPTURE.get() {
        Some(_) => say(format_args!("this capture has no {what}")),
        None => say(format_args!(
            "`run` runs no kernel, so it has no {what}; replay a capture instead"
        )),
    }
    CUPTI_ERROR_API_NOT_IMPLEMENTED
}

export! { CUPTI_SUCCESS: CUptiResult;
    /// A tool reads each record by the release that this function names.
    fn cuptiGetVersion(number: &mut u32) {
        let version = CAPTURE.get().map_or(Version::NEWEST, Capture::version);
        *number = match (version.major(), version.minor()) {
            (12, ..8) => 24,
            (12, 8) => 26,
            (12, _) => 27,
            (major, minor) => major.saturating_mul(10_000).saturating_add(minor.saturating_mul(100)),
        };
    }
    fn cuptiGetTimestamp(time: &mut u64) {
        *time = match CAPTURE.get() {
            Some(_) => REPLAY_TIME.load(Ordering::Relaxed),
            None => cupti_safe::os::time::monotonic(),
        };
    }
    // Records keep the clock and the thread ids of the captured run.
    fn cuptiActivityRegisterTimestampCallback() {}
    fn cuptiSetThreadIdType() {}

    fn cuptiGetContextId(_: CUcontext, id: &mut u32) { *id = CONTEXT_ID }
    fn cuptiGetDeviceId(_: CUcontext, id: &mut u32) { *id = 0 }
    /// A stream's id is the low half of its handle.
    fn cuptiGetStreamIdEx(_: CUcontext, stream: *mut c_void, _: u8, id: &mut u32) { *id = stream.addr() as u32 }
}
