//! Starting and finishing, under load and at awkward moments.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{mem, thread};

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::callback::Callbacks;
use cupti_safe::sys::{CUcontext, Cupti};
use cupti_safe::{Functions, Library};
use fixtures::{Case, assert_contains};

use super::Launcher;
use crate::tolerance::CLOCK_TOLERANCE;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["sessions":
        #[shared] records_span_many_buffers,
        #[shared] each_trace_holds_only_its_own_records,
        #[shared] functions_one_by_one_need_no_kind,
        many_traces_with_idle_time_keep_their_clocks,
        #[shared, slow] an_unfinished_kernel_is_counted,
        #[shared, with_freed_buffers_unmapped] stopping_while_other_threads_launch,
        #[shared, slow, with_freed_buffers_unmapped] stopping_while_a_launch_is_blocked,
        #[shared] an_idle_programs_records_are_streamed,
        a_flush_hands_everything_over_and_tracing_goes_on,
        #[shared] a_full_collecting_trace_counts_the_rest,
        #[shared] a_starved_pool_counts_what_it_drops,
        #[shared] a_trace_that_is_taken_over_says_so,
        #[shared] names_outlive_even_cupti,
        #[shared] cuda_works_after_everything_is_dropped,
        #[shared] a_forgotten_streaming_trace_lets_the_process_exit,
    ]
}

fn records_span_many_buffers() -> Result<()> {
    let log = Launcher::new()?.trace_launches(50_000)?;
    let ids: std::collections::HashSet<_> = log
        .records()
        .map(|record| record.correlation_id())
        .collect();
    assert_eq!((log.len(), ids.len()), (50_000, 50_000));
    Ok(())
}

fn each_trace_holds_only_its_own_records() -> Result<()> {
    let launcher = Launcher::new()?;
    for count in 0..10 {
        let abandoned = Trace::builder().kinds([Kind::Kernel]).start()?;
        launcher.launch_one()?;
        drop(abandoned);
        launcher.launch_one()?;
        assert_eq!(launcher.trace_launches(count)?.len(), count);
    }
    Ok(())
}

fn functions_one_by_one_need_no_kind() -> Result<()> {
    // This has to come before CUDA is initialized, and so before we know of a GPU.
    let builder = Trace::builder().functions(Functions::launches());
    let trace = builder.one_by_one().start();
    let launcher = Launcher::new()?;
    (0..3).try_for_each(|_| launcher.launch_one())?;
    let log = trace?.finish()?;
    assert_eq!((all!(ApiCall in log).len(), log.len()), (3, 3));
    Ok(())
}

fn an_unfinished_kernel_is_counted() -> Result<()> {
    let launcher = Launcher::new()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    launcher.launch_one()?;
    launcher.stream.synchronize()?;
    launcher.launch(Launcher::ONE_THREAD, 1 << 30)?; // This kernel runs for seconds.
    let log = trace.finish()?;
    launcher.stream.synchronize()?;

    let durations: Vec<_> = log.records().map(|record| record.duration()).collect();
    match durations[..] {
        [Some(_), None] => assert_eq!(log.loss().to_string(), "untimed records: 1"),
        // CUPTI 12 waits for the kernel.
        [Some(_), Some(long)] if Library::load()?.version().major() == 12 => {
            assert!(long.as_millis() > 500 && log.loss().is_nothing());
        }
        _ => panic!("{durations:?}"),
    }
    assert_eq!(launcher.trace_launches(1)?.len(), 1);
    Ok(())
}

fn many_traces_with_idle_time_keep_their_clocks() -> Result<()> {
    let launcher = Launcher::new()?;
    for idle_ms in [0; 30].into_iter().chain([100; 10]).chain([3000]) {
        thread::sleep(Duration::from_millis(idle_ms));
        let builder = Trace::builder()
            .kinds([Kind::Kernel])
            .functions(Functions::launches());
        let log =
            launcher.trace_with(builder, || (0..10).try_for_each(|_| launcher.launch_one()))?;

        let calls = all!(ApiCall in log).into_iter();
        let called: HashMap<_, _> = calls
            .map(|call| (call.correlation_id(), call.start()))
            .collect();
        let kernels = all!(Kernel in log);
        assert_eq!((kernels.len(), called.len()), (10, 10));
        for kernel in kernels {
            let called = called[&kernel.correlation_id()].unwrap();
            let early_by = called.duration_since(kernel.start().unwrap());
            assert!(
                early_by <= Some(CLOCK_TOLERANCE),
                "{early_by:?} after {idle_ms} ms"
            );
        }
    }
    Ok(())
}

