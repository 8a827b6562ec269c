//! A trace stops while another thread is in CUDA. The fake aborts where CUPTI can deadlock or crash.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::activity::{Kind, Trace, TraceBuilder, TraceGuards};
use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::sys::{
    CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_SUCCESS, CUpti_CallbackDomain, CUpti_SubscriberHandle, Cupti,
};
use cupti_safe::{Functions, Library};
use fixtures::{Case, Release, cases};

use crate::fake::{fake, on_fake};
use crate::work::{CallUnderWay, copy, launch_graph, launch_only};

pub fn cases() -> Vec<Case> {
    let with_deadlock = on_fake(Release::new(12, 9), &[], || {
        cases!["trace_guards":
            a_stop_waits_for_a_graph_launch,
            a_stop_waits_for_a_call_that_can_load_a_module,
            a_start_waits_for_a_call_that_can_load_a_module,
            a_stop_waits_for_a_graph_launch_of_a_handler,
            a_launch_that_does_not_return_leaves_kernels_to_the_next_trace,
            an_exit_waits_for_no_launch,
            a_trace_works_beside_another_subscriber,
        ]
    });
    let with_stuck_ids = on_fake(Release::DEFAULT, &[], || {
        cases!["trace_guards":
            a_stop_waits_for_a_copy,
            a_stop_lets_a_copy_through_that_another_depends_on,
            a_start_does_not_wait_for_a_long_copy,
            a_copy_that_does_not_return_leaves_only_copies_to_the_next_trace,
            a_call_that_outlasts_a_trace_leaves_later_calls_their_ids,
            a_trace_until_exit_has_callbacks_only_if_it_stops_early,
            a_trace_that_finishes_at_exit_gives_up_the_subscription,
            detaching_ends_a_guard_that_waits_for_a_call,
            detaching_ends_the_guards_of_a_trace_that_finished_for_an_exit,
        ]
    });
    with_deadlock.into_iter().chain(with_stuck_ids).collect()
}

fn kernels() -> TraceBuilder {
    Trace::builder().kinds([Kind::Kernel, Kind::Memcpy])
}

/// Returns `None` if the subscription is taken.
fn subscribe_as_another_tool() -> Result<Option<CUpti_SubscriberHandle>> {
    extern "C" fn ignore(_: *mut c_void, _: CUpti_CallbackDomain, _: u32, _: *const c_void) {}
    let mut handle = ptr::null_mut();
    // SAFETY: the callback reads none of its arguments.
    let status =
        unsafe { Cupti::load()?.cuptiSubscribe(&mut handle, Some(ignore), ptr::null_mut()) }?;
    Ok((status == CUPTI_SUCCESS).then_some(handle))
}

/// Finishes `trace`, and lets `call` return a little after that has begun.
fn finish_during(trace: Trace, call: CallUnderWay) -> Result<()> {
    finish_around(trace, || call.finish())
}

/// Finishes `trace`, and runs `work` a little after the stop has begun.
fn finish_around(trace: Trace, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let finishing = thread::spawn(|| trace.finish().map(drop));
    thread::sleep(Duration::from_millis(300));
    work()?;
    finishing.join().unwrap()?;
    assert_eq!(fake()?.enabled_kinds(), [0; 0]);
    Ok(())
}

fn a_stop_waits_for_a_graph_launch() -> Result<()> {
    let context = CudaContext::new(0)?;
    for kind in [Kind::Kernel, Kind::SerialKernel] {
        let trace = Trace::builder().kinds([kind]).start()?;
        finish_during(trace, CallUnderWay::begin(&context, launch_graph)?)?;
    }
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}

fn unload_module(context: &Arc<CudaContext>) -> Result<()> {
    Ok(context.load_module("".into()).map(drop)?)
}

