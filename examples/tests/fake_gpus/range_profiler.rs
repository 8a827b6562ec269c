use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use cudarc::driver::{CudaContext, sys};
use cupti_safe::activity::{Kind, Trace};
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::range_profiler::{
    Profile, RangeMode, RangeProfiler, RangeProfilerBuilder, UserReplay,
};
use cupti_safe::sys::*;
use cupti_safe::{Context, Error, Functions};
use fixtures::{Case, Release, assert_contains, cases};

use crate::fake::{fake, on_fake};
use crate::work::{BLOCKS, launch};

pub fn cases() -> Vec<Case> {
    let usual = || {
        cases!["range_profiler":
            no_permission_has_its_own_error_and_tracing_works,
            busy_counters_are_named_and_a_retry_works,
            a_failure_at_any_step_leaves_nothing_behind,
            wrong_settings_are_refused_before_anything_runs,
            nan_is_not_available,
            a_graph_is_an_error_unless_paused,
            resuming_starts_anew_only_after_a_module_is_unloaded,
            a_launch_after_an_unload_ends_a_profiler_that_changes_code,
            other_profilers_do_not_mind_an_unload,
            named_ranges_are_listed_as_a_tree,
            passes_that_go_wrong_give_no_values,
            a_panic_closes_its_ranges,
            kernels_are_counted_when_dropped_and_across_passes,
            a_range_that_was_not_decoded_is_never_taken_for_the_next,
            a_failure_as_the_context_goes_is_kept,
            a_context_can_be_destroyed_by_a_handler,
        ]
    };
    let old = || cases!["range_profiler": cupti_12_6_has_no_word_for_busy];
    let virtual_gpu = || cases!["range_profiler": a_vague_failure_is_explained];
    let new = || cases!["range_profiler": a_trace_does_not_spoil_a_sass_metric, a_trace_does_not_spoil_a_hardware_counter];
    let groups = [
        on_fake(Release::newest(), &[], new),
        on_fake(Release::DEFAULT, &[], usual),
        on_fake(Release::new(12, 6), &[], old),
        on_fake(Release::DEFAULT, &[("FAKE_VIRTUAL", "1")], virtual_gpu),
    ];
    groups.into_iter().flatten().collect()
}

fn builder(context: impl Into<Context>) -> RangeProfilerBuilder {
    RangeProfiler::builder(context).metrics([BLOCKS])
}

fn blocks(profile: &Profile) -> Vec<f64> {
    let ranges = profile.ranges().iter();
    ranges
        .map(|range| range.readings().value(BLOCKS).unwrap())
        .collect()
}

fn count_a_launch(context: &Arc<CudaContext>) -> Result<(), Error> {
    let profiler = builder(context).start()?;
    launch(context, 3).unwrap();
    assert_eq!(blocks(&profiler.finish()?), [3.0]);
    Ok(())
}

fn no_permission_has_its_own_error_and_tracing_works() -> Result<()> {
    let context = CudaContext::new(0)?;
    fake()?.fail(
        c"cuptiRangeProfilerEnable",
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES.0,
        0,
    );
    let error = count_a_launch(&context).unwrap_err();
    assert!(matches!(error, Error::CountersForbidden(_)), "{error}");
    for remedy in [
        "root",
        "CAP_SYS_ADMIN",
        "NVreg_RestrictProfilingToAdminUsers=0",
    ] {
        assert_contains(&error.to_string(), remedy);
    }

    let trace = Trace::builder().kinds([Kind::Memset]).start()?;
    context.default_stream().alloc_zeros::<u8>(1)?;
    assert_eq!(trace.finish()?.records().count(), 1);
    Ok(())
}

fn is_busy_once_with(status: CUptiResult) -> Result<()> {
    let context = CudaContext::new(0)?;
    fake()?.fail(c"cuptiRangeProfilerStart", status.0, 0);
    let error = count_a_launch(&context).unwrap_err();
    assert!(matches!(error, Error::CountersBusy(_)), "{error}");
    assert_contains(&error.to_string(), "dcgmi profile --pause");
    Ok(count_a_launch(&context)?)
}

