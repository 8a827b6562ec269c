//! Plays the part of the program, from a capture.

#![allow(non_snake_case, reason = "the names are CUDA's")]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use cupti_safe::activity::Kernel;
use cupti_safe::sys::*;

use crate::capture::{CAPTURE, Capture, can_replay, launched_kernel};
use crate::cupti::callbacks::{self, Call};
use crate::cupti::{self, activity, catalogue, range_profiler};
use crate::{injection, say};

const PLAYED: c_int = 0;

export! { PLAYED: c_int;
    fn cuptiHostReplay(path: *const c_char) {
        // SAFETY: `cli::play` passes a C string.
        let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
        if let Err(error) = replay(Path::new(path)) {
            say(format_args!("{error:#}"));
            return 1;
        }
    }
}

fn replay(path: &Path) -> Result<()> {
    let loaded = Capture::load(path)?;
    let capture = CAPTURE.get_or_init(|| loaded);
    say(format_args!(
        "replaying a capture of {}",
        capture.provenance
    ));
    let records = capture.in_order();
    let left_out = records
        .iter()
        .filter(|(_, record)| !can_replay(*record))
        .count();
    if left_out > 0 {
        say(format_args!(
            "records of links, structured payloads or unknown kinds are left out: {left_out}"
        ));
    }
    if !capture.loss.is_nothing() {
        say(format_args!("the captured run had lost: {}", capture.loss));
    }
    cupti::set_time(records.iter().find_map(|(time, _)| *time));

    injection::inject()?;
    activity::count_dropped(capture.loss.dropped());
    let mut launches = 0..;
    for (time, record) in records
        .into_iter()
        .filter(|(_, record)| can_replay(*record))
    {
        cupti::set_time(time);
        if let Some((kernel, number)) =
            launched_kernel(record).and_then(|kernel| Some((kernel, launches.next()?)))
        {
            launch(kernel, number);
        }
        activity::emit(record);
    }
    if activity::is_empty_trace() {
        say("this capture has no record of the kinds that the tool traces");
    }
    if let Some(names) = catalogue::unused_metrics() {
        say(format_args!(
            "this capture has only these metrics: {}",
            names.escape_debug()
        ));
    }
    Ok(())
}

/// Triggers the callbacks of a call to `cuLaunchKernel`, whichever function the program used.
fn launch(kernel: Kernel, number: usize) {
    let ([gridDimX, gridDimY, gridDimZ], [blockDimX, blockDimY, blockDimZ]) =
        (kernel.grid().into(), kernel.block().into());
    let arguments = cuLaunchKernel_params {
        gridDimX,
        gridDimY,
        gridDimZ,
        blockDimX,
        blockDimY,
        blockDimZ,
        sharedMemBytes: kernel.dynamic_shared_bytes(),
        hStream: std::ptr::without_provenance_mut(kernel.stream_id().get() as usize),
        ..Default::default()
    };
    let call = Call {
        function: CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
        arguments: &arguments,
        kernel: kernel.name().mangled().as_ptr(),
        correlation_id: kernel.correlation_id().get(),
    };
    callbacks::around(call, || range_profiler::count_kernel(number));
}