fn a_stop_waits_for_a_call_that_can_load_a_module() -> Result<()> {
    let context = CudaContext::new(0)?;
    for call in [launch_only, unload_module] {
        finish_during(kernels().start()?, CallUnderWay::begin(&context, call)?)?;
    }
    let _guards = TraceGuards::for_early_stop();
    let trace = kernels().until_exit().start()?;
    finish_during(trace, CallUnderWay::begin(&context, unload_module)?)
}

fn a_start_waits_for_a_call_that_can_load_a_module() -> Result<()> {
    let context = CudaContext::new(0)?;
    let _guards = TraceGuards::start(Functions::launches())?;
    let call = CallUnderWay::begin(&context, unload_module)?;
    let starting = thread::spawn(|| kernels().start());
    thread::sleep(Duration::from_millis(300));
    call.finish()?;
    let trace = starting.join().unwrap()?;
    launch_only(&context)?;
    assert_eq!(trace.finish()?.len(), 1);
    Ok(())
}

fn a_stop_waits_for_a_graph_launch_of_a_handler() -> Result<()> {
    let (context, trace) = (CudaContext::new(0)?, kernels().start()?);
    let for_handler = context.clone();
    let on_entry = move |_: &Call| launch_graph(&for_handler).unwrap();
    let launches = Functions::named(["cuLaunchKernel"]);
    let callbacks = Callbacks::builder().on_call(launches, on_entry, |_, ()| {});
    let _callbacks = callbacks.start()?;
    let call = CallUnderWay::begin(&context, launch_only)?;
    finish_during(trace, call)
}

fn a_launch_that_does_not_return_leaves_kernels_to_the_next_trace() -> Result<()> {
    let (context, trace) = (CudaContext::new(0)?, kernels().start()?);
    launch_only(&context)?;
    let call = CallUnderWay::begin(&context, launch_graph)?;
    assert_eq!(trace.finish()?.len(), 1);
    call.finish()?;
    launch_only(&context)?;

    let copies = Trace::builder().kinds([Kind::Memcpy]).start()?;
    launch_only(&context)?;
    assert_eq!(copies.finish()?.len(), 0);
    assert_eq!(fake()?.enabled_kinds(), [0; 0]);
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}

fn a_stop_waits_for_a_copy() -> Result<()> {
    let context = CudaContext::new(0)?;
    for builder in [kernels(), Trace::builder().kinds([Kind::Memcpy])] {
        finish_during(builder.start()?, CallUnderWay::begin(&context, copy)?)?;
    }
    let _guards = TraceGuards::for_early_stop();
    let trace = kernels().until_exit().start()?;
    finish_during(trace, CallUnderWay::begin(&context, copy)?)
}

fn a_stop_lets_a_copy_through_that_another_depends_on() -> Result<()> {
    let (context, trace) = (CudaContext::new(0)?, kernels().start()?);
    let call = CallUnderWay::begin(&context, copy)?;
    finish_around(trace, || copy(&context).and_then(|()| call.finish()))
}

fn a_start_does_not_wait_for_a_long_copy() -> Result<()> {
    let context = CudaContext::new(0)?;
    let _guards = TraceGuards::start(Functions::launches())?;
    let call = CallUnderWay::begin(&context, copy)?;
    let (has_started, start) = mpsc::channel();
    thread::spawn(move || drop(has_started.send(kernels().start())));
    // A wait for the copy would take 5 s.
    let trace = start.recv_timeout(Duration::from_secs(4))??;
    finish_during(trace, call)
}

fn a_copy_that_does_not_return_leaves_only_copies_to_the_next_trace() -> Result<()> {
    let (context, trace) = (CudaContext::new(0)?, kernels().start()?);
    let call = CallUnderWay::begin(&context, copy)?;
    trace.finish()?;
    assert_eq!(fake()?.enabled_kinds(), [CUPTI_ACTIVITY_KIND_MEMCPY.0]);
    call.finish()?;

    let next = Trace::builder().kinds([Kind::Kernel]).start()?;
    copy(&context)?;
    assert_eq!(next.finish()?.len(), 0);
    assert_eq!(fake()?.enabled_kinds(), [0; 0]);
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}

