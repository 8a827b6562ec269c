//! The guards of traces and profilers, while another thread or a handler uses CUDA.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use cudarc::driver::sys;
use cudarc::driver::sys::CUgraphInstantiate_flags as Flags;
use cupti_safe::activity::{Kind, Trace, TraceBuilder, TraceGuards};
use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::cubin::ModuleCapture;
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{Error, Functions, Library, Version};
use fixtures::Case;

use super::Launcher;
use super::graphs::capture;
use super::range_profiler::mixture;
use crate::device::{primary_context, require_cupti};

pub fn cases() -> Vec<Case> {
    let cases = fixtures::cases!["other_threads":
        traces_stop_while_graphs_are_launched,
        traces_start_and_stop_during_copies,
        #[shared] a_stop_waits_for_a_copy_that_waits_for_the_gpu,
        traces_that_stop_during_a_wait_leave_later_calls_their_ids,
        ids_do_not_stick_while_another_tool_has_the_subscription,
        a_stop_loads_the_modules_that_a_launch_could_deadlock_on,
        a_replay_undoes_no_copy,
        an_unload_during_a_launch_is_no_crash,
        a_handlers_unload_or_launch_is_an_error,
    ];
    let spoil = Case::with_freed_memory_spoiled;
    cases.into_iter().map(spoil).collect()
}

/// Runs `work` while another thread repeats the step that `prepare` returns.
fn beside<Step: FnMut() -> Result<()>>(
    prepare: impl FnOnce() -> Result<Step> + Send,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (is_done, (ready, is_ready)) = (&AtomicBool::new(false), mpsc::channel());
    thread::scope(|scope| {
        let other = scope.spawn(move || {
            let mut step = prepare()?;
            ready.send(())?;
            while !is_done.load(Ordering::Relaxed) {
                step()?;
            }
            Ok(())
        });
        let result = is_ready.recv().map_or(Ok(()), |()| work());
        is_done.store(true, Ordering::Relaxed);
        result.and(other.join().expect("the thread does not panic"))
    })
}

fn kernels_and_calls() -> TraceBuilder {
    let functions = Functions::launches() | Functions::waits();
    Trace::builder().kinds([Kind::Kernel]).functions(functions)
}

/// Without the guard, CUPTI 12 deadlocks within a few dozen stops.
fn traces_stop_while_graphs_are_launched() -> Result<()> {
    Launcher::new()?.launch_one()?;
    let launch_graphs = || {
        let launcher = Launcher::new()?;
        let graph = capture(&launcher, Flags(0), || launcher.launch_one())?;
        Ok(move || {
            // The closure has to own the whole launcher, whose memory and module the graph uses.
            let launcher = &launcher;
            (0..20).try_for_each(|_| graph.launch())?;
            Ok(launcher.stream.synchronize()?)
        })
    };
    beside(launch_graphs, || {
        for _ in 0..60 {
            let trace = kernels_and_calls().start()?;
            thread::sleep(Duration::from_millis(5));
            trace.finish()?;
        }
        Ok(())
    })
}

fn kernels_and_copies() -> TraceBuilder {
    Trace::builder().kinds([Kind::Kernel, Kind::Memcpy, Kind::Memset])
}

/// Calls `trace_copies` 500 times while another thread copies, fills and launches. Each call traces
/// for the given time, and returns the sizes of the copies that it recorded. A test that calls this
/// function has to run alone, since CUPTI's crashes can stay hidden while other tests share the machine.
pub fn trace_repeatedly_during_copies(
    trace_copies: impl Fn(Duration) -> Result<Vec<u64>>,
) -> Result<()> {
    const BYTES: u64 = 512 << 10;
    let copy_and_launch = || {
        let launcher = Launcher::new()?;
        let source = launcher.stream.alloc_zeros::<u8>(BYTES as usize)?;
        let mut destination = source.clone();
        Ok(move || {
            for _ in 0..20 {
                launcher.stream.memcpy_dtod(&source, &mut destination)?;
                (0..3).try_for_each(|_| launcher.launch_one())?;
                launcher.stream.memset_zeros(&mut destination)?;
                launcher.launch_one()?;
            }
            Ok(launcher.stream.synchronize()?)
        })
    };
    beside(copy_and_launch, || {
        let mut seen = 0;
        for round in 0..500 {
            let sizes = trace_copies(Duration::from_micros(500))?;
            let are_right = sizes.iter().all(|&size| size == BYTES);
            ensure!(are_right, "round {round}: {sizes:?}");
            seen += sizes.len();
        }
        ensure!(seen > 0, "no copy was recorded");
        Ok(())
    })
}

