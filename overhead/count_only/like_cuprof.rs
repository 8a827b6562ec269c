//! What cuprof asks of CUPTI and the plain client does not. Each variant adds one of these.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cupti_safe::Api;
use cupti_sys::*;
use nix::time::ClockId;

use crate::complain;
use crate::cupti::{self, check};

const FLUSH_PERIOD: Duration = Duration::from_millis(500);

/// A flush holds this lock, so that no flush is under way as CUPTI is destroyed at exit.
static MAY_FLUSH: Mutex<bool> = Mutex::new(true);

pub fn use_monotonic_clock() -> Result<()> {
    extern "C" fn now() -> u64 {
        let time = ClockId::CLOCK_MONOTONIC.now();
        time.map_or(0, |time| Duration::from(time).as_nanos() as u64)
    }
    // SAFETY: the parameter is as in the bindings, and `now` can run on any thread at any time.
    check(unsafe {
        find!(cuptiActivityRegisterTimestampCallback(
            CUpti_TimestampCallbackFunc
        ))(Some(now))
    })
}

pub fn use_system_thread_ids() -> Result<()> {
    let kind = CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    // SAFETY: the parameter is as in the bindings.
    check(unsafe { find!(cuptiSetThreadIdType(CUpti_ActivityThreadIdType))(kind) })
}

/// Subscribes to two of the callbacks that cuprof has with `--stacks none`. No launch causes them.
pub fn subscribe() -> Result<()> {
    ignore_callbacks([
        (
            CUPTI_CB_DOMAIN_RESOURCE,
            CUPTI_CBID_RESOURCE_MODULE_LOADED.0,
        ),
        (
            CUPTI_CB_DOMAIN_DRIVER_API,
            CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2.0,
        ),
    ])
}

/// Subscribes to the traced functions, as a paused cuprof does to keep their correlation ids right.
pub fn subscribe_to_calls() -> Result<()> {
    let mut callbacks = Vec::new();
    for api in [Api::Driver, Api::Runtime] {
        let ids = cupti::wanted_functions(api)?.into_iter();
        callbacks.extend(ids.map(|id| (cupti::domain_of(api), id)));
    }
    ignore_callbacks(callbacks)
}

fn ignore_callbacks(
    callbacks: impl IntoIterator<Item = (CUpti_CallbackDomain, CUpti_CallbackId)>,
) -> Result<()> {
    let mut subscriber = ptr::null_mut();
    // SAFETY: the parameters are as in the bindings, and the callback does nothing.
    unsafe {
        let subscribe =
            find!(cuptiSubscribe(*mut CUpti_SubscriberHandle, CUpti_CallbackFunc, *mut c_void));
        check(subscribe(
            &mut subscriber,
            Some(cupti::ignore),
            ptr::null_mut(),
        ))?;
        let enable = find!(cuptiEnableCallback(
            u32,
            CUpti_SubscriberHandle,
            CUpti_CallbackDomain,
            u32
        ));
        for (domain, id) in callbacks {
            cupti::check_function_switch(enable(1, subscriber, domain, id))?;
        }
    }
    Ok(())
}

pub fn flush_periodically() {
    thread::spawn(|| {
        loop {
            thread::sleep(FLUSH_PERIOD);
            let may_flush = MAY_FLUSH.lock().unwrap_or_else(PoisonError::into_inner);
            if *may_flush {
                let _ = cupti::flush(0).inspect_err(complain);
            }
        }
    });
}

pub fn stop_flushing() {
    *MAY_FLUSH.lock().unwrap_or_else(PoisonError::into_inner) = false;
}