fn stopping_while_other_threads_launch() -> Result<()> {
    let (launcher, is_over) = (Launcher::new()?, AtomicBool::new(false));
    let others = [Launcher::new()?, Launcher::new()?, Launcher::new()?];
    let round = || {
        let callbacks =
            Callbacks::builder().on_call(Functions::launches(), |_| vec![0; 9], |_, _| {});
        let (callbacks, builder) = (
            callbacks.start()?,
            Trace::builder().kinds([Kind::Kernel, Kind::DriverApi]),
        );
        builder
            .clone()
            .stream(|batch| {
                batch
                    .records()
                    .for_each(|record| drop(format!("{record:?}")))
            })?
            .finish()?;

        let trace = builder.start()?;
        launcher.launch_one()?;
        let log = trace.finish()?;
        callbacks.finish()?;
        let ours = launcher.stream_id()?;
        assert_eq!(
            all!(Kernel in log)
                .iter()
                .filter(|kernel| kernel.stream_id() == ours)
                .count(),
            1,
            "{log:?}"
        );
        let unfinished = log.records().filter(|record| record.duration().is_none());
        assert_eq!(log.loss().untimed(), unfinished.count() as u64);
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        for other in &others {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    other.launch_one().unwrap();
                }
            });
        }
        let rounds = scope.spawn(|| (0..30).try_for_each(|_| round())).join();
        is_over.store(true, Ordering::Relaxed);
        rounds.expect("a round failed")
    })
}

/// A launch blocks while the GPU's queue is full. This launch returns after the trace's log is gone.
fn stopping_while_a_launch_is_blocked() -> Result<()> {
    let launcher = Launcher::new()?;
    let spin = launcher.spinner()?;
    let builder = Trace::builder().kinds([Kind::Kernel, Kind::DriverApi]);
    let trace = builder.start()?;
    spin(2_000_000)?;
    thread::scope(|scope| {
        let other = scope.spawn(|| (0..20_000).try_for_each(|_| launcher.launch_one()));
        thread::sleep(Duration::from_millis(500));
        assert!(!other.is_finished(), "the queue had room for every launch");
        drop(trace.finish()?);
        other.join().expect("the launching thread failed")
    })?;
    launcher.stream.synchronize()?;
    assert_eq!(launcher.trace_launches(1)?.len(), 1);
    Ok(())
}

fn an_idle_programs_records_are_streamed() -> Result<()> {
    let (launcher, (sender, counts)) = (Launcher::new()?, mpsc::channel());
    let builder = Trace::builder().kinds([Kind::Kernel]);
    let trace = builder.stream(move |batch| sender.send(batch.len()).unwrap())?;
    launcher.launch_one()?;
    assert_eq!(counts.recv_timeout(Duration::from_secs(30))?, 1);
    assert_eq!(trace.finish()?.record_count(), 1);
    Ok(())
}

fn a_flush_hands_everything_over_and_tracing_goes_on() -> Result<()> {
    let (launcher, (sender, counts)) = (Launcher::new()?, mpsc::channel());
    let builder = Trace::builder().kinds([Kind::Kernel]);
    let mut trace = builder.stream(move |batch| sender.send(batch.len()).unwrap())?;
    (0..5000).try_for_each(|_| launcher.launch_one())?;
    assert!(trace.flush()?.is_nothing());
    assert_eq!(counts.try_iter().sum::<usize>(), 5000);

    // This kernel runs for seconds. CUPTI 12 waits for it.
    launcher.launch(Launcher::ONE_THREAD, 1 << 30)?;
    let untimed = trace.flush()?.untimed();
    assert_eq!(counts.try_iter().sum::<usize>(), 1);
    assert!(untimed == 1 || Library::load()?.version().major() == 12);

    (0..5000).try_for_each(|_| launcher.launch_one())?;
    launcher.stream.synchronize()?;
    let summary = trace.finish()?;
    assert_eq!(summary.record_count(), 10_001);
    let loss = summary.loss();
    assert_eq!((loss.untimed(), loss.damaged_buffers()), (untimed, 0));
    Ok(())
}