fn an_exit_waits_for_no_launch() -> Result<()> {
    let context = CudaContext::new(0)?;
    let trace = kernels().until_exit().stream(|_| {})?;
    launch_only(&context)?;
    let call = CallUnderWay::begin(&context, launch_graph)?;
    assert_eq!(trace.finish_while_exiting()?.record_count(), 1);
    assert_eq!(fake()?.enabled_callbacks(), 0);
    call.finish()
}

fn a_trace_works_beside_another_subscriber() -> Result<()> {
    let context = CudaContext::new(0)?;
    subscribe_as_another_tool()?.expect("it is free");
    let call = CallUnderWay::begin(&context, launch_graph)?;
    for _ in 0..2 {
        let trace = kernels().start()?;
        launch_only(&context)?;
        assert_eq!(trace.finish()?.len(), 1);
        launch_only(&context)?;
    }
    call.finish()
}

/// Stops `trace` during another thread's call. Returns the ids of that thread's next two calls.
fn ids_after_a_stop(trace: Trace, context: &Arc<CudaContext>) -> Result<Vec<u32>> {
    let (sender, receiver) = mpsc::channel();
    let call = CallUnderWay::begin(context, move |context| {
        launch_only(context)?;
        let ids = Arc::new(Mutex::new(Vec::new()));
        let for_handler = ids.clone();
        let note = move |call: &Call| {
            for_handler
                .lock()
                .unwrap()
                .push(call.correlation_id().get())
        };
        let callbacks = Callbacks::builder().on_call(Functions::launches(), note, |_, ()| {});
        let _callbacks = callbacks.start()?;
        (0..2).try_for_each(|_| launch_only(context))?;
        Ok(sender.send(ids.lock().unwrap().clone())?)
    })?;
    trace.finish()?;
    call.finish()?;
    Ok(receiver.recv()?)
}

fn a_call_that_outlasts_a_trace_leaves_later_calls_their_ids() -> Result<()> {
    let context = CudaContext::new(0)?;
    assert_eq!(ids_after_a_stop(kernels().start()?, &context)?, [2, 3]);
    // The call's own thread must not end the callbacks, so the next trace does.
    assert!(subscribe_as_another_tool()?.is_none());
    kernels().start()?.finish()?;
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}

fn a_trace_until_exit_has_callbacks_only_if_it_stops_early() -> Result<()> {
    let (context, trace) = (CudaContext::new(0)?, kernels().until_exit().start()?);
    assert_eq!(fake()?.enabled_callbacks(), 0);
    assert_eq!(ids_after_a_stop(trace, &context)?, [2, 3]);
    // SAFETY: there is one thread, and nothing else uses the fake.
    unsafe { Library::load()?.detach() }?;
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}

fn a_trace_that_finishes_at_exit_gives_up_the_subscription() -> Result<()> {
    kernels().stream(|_| {})?.finish_at_exit(drop);
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}

fn detaching_ends_a_guard_that_waits_for_a_call() -> Result<()> {
    let (context, trace) = (CudaContext::new(0)?, kernels().start()?);
    let call = CallUnderWay::begin(&context, launch_only)?;
    drop(trace);
    assert!(subscribe_as_another_tool()?.is_none());
    // SAFETY: CUPTI 13 allows another thread's call, and nothing else uses the fake.
    unsafe { Library::load()?.detach() }?;
    assert!(subscribe_as_another_tool()?.is_some());
    call.finish()
}

fn detaching_ends_the_guards_of_a_trace_that_finished_for_an_exit() -> Result<()> {
    kernels().stream(|_| {})?.finish_while_exiting()?;
    // SAFETY: there is one thread, and nothing else uses the fake.
    unsafe { Library::load()?.detach() }?;
    assert!(subscribe_as_another_tool()?.is_some());
    Ok(())
}
