//! Other threads and handlers copy and unload while kernels are measured. The fake aborts at a
//! measured launch that follows an unload.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cudarc::driver::{CudaContext, sys};
use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::range_profiler::{
    LaunchBarrier, LaunchProfiler, RangeMode, RangeProfiler, RangeProfilerBuilder,
};
use cupti_safe::{Context, Error, Functions};
use fixtures::{Case, Release, cases};

use crate::fake::{fake, on_fake};
use crate::work::{BLOCKS, CallUnderWay, launch, launch_graph, launch_only};

const SHORT_TIMEOUT: Duration = Duration::from_millis(50);

pub fn cases() -> Vec<Case> {
    on_fake(Release::DEFAULT, &[("FAKE_GPUS", "2")], || {
        cases!["replay_guards":
            a_copy_from_any_context_waits_for_a_replay,
            a_replay_waits_for_a_copy,
            nothing_waits_for_a_single_pass_or_a_paused_profiler,
            a_copy_that_does_not_return_ends_the_profiler,
            a_replay_that_does_not_return_is_an_error,
            a_copy_gets_its_turn_between_replays,
            exclusive_access_is_refused_while_a_call_is_stuck,
            an_unload_waits_for_another_threads_launch,
            a_launch_waits_for_another_threads_unload,
            a_launch_that_does_not_return_ends_the_profiler_at_an_unload,
            a_handler_that_unloads_or_launches_is_seen,
            an_unload_inside_a_launch_ends_the_profiler_first,
            a_handlers_graph_is_an_error,
            a_launch_profilers_handler_may_wait_for_another_threads_launch,
        ]
    })
}

fn two_passes(context: &Arc<CudaContext>) -> RangeProfilerBuilder {
    RangeProfiler::builder(context).metrics([BLOCKS, "warps_launched", "inst_executed"])
}

fn with_sass_metric(context: &Arc<CudaContext>) -> RangeProfilerBuilder {
    RangeProfiler::builder(context).metrics(["fake__sass_inst_executed"])
}

fn copy(context: &Arc<CudaContext>) -> Result<()> {
    context.bind_to_thread()?;
    let (on_first_gpu, on_host) = (1 << 40, 256);
    // SAFETY: the fake touches no memory.
    Ok(unsafe { sys::cuMemcpyAsync(on_first_gpu, on_host, 16, ptr::null_mut()) }.result()?)
}

fn unload(context: &Arc<CudaContext>) -> Result<()> {
    Ok(context.load_module("".into()).map(drop)?)
}

/// Checks that `second`, on a thread of its own, does not get past its entry before `first` returns.
#[track_caller]
fn assert_waits(
    first: CallUnderWay,
    context: &Arc<CudaContext>,
    second: fn(&Arc<CudaContext>) -> Result<()>,
) -> Result<()> {
    let (context, has_entered) = (context.clone(), Arc::new(AtomicBool::new(false)));
    let for_call = has_entered.clone();
    let thread = thread::spawn(move || {
        fake()?.during_next_call(move || for_call.store(true, Ordering::SeqCst));
        second(&context)
    });
    thread::sleep(Duration::from_millis(300));
    assert!(!has_entered.load(Ordering::SeqCst));
    first.finish()?;
    thread.join().unwrap()
}

fn a_copy_from_any_context_waits_for_a_replay() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = two_passes(&context).start()?;
    for source in [context.clone(), CudaContext::new(1)?] {
        assert_waits(CallUnderWay::begin(&context, launch_only)?, &source, copy)?;
    }
    assert_eq!(profiler.finish()?.ranges().len(), 2);
    assert_eq!(fake()?.enabled_callbacks(), 0);
    Ok(())
}

fn a_replay_waits_for_a_copy() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = two_passes(&context).start()?;
    assert_waits(CallUnderWay::begin(&context, copy)?, &context, launch_only)?;
    assert_eq!(profiler.finish()?.ranges().len(), 1);
    Ok(())
}