fn a_full_collecting_trace_counts_the_rest() -> Result<()> {
    let launcher = Launcher::new()?;
    let trace = Trace::builder()
        .kinds([Kind::Kernel])
        .memory_limit(2 << 20)
        .start()?;
    (0..50_000).try_for_each(|_| launcher.launch_one())?;
    launcher.stream.synchronize()?;
    let log = trace.finish()?;
    // A kernel's record has 200 bytes in CUPTI 11.8, and more in later releases.
    assert!(log.len() <= (2 << 20) / 200, "{log:?}");
    assert_eq!(
        log.loss().dropped(),
        Some(50_000 - log.len() as u64),
        "{log:?}"
    );
    Ok(())
}

/// CUPTI holds every buffer, since none of their kernels has run yet.
fn a_starved_pool_counts_what_it_drops() -> Result<()> {
    let launcher = Launcher::new()?;
    let trace = Trace::builder()
        .kinds([Kind::Kernel])
        .memory_limit(64 << 10)
        .start()?;
    launcher.launch(Launcher::ONE_THREAD, 1 << 26)?;
    (1..900).try_for_each(|_| launcher.launch_one())?;
    launcher.stream.synchronize()?;
    let log = trace.finish()?;
    assert_eq!(
        log.loss().dropped(),
        Some(900 - log.len() as u64),
        "{log:?}"
    );
    Ok(())
}

fn a_trace_that_is_taken_over_says_so() -> Result<()> {
    unsafe extern "C" fn give(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
        let words = vec![0_u64; 1 << 13].leak();
        // SAFETY: CUPTI passes three places for the answer.
        unsafe {
            (*size, *buffer, *max_records) = (size_of_val(words), words.as_mut_ptr().cast(), 0)
        };
    }
    extern "C" fn ignore(_: CUcontext, _: u32, _: *mut u8, _: usize, _: usize) {}

    let launcher = Launcher::new()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    // SAFETY: both callbacks can run on any thread at any time.
    unsafe { Cupti::load()?.cuptiActivityRegisterCallbacks(Some(give), Some(ignore)) }?;
    launcher.launch_one()?;
    launcher.stream.synchronize()?;
    let taken = trace.finish()?;
    assert_eq!((taken.len(), taken.loss().dropped()), (0, None));

    assert!(launcher.trace_launches(0)?.loss().is_nothing());
    assert_eq!(launcher.trace_launches(1)?.len(), 1);
    Ok(())
}

fn names_outlive_even_cupti() -> Result<()> {
    let log = Launcher::new()?.trace_launches(1)?;
    // SAFETY: no CUDA work is left, and no other thread uses CUDA.
    unsafe { cupti_safe::sys::Cupti::load()?.cuptiFinalize() }?;
    // These allocations would take the place of the name if it had been freed.
    let _litter: Vec<_> = (0..100_000).map(|size| vec![b'x'; size % 100]).collect();
    assert_contains(
        &format!("{:?}", log.records().next()),
        "name: \"accumulate(float const*",
    );
    Ok(())
}

fn cuda_works_after_everything_is_dropped() -> Result<()> {
    let launcher = Launcher::new()?;
    let callbacks = Callbacks::builder().on_call(Functions::all(), |_| (), |_, ()| {});
    let callbacks = callbacks.on_resource(|_| {}).start()?;
    let trace = Trace::builder()
        .kinds([Kind::Kernel, Kind::DriverApi])
        .stream(|_| {})?;
    launcher.launch_one()?;
    drop((trace, callbacks, launcher));

    let launcher = Launcher::new()?;
    launcher.launch_one()?;
    assert_eq!(launcher.stream.clone_dtoh(&launcher.memory)?, [0.0; 1000]);
    Ok(())
}

/// The test is that the process then ends with success.
fn a_forgotten_streaming_trace_lets_the_process_exit() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = Trace::builder()
        .kinds([Kind::Kernel])
        .flush_period(Duration::ZERO);
    mem::forget(builder.stream(|_| {})?);
    mem::forget(
        Callbacks::builder()
            .on_call(Functions::all(), |_| (), |_, ()| {})
            .start()?,
    );
    (0..10_000).try_for_each(|_| launcher.launch_one())?;
    mem::forget(launcher);
    Ok(())
}