fn busy_counters_are_named_and_a_retry_works() -> Result<()> {
    is_busy_once_with(CUPTI_ERROR_HARDWARE_BUSY)
}

fn cupti_12_6_has_no_word_for_busy() -> Result<()> {
    is_busy_once_with(CUPTI_ERROR_UNKNOWN)
}

fn a_vague_failure_is_explained() -> Result<()> {
    fake()?.fail(c"cuptiRangeProfilerEnable", CUPTI_ERROR_UNKNOWN.0, 0);
    let error = count_a_launch(&CudaContext::new(0)?).unwrap_err();
    assert!(
        matches!(error, Error::CountersUnsupported { .. }),
        "{error}"
    );
    assert_contains(&error.to_string(), "it is a virtual GPU");
    Ok(())
}

fn a_failure_at_any_step_leaves_nothing_behind() -> Result<()> {
    let (fake, context) = (fake()?, CudaContext::new(0)?);
    for function in [
        c"cuptiProfilerHostGetConfigImage",
        c"cuptiRangeProfilerEnable",
        c"cuptiRangeProfilerGetCounterDataSize",
        c"cuptiRangeProfilerCounterDataImageInitialize",
        c"cuptiRangeProfilerSetConfig",
        c"cuptiRangeProfilerStart",
        c"cuptiRangeProfilerPushRange",
        c"cuptiRangeProfilerPopRange",
        c"cuptiRangeProfilerStop",
        c"cuptiRangeProfilerDecodeData",
        c"cuptiProfilerHostEvaluateToGpuValues",
    ] {
        fake.fail(function, CUPTI_ERROR_UNKNOWN.0, 0);
        assert_contains(
            &count_a_launch(&context).unwrap_err().to_string(),
            function.to_str()?,
        );
        assert_eq!((fake.enabled_profilers(), fake.enabled_callbacks()), (0, 0));
    }
    Ok(count_a_launch(&context)?)
}

fn wrong_settings_are_refused_before_anything_runs() -> Result<()> {
    let context = CudaContext::new(0)?;
    // If `cuptiRangeProfilerEnable` were reached, this would be the error.
    fake()?.fail(c"cuptiRangeProfilerEnable", CUPTI_ERROR_UNKNOWN.0, 0);
    let error = |builder: RangeProfilerBuilder| builder.start().unwrap_err().to_string();
    assert_contains(
        &error(builder(&context).metrics(["sm__ctas_luanched"])),
        "the nearest are sm__ctas_launched, ",
    );
    assert_contains(&error(RangeProfiler::builder(&context)), "observe nothing");
    assert_contains(
        &error(builder(&context).max_ranges(0)),
        "from 1 to 1024, not 0",
    );
    for depth in [0, 17, 65537] {
        let replay = builder(&context)
            .depth(depth)
            .start_user_replay(RangeMode::Named);
        assert!(matches!(replay, Err(Error::OutOfBounds { .. })));
    }
    Ok(())
}

fn nan_is_not_available() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = builder(&context).metrics(["sm__cycles_elapsed"]).start()?;
    launch(&context, 1234)?;
    let profile = profiler.finish()?;
    let readings = profile.ranges()[0].readings();
    let shown = readings
        .iter()
        .map(|reading| (reading.value(), reading.to_string()));
    assert!(shown.eq([
        (Some(1234.0), "1,234".into()),
        (None, "not available".into())
    ]));
    assert!(matches!(
        readings.value("SM__cycles_elapsed"),
        Err(Error::NotAvailable { .. })
    ));
    assert!(matches!(
        readings.value("ipc"),
        Err(Error::NotMeasured { .. })
    ));
    Ok(())
}

