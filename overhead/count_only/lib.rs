//! The least that a full trace can cost: an injected library that asks CUPTI for the records that
//! `cuprof` asks for, counts them, and throws them away.
//!
//! It opens and calls CUPTI itself, so that what `cupti-sys` and `cupti-safe` add is on cuprof's
//! side of the comparison. At exit it writes its counts to `counts.json`, in the current folder.
//!
//! `COUNT_ONLY_VARIANT` can name one change to the client. `start` lists the names.

#[macro_use]
mod cupti;
mod buffers;
mod counts;
mod like_cuprof;
mod trace;
mod user_defined;

use std::env;
use std::ffi::c_int;

use anyhow::{Result, bail};
use cupti_sys::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;

/// The driver calls this as CUDA starts.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    start().inspect_err(complain).is_ok().into()
}

fn start() -> Result<()> {
    cupti::open()?;
    let variant = env::var("COUNT_ONLY_VARIANT").unwrap_or_default();
    let mut is_zeroed = true;
    match &*variant {
        "" | "once" | "user-defined" => {}
        "large-buffers" => buffers::use_large_ones(),
        "unzeroed" => is_zeroed = false,
        "monotonic-clock" => like_cuprof::use_monotonic_clock()?,
        "pinned" => cupti::switch(
            cupti_sys::CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED,
            true,
        )?,
        "system-thread-ids" => like_cuprof::use_system_thread_ids()?,
        "subscribed" => like_cuprof::subscribe()?,
        "once-with-calls" => like_cuprof::subscribe_to_calls()?,
        "flushing" => like_cuprof::flush_periodically(),
        _ => bail!("there is no variant named {variant:?}"),
    }
    match &*variant {
        "once" => trace::start_on_request(false)?,
        "once-with-calls" => trace::start_on_request(true)?,
        "user-defined" => user_defined::start()?,
        _ => trace::start(is_zeroed)?,
    }
    // SAFETY: the function can run on any thread.
    unsafe { nix::libc::atexit(at_exit) };
    Ok(())
}

extern "C" fn at_exit() {
    let _ = finish().inspect_err(complain);
}

fn finish() -> Result<()> {
    like_cuprof::stop_flushing();
    cupti::flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0)?;
    let dropped = user_defined::dropped().unwrap_or_else(trace::dropped);
    counts::save(dropped.ok())
}

fn complain(error: &anyhow::Error) {
    eprintln!("count_only: {error:#}");
}