/// Without the guard, CUPTI 13.0 crashes within about a hundred rounds.
fn traces_start_and_stop_during_copies() -> Result<()> {
    Launcher::new()?.launch_one()?;
    let _guards = TraceGuards::start(Functions::launches())?;
    trace_repeatedly_during_copies(|duration| {
        let trace = kernels_and_copies().start()?;
        thread::sleep(duration);
        let log = trace.finish()?;
        let copies = all!(Memcpy in log);
        Ok(copies.iter().map(|copy| copy.bytes()).collect())
    })
}

/// A copy to pageable memory returns only after the kernel before it.
fn a_stop_waits_for_a_copy_that_waits_for_the_gpu() -> Result<()> {
    let launcher = Launcher::new()?;
    let spin = launcher.spinner()?;
    let copy = || Ok(launcher.stream.clone_dtoh(&launcher.memory).map(drop)?);
    let trace = kernels_and_copies().start()?;
    spin(600_000)?;
    let interrupted = thread::scope(|scope| {
        let stopping = scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            trace.finish()
        });
        copy()?;
        anyhow::Ok(stopping.join().expect("the thread does not panic")?)
    })?;
    let next = launcher.trace_with(kernels_and_copies(), || spin(1).and_then(|()| copy()))?;
    for log in [interrupted, next] {
        let counts = (all!(Kernel in log).len(), all!(Memcpy in log).len());
        ensure!(counts == (1, 1), "{log:?}");
    }
    Ok(())
}

/// The other thread is nearly always in `cuStreamSynchronize`.
fn traces_that_stop_during_a_wait_leave_later_calls_their_ids() -> Result<()> {
    let launch_and_wait = || {
        let launcher = Launcher::new()?;
        Ok(move || {
            launcher.launch(Launcher::ONE_THREAD, 300_000)?;
            Ok(launcher.stream.synchronize()?)
        })
    };
    beside(launch_and_wait, || {
        let mut seen = 0;
        for round in 0..10 {
            let trace = kernels_and_calls().start()?;
            thread::sleep(Duration::from_millis(100));
            let log = trace.finish()?;
            let calls = all!(ApiCall in log);
            let ids: BTreeSet<_> = calls.iter().map(|call| call.correlation_id()).collect();
            ensure!(ids.len() == calls.len(), "round {round}: {calls:?}");
            seen += calls.len();
            // The guard ends as the wait returns, before the next trace starts.
            thread::sleep(Duration::from_millis(50));
        }
        ensure!(seen > 40, "only {seen} calls");
        Ok(())
    })
}

/// The traces then have no guard, since a guard needs callbacks.
fn ids_do_not_stick_while_another_tool_has_the_subscription() -> Result<()> {
    use cupti_safe::sys::{CUPTI_SUCCESS, CUpti_CallbackDomain, Cupti};
    use std::ffi::c_void;

    extern "C" fn ignore(_: *mut c_void, _: CUpti_CallbackDomain, _: u32, _: *const c_void) {}
    primary_context()?;
    let (mut handle, no_data) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: `handle` is a place for the answer, and the callback does nothing.
    let status = unsafe { Cupti::load()?.cuptiSubscribe(&mut handle, Some(ignore), no_data) }?;
    assert_eq!(status, CUPTI_SUCCESS);
    traces_that_stop_during_a_wait_leave_later_calls_their_ids()
}