fn a_graph_is_an_error_unless_paused() -> Result<()> {
    // SAFETY: the fake looks at neither argument.
    let launch_graph = || unsafe { sys::cuGraphLaunch(std::ptr::null_mut(), std::ptr::null_mut()) };
    let context = CudaContext::new(0)?;
    let mut profiler = builder(&context).start()?;
    launch(&context, 1)?;
    launch_graph().result()?;
    assert!(matches!(profiler.pause(), Err(Error::GraphLaunched)));
    launch_graph().result()?;
    profiler.resume()?;
    launch(&context, 2)?;
    assert_eq!(blocks(&profiler.finish()?), [2.0]);
    Ok(())
}

fn changing_code(context: &Arc<CudaContext>) -> RangeProfilerBuilder {
    builder(context).metrics(["fake__sass_inst_executed"])
}

fn a_trace_does_not_spoil_a_hardware_counter() -> Result<()> {
    let context = CudaContext::new(0)?;
    let _trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let profiler = builder(&context).start()?;
    launch(&context, 3)?;
    assert_eq!(fake()?.enabled_kinds(), [CUPTI_ACTIVITY_KIND_KERNEL.0]);
    profiler.finish()?;
    assert_eq!(
        fake()?.enabled_kinds(),
        [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0]
    );
    Ok(())
}

fn a_trace_does_not_spoil_a_sass_metric() -> Result<()> {
    let (fake, context) = (fake()?, CudaContext::new(0)?);
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let mut profiler = changing_code(&context).start()?;
    launch(&context, 3)?;
    let profile = profiler.pause()?;
    let counted = profile.ranges()[0]
        .readings()
        .value("fake__sass_inst_executed");
    assert_eq!(counted?, 3.0);
    assert_eq!(
        fake.enabled_kinds(),
        [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0]
    );

    // The trace can end first.
    profiler.resume()?;
    assert_eq!(trace.finish()?.records().count(), 1);
    drop(profiler);
    assert!(fake.enabled_kinds().is_empty());

    // If kernels cannot be traced again, the trace says so.
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let profiler = changing_code(&context).start()?;
    fake.fail(c"cuptiActivityEnable", CUPTI_ERROR_UNKNOWN.0, 0);
    drop(profiler);
    assert_contains(
        &trace.finish().unwrap_err().to_string(),
        "cuptiActivityEnable",
    );
    Ok(())
}

fn unload_a_module(context: &Arc<CudaContext>) -> Result<()> {
    Ok(context.load_module("".into()).map(drop)?)
}

fn resuming_starts_anew_only_after_a_module_is_unloaded() -> Result<()> {
    let (fake, context) = (fake()?, CudaContext::new(0)?);
    let mut profiler = changing_code(&context).start()?;
    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
    unload_a_module(&context)?;
    launch(&context, 9)?;
    profiler.resume()?;
    launch(&context, 3)?;
    assert_eq!(blocks(&profiler.pause()?), [3.0]);
    profiler.resume()?;

    fake.fail(c"cuptiRangeProfilerEnable", CUPTI_ERROR_UNKNOWN.0, 0);
    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
    profiler.resume()?;
    unload_a_module(&context)?;
    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
    let error = profiler.resume().unwrap_err().to_string();
    assert_contains(&error, "cuptiRangeProfilerEnable");
    assert_eq!(fake.enabled_profilers(), 0);
    Ok(count_a_launch(&context)?)
}