fn nothing_waits_for_a_single_pass_or_a_paused_profiler() -> Result<()> {
    let context = CudaContext::new(0)?;
    let overlap = || {
        let call = CallUnderWay::begin(&context, launch_only)?;
        copy(&context)?;
        launch_only(&context)?;
        call.finish()
    };
    let profiler = RangeProfiler::builder(&context).metrics([BLOCKS]).start()?;
    overlap()?;
    assert_eq!(profiler.finish()?.ranges().len(), 2);

    let mut profiler = two_passes(&context).start()?;
    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
    overlap()
}

fn a_copy_that_does_not_return_ends_the_profiler() -> Result<()> {
    let context = CudaContext::new(0)?;
    let mut profiler = two_passes(&context).replay_timeout(SHORT_TIMEOUT).start()?;
    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
    let call = CallUnderWay::begin(&context, copy)?;
    assert!(matches!(profiler.resume(), Err(Error::CallUnderWay)));
    call.finish()?;

    profiler.resume()?;
    let call = CallUnderWay::begin(&context, copy)?;
    launch_only(&context)?;
    assert_eq!(fake()?.enabled_profilers(), 0);
    assert!(matches!(profiler.finish(), Err(Error::CallUnderWay)));
    call.finish()
}

fn a_replay_that_does_not_return_is_an_error() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = two_passes(&context).replay_timeout(SHORT_TIMEOUT).start()?;
    let call = CallUnderWay::begin(&context, launch_only)?;
    copy(&context)?;
    call.finish()?;
    assert!(matches!(profiler.finish(), Err(Error::ReplayTimedOut)));
    Ok(())
}

/// Each of two threads launches again as soon as its last launch has returned.
fn a_copy_gets_its_turn_between_replays() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = two_passes(&context).start()?;
    let (launches, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Ordering::SeqCst) {
                    let linger = || thread::sleep(Duration::from_millis(5));
                    fake().unwrap().during_next_call(linger);
                    launch_only(&context).unwrap();
                    launches.fetch_add(1, Ordering::SeqCst);
                }
            });
        }
        while launches.load(Ordering::SeqCst) < 5 {
            copy(&context).unwrap();
        }
        is_done.store(true, Ordering::SeqCst);
    });
    let profile = profiler.finish()?;
    let measured = profile.ranges().len() + profile.dropped_ranges();
    assert_eq!(measured, launches.into_inner());
    Ok(())
}

fn exclusive_access_is_refused_while_a_call_is_stuck() -> Result<()> {
    let (context, barrier) = (CudaContext::new(0)?, LaunchBarrier::start()?);
    let call = CallUnderWay::begin(&context, launch_only)?;
    assert!(barrier.try_exclusive(&Context::from(&context))?.is_none());
    let other_gpu = Context::from(&CudaContext::new(1)?);
    let exclusive = barrier.try_exclusive(&other_gpu)?.unwrap();
    assert!(!barrier.wait_until_idle(Duration::ZERO));
    drop(exclusive);
    assert!(barrier.wait_until_idle(Duration::ZERO));
    call.finish()?;
    assert!(barrier.try_exclusive(&Context::from(&context))?.is_some());
    Ok(())
}

fn an_unload_waits_for_another_threads_launch() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = with_sass_metric(&context).start()?;
    assert_waits(
        CallUnderWay::begin(&context, launch_only)?,
        &context,
        unload,
    )?;
    assert_eq!(profiler.finish()?.ranges().len(), 1);

    let mut replay = with_sass_metric(&context).start_user_replay(RangeMode::Kernels)?;
    replay.next_pass()?;
    assert_waits(
        CallUnderWay::begin(&context, launch_only)?,
        &context,
        unload,
    )?;
    assert_eq!(replay.finish()?.ranges().len(), 1);
    Ok(())
}