fn a_replay_undoes_no_copy() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = RangeProfiler::builder(launcher.stream.context()).metrics(["memory", "compute"]);
    let write_and_read_back = || {
        let stream = primary_context()?.new_stream()?;
        let (mut memory, mut expected) = (stream.clone_htod(&[0u32])?, 0);
        Ok(move || {
            ensure!(
                stream.clone_dtoh(&memory)? == [expected],
                "a copy was undone"
            );
            expected += 1;
            stream.memcpy_htod(&[expected], &mut memory)?;
            stream.synchronize()?;
            thread::sleep(Duration::from_millis(2));
            Ok(())
        })
    };
    beside(write_and_read_back, || {
        let profiler = builder.start()?;
        ensure!(profiler.plan().pass_count() > 1);
        (0..10).try_for_each(|_| launcher.launch_one())?;
        ensure!(profiler.finish()?.ranges().len() == 10);
        Ok(())
    })
}

fn a_stop_loads_the_modules_that_a_launch_could_deadlock_on() -> Result<()> {
    // Libraries came with CUDA 12.
    require_cupti(Version::new(12, 0))?;
    let context = primary_context()?;
    let _guards = TraceGuards::for_early_stop();
    let trace = Trace::builder()
        .kinds([Kind::Kernel])
        .until_exit()
        .start()?;
    let capture = ModuleCapture::start()?;
    let ptx = c".version 7.0\n.target sm_70\n.address_size 64\n.entry nothing() { ret; }";
    let (mut library, mut kernel) = (null_mut(), null_mut());
    // SAFETY: each pointer is to a place for the answer, or to a string.
    unsafe {
        let code = ptx.as_ptr().cast();
        sys::cuLibraryLoadData(
            &mut library,
            code,
            null_mut(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            0,
        )
        .result()?;
        sys::cuLibraryGetKernel(&mut kernel, library, c"nothing".as_ptr()).result()?;
    }
    // The kernel is never launched, so only the trace's stop can have loaded its module.
    trace.finish()?;
    context.synchronize()?;
    let has_early_loads = Library::load()?.version().major() == 12;
    assert_eq!(
        capture.finish()?.iter().count(),
        usize::from(has_early_loads)
    );
    Ok(())
}

fn an_unload_during_a_launch_is_no_crash() -> Result<()> {
    let launcher = Launcher::new()?;
    let context = launcher.stream.context();
    let builder = RangeProfiler::builder(context).metrics(["flop_count_sp_fma"]);
    let load_launch_and_unload = || Ok(|| mixture(context, 1).map(drop));
    beside(load_launch_and_unload, || {
        for _ in 0..5 {
            let profiler = builder.clone().start()?;
            (0..5).try_for_each(|_| launcher.launch_one())?;
            match profiler.finish() {
                Ok(_) | Err(Error::ModuleUnloaded { .. }) => {}
                Err(other) => return Err(other.into()),
            }
        }
        Ok(())
    })
}

/// The handler launches after an unload, and the program itself launches nothing.
fn a_handlers_unload_or_launch_is_an_error() -> Result<()> {
    let context = primary_context()?;
    let builder = RangeProfiler::builder(&context).metrics(["flop_count_sp_fma"]);
    let (profiler, for_handler) = (builder.start()?, context.clone());
    let on_entry = move |_: &Call| (1..=10).for_each(|blocks| drop(mixture(&for_handler, blocks)));
    let callbacks = Callbacks::builder().on_call(Functions::waits(), on_entry, |_, ()| {});
    let callbacks = callbacks.start()?;
    context.synchronize()?;
    callbacks.finish()?;
    let result = profiler.finish();
    ensure!(
        matches!(result, Err(Error::ModuleUnloaded { .. })),
        "{result:?}"
    );
    Ok(())
}