fn a_launch_after_an_unload_ends_a_profiler_that_changes_code() -> Result<()> {
    let (fake, context) = (fake()?, CudaContext::new(0)?);
    let mut profiler = changing_code(&context).start()?;
    unload_a_module(&context)?;
    launch(&context, 1)?;
    assert_eq!(fake.enabled_profilers(), 0);
    let error = profiler.pause().unwrap_err().to_string();
    assert_contains(&error, "cannot count fake__sass_inst_executed.sum");
    assert!(matches!(
        profiler.resume(),
        Err(Error::ModuleUnloaded { .. })
    ));

    for mode in [RangeMode::Kernels, RangeMode::Named] {
        let mut replay = changing_code(&context).start_user_replay(mode)?;
        let pass = replay.next_pass()?.unwrap();
        unload_a_module(&context)?;
        pass.range("after", || launch(&context, 1))?;
        assert!(matches!(replay.finish(), Err(Error::ModuleUnloaded { .. })));
    }

    // No harm comes of an unload before the first pass, in another context, or after the last launch.
    let mut replay = changing_code(&context).start_user_replay(RangeMode::Kernels)?;
    unload_a_module(&context)?;
    while replay.next_pass()?.is_some() {
        launch(&context, 4)?;
    }
    assert_eq!(blocks(&replay.finish()?), [4.0]);
    let other = CudaContext::new(1)?;
    let profiler = changing_code(&context).start()?;
    unload_a_module(&other)?;
    launch(&context, 2)?;
    unload_a_module(&context)?;
    launch(&other, 5)?;
    assert_eq!(blocks(&profiler.finish()?), [2.0]);
    Ok(())
}

fn other_profilers_do_not_mind_an_unload() -> Result<()> {
    let (fake, context) = (fake()?, CudaContext::new(0)?);
    let mut profiler = builder(&context).start()?;
    fake.fail(c"cuptiRangeProfilerEnable", CUPTI_ERROR_UNKNOWN.0, 0);
    for _ in 0..2 {
        unload_a_module(&context)?;
        launch(&context, 3)?;
        assert_eq!(blocks(&profiler.pause()?), [3.0]);
        profiler.resume()?;
    }
    Ok(())
}

fn two_levels(context: &Arc<CudaContext>) -> Result<UserReplay, Error> {
    builder(context)
        .max_ranges(6)
        .depth(2)
        .start_user_replay(RangeMode::Named)
}

fn named_ranges_are_listed_as_a_tree() -> Result<()> {
    let context = CudaContext::new(0)?;
    let mut replay = two_levels(&context)?;
    while let Some(pass) = replay.next_pass()? {
        for (outer, inner, count) in [("a", "x", 1), ("b", "x", 2), ("a", "y", 4)] {
            let too_deep = || pass.range("z", || launch(&context, count));
            pass.range(outer, || pass.range(inner, too_deep))?;
        }
    }
    let profile = replay.finish()?;
    let ranges = profile
        .ranges()
        .iter()
        .map(|range| (range.name(), range.level()));
    assert!(ranges.eq([("a", 0), ("x", 1), ("y", 1), ("b", 0), ("x", 1)]));
    assert_eq!(blocks(&profile), [5.0, 1.0, 4.0, 2.0, 2.0]);
    Ok(())
}

fn passes_that_go_wrong_give_no_values() -> Result<()> {
    let context = CudaContext::new(0)?;
    // This goes on after an error, as a careless program would.
    let error_with = |passes: &[&[&str]]| {
        let mut replay = two_levels(&context).unwrap();
        for names in passes {
            let Ok(Some(pass)) = replay.next_pass() else {
                break;
            };
            names
                .iter()
                .for_each(|name| drop(pass.range(name, || launch(&context, 1))));
        }
        replay.finish().unwrap_err().to_string()
    };
    assert_contains(&error_with(&[&["a"]]), "only 1 of 2 passes");
    assert_contains(
        &error_with(&[&["a"], &["b"]]),
        "pass 2 did not have the same",
    );
    assert_contains(
        &error_with(&[&["a"], &["a", "a"]]),
        "pass 2 did not have the same",
    );
    assert_contains(&error_with(&[&["a"; 7], &["a"; 7]]), "more than 6 ranges");
    assert_contains(&error_with(&[&[], &[]]), "recorded no range");
    Ok(())
}

fn a_panic_closes_its_ranges() -> Result<()> {
    let context = CudaContext::new(0)?;
    let mut replay = two_levels(&context)?;
    while let Some(pass) = replay.next_pass()? {
        let panicking = || {
            pass.range("a", || {
                launch(&context, 1).map(|()| panic::resume_unwind(Box::new(())))
            })
        };
        assert!(panic::catch_unwind(AssertUnwindSafe(panicking)).is_err());
        pass.range("b", || launch(&context, 2))?;
    }
    assert_eq!(blocks(&replay.finish()?), [1.0, 2.0]);
    Ok(())
}