fn a_launch_waits_for_another_threads_unload() -> Result<()> {
    let context = CudaContext::new(0)?;
    let mut replay = with_sass_metric(&context).start_user_replay(RangeMode::Named)?;
    replay.next_pass()?;
    assert_waits(
        CallUnderWay::begin(&context, unload)?,
        &context,
        launch_only,
    )?;
    assert!(matches!(replay.finish(), Err(Error::ModuleUnloaded { .. })));
    Ok(())
}

fn a_launch_that_does_not_return_ends_the_profiler_at_an_unload() -> Result<()> {
    let context = CudaContext::new(0)?;
    let builder = with_sass_metric(&context).replay_timeout(SHORT_TIMEOUT);
    let mut replay = builder.start_user_replay(RangeMode::Kernels)?;
    replay.next_pass()?;
    let call = CallUnderWay::begin(&context, launch_only)?;
    unload(&context)?;
    call.finish()?;
    assert!(matches!(replay.finish(), Err(Error::ModuleUnloaded { .. })));
    Ok(())
}

/// Runs `work` in the entry handler of each call of `function`.
fn in_handler(
    function: &str,
    context: &Arc<CudaContext>,
    work: fn(&Arc<CudaContext>) -> Result<()>,
) -> Result<Callbacks> {
    let context = context.clone();
    let on_entry = move |_: &Call| work(&context).unwrap();
    let callbacks =
        Callbacks::builder().on_call(Functions::named([function]), on_entry, |_, ()| {});
    Ok(callbacks.start()?)
}

fn a_handler_that_unloads_or_launches_is_seen() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = with_sass_metric(&context).start()?;
    let callbacks = in_handler("cuLaunchKernel", &context, unload)?;
    launch_only(&context)?;
    callbacks.finish()?;
    assert!(matches!(
        profiler.finish(),
        Err(Error::ModuleUnloaded { .. })
    ));

    let profiler = with_sass_metric(&context).start()?;
    let callbacks = in_handler("cuMemcpyAsync", &context, |context| launch(context, 1))?;
    (0..2).try_for_each(|_| copy(&context))?;
    callbacks.finish()?;
    assert!(matches!(
        profiler.finish(),
        Err(Error::ModuleUnloaded { .. })
    ));
    Ok(())
}

fn an_unload_inside_a_launch_ends_the_profiler_first() -> Result<()> {
    let context = CudaContext::new(0)?;
    let (profiler, inside) = (with_sass_metric(&context).start()?, context.clone());
    fake()?.during_next_call(move || unload(&inside).unwrap());
    launch_only(&context)?;
    assert!(matches!(
        profiler.finish(),
        Err(Error::ModuleUnloaded { .. })
    ));
    Ok(())
}

fn a_handlers_graph_is_an_error() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = two_passes(&context).start()?;
    let _callbacks = in_handler("cuLaunchKernel", &context, launch_graph)?;
    launch_only(&context)?;
    assert!(matches!(profiler.finish(), Err(Error::GraphLaunched)));
    Ok(())
}

/// The other thread stands for one that launches while it holds a lock that the handler needs.
fn a_launch_profilers_handler_may_wait_for_another_threads_launch() -> Result<()> {
    let (context, (sender, outcomes)) = (CudaContext::new(0)?, mpsc::channel());
    let for_handler = context.clone();
    let builder = LaunchProfiler::builder().metrics([BLOCKS]).limit(1);
    let profiler = builder.start(move |_, readings| {
        let (context, (has_launched, launched)) = (for_handler.clone(), mpsc::channel());
        let other = thread::spawn(move || has_launched.send(launch_only(&context).is_ok()));
        let other_launch = launched.recv_timeout(Duration::from_secs(10));
        sender
            .send((readings.is_ok(), other_launch, other))
            .unwrap();
    })?;
    launch_only(&context)?;
    let (is_measured, other_launch, other) = outcomes.try_recv()?;
    assert_eq!((is_measured, other_launch), (true, Ok(true)));
    profiler.finish()?;
    Ok(other.join().unwrap()?)
}