/// What a handler does reaches no handler, and must still reach the profiler.
fn a_context_can_be_destroyed_by_a_handler() -> Result<()> {
    let (doomed, other) = (CudaContext::new_non_primary(0, 0)?, CudaContext::new(0)?);
    let profiler = Arc::new(Mutex::new(None));
    let (owner, started) = (Mutex::new(Some(doomed.clone())), profiler.clone());
    let on_entry = move |call: &Call| {
        let mut started = started.lock().unwrap();
        if let (None, Some(Arguments::Launch(launch))) = (&*started, call.arguments()) {
            *started = Some(builder(launch.context().unwrap()).start().unwrap());
        } else {
            owner.lock().unwrap().take();
        }
    };
    let callbacks = Callbacks::builder()
        .on_call(Functions::launches(), on_entry, |_, ()| {})
        .start()?;
    launch(&doomed, 5)?;
    drop(doomed);
    launch(&other, 6)?;
    callbacks.finish()?;

    assert_eq!(fake()?.enabled_profilers(), 0);
    count_a_launch(&other)?;
    let profiler = profiler.lock().unwrap().take().unwrap();
    assert_eq!(blocks(&profiler.finish()?), [5.0]);
    assert_eq!(fake()?.enabled_callbacks(), 0);
    Ok(())
}

fn kernels_are_counted_when_dropped_and_across_passes() -> Result<()> {
    let context = CudaContext::new(0)?;
    let profiler = builder(&context).start()?;
    (0..100).try_for_each(|_| launch(&context, 1))?;
    let profile = profiler.finish()?;
    assert_eq!((profile.ranges().len(), profile.dropped_ranges()), (64, 36));

    let two_passes = builder(&context).metrics(["warps_launched, inst_executed"]);
    let mut replay = two_passes.start_user_replay(RangeMode::Kernels)?;
    for launches in [2, 1] {
        replay.next_pass()?;
        (0..launches).try_for_each(|_| launch(&context, 1))?;
    }
    assert!(matches!(
        replay.finish(),
        Err(Error::PassesDiffer { pass: 2, .. })
    ));
    Ok(())
}

fn a_range_that_was_not_decoded_is_never_taken_for_the_next() -> Result<()> {
    let context = CudaContext::new(0)?;
    let mut profiler = builder(&context).start()?;
    launch(&context, 1)?;
    fake()?.fail(c"cuptiRangeProfilerDecodeData", CUPTI_ERROR_UNKNOWN.0, 0);
    assert_contains(&profiler.pause().unwrap_err().to_string(), "DecodeData");
    assert_eq!(fake()?.enabled_profilers(), 0);
    assert_contains(&profiler.pause().unwrap_err().to_string(), "DecodeData");
    assert_contains(&profiler.resume().unwrap_err().to_string(), "DecodeData");
    launch(&context, 2)?;
    assert_contains(&profiler.finish().unwrap_err().to_string(), "DecodeData");
    Ok(count_a_launch(&context)?)
}

fn a_failure_as_the_context_goes_is_kept() -> Result<()> {
    let (context, (sender, borrowed)) = (CudaContext::new(0)?, std::sync::mpsc::channel());
    let lend = move |call: &Call| {
        if let Some(Arguments::Launch(launch)) = call.arguments() {
            sender.send(launch.context()).unwrap();
        }
    };
    let _callbacks = Callbacks::builder()
        .on_call(Functions::launches(), lend, |_, ()| {})
        .start()?;
    launch(&context, 1)?;
    let profiler = builder(borrowed.recv()??).start()?;
    fake()?.fail(c"cuptiRangeProfilerDecodeData", CUPTI_ERROR_UNKNOWN.0, 0);
    drop(context);
    assert_contains(&profiler.finish().unwrap_err().to_string(), "DecodeData");
    Ok(())
}
