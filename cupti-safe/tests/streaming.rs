//! Streaming and the memory limit, against the fake CUPTI.

use std::collections::BTreeSet;
use std::ffi::c_char;
use std::process::ExitCode;
use std::sync::{Arc, Barrier, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::{Kind, OwnedRecord, Record, StreamingTrace, Trace, TraceBuilder};
use cupti_safe::sys::{
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_DRIVER, CUcontext,
    CUpti_ActivityAPI, CUpti_ActivityKernel10, Cupti,
};
use cupti_safe::{Error, Functions};
use fixtures::{Fake, Release, cases};

const LIMIT: usize = 64 << 10;
/// How many of our records fit in one of the four buffers of that limit.
const PER_BUFFER: u32 = (16 << 10) / 40;
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let current = Fake::cases(Release::DEFAULT, || {
        cases!["13.0":
            many_threads_deliver_each_record_once,
            a_stalled_handler_stays_under_the_limit,
            a_starved_pool_declines,
            a_declined_buffer_with_no_count_is_unknown_loss,
            a_collecting_trace_keeps_the_first_records,
            records_arrive_while_the_program_is_idle,
            a_backlog_does_not_put_off_the_flush,
            a_pool_that_runs_low_is_flushed_early,
            a_trace_that_is_never_finished_stops_flushing_at_exit,
            winding_down_waits_for_the_buffers_that_were_out,
            functions_that_are_on_one_by_one_leave_their_api_off,
            finishing_finds_a_takeover_that_left_no_buffer,
            finishing_while_exiting_takes_the_callbacks_back_first,
            a_panic_is_reported_by_finish,
            dropping_delivers_and_then_drops_the_handler,
            too_small_a_limit_is_refused,
            a_peek_shows_unfinished_work_and_hands_the_rest_over_once,
            the_books_listing_finds_the_oldest_unfinished_kernel,
        ]
    });
    let old = Fake::cases(
        Release::new(12, 6),
        || cases!["12.6": a_stalled_handler_stays_under_the_limit, a_starved_pool_never_declines],
    );
    fixtures::run_cases(current.into_iter().chain(old).collect())
}

fn builder() -> TraceBuilder {
    Trace::builder().kinds([Kind::DriverApi])
}

fn emit(fake: &Fake, ids: impl IntoIterator<Item = u32>) {
    for id in ids {
        fake.emit(&CUpti_ActivityAPI {
            kind: CUPTI_ACTIVITY_KIND_DRIVER,
            start: 1,
            end: 2,
            correlationId: id,
            ..Default::default()
        });
    }
}

/// Has each thread emit `each` records. All live at once, so each holds a buffer.
fn emit_from_threads(fake: &Fake, threads: u32, each: u32) {
    let barrier = &Barrier::new(threads as usize);
    thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                emit(fake, thread * each..(thread + 1) * each);
                barrier.wait();
            });
        }
    });
}

fn many_threads_deliver_each_record_once() -> Result<()> {
    let (fake, (sender, ids)) = (Fake::controls()?, mpsc::channel());
    let trace = builder().memory_limit(8 << 20).stream(move |batch| {
        let ids = batch.records().filter_map(|record| record.correlation_id());
        sender
            .send(ids.map(|id| id.get()).collect::<Vec<_>>())
            .unwrap();
    })?;
    emit_from_threads(&fake, 100, 500);
    let summary = trace.finish()?;

    assert_eq!(
        (summary.record_count(), summary.loss().is_nothing()),
        (50_000, true)
    );
    assert!(
        ids.iter()
            .flatten()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .eq(0..50_000)
    );
    Ok(())
}

fn winding_down_waits_for_the_buffers_that_were_out() -> Result<()> {
    let (fake, mut trace) = (
        Fake::controls()?,
        builder().memory_limit(LIMIT).stream(|_| {})?,
    );
    fake.hold_buffers(true);
    emit(&fake, 0..3);
    assert!(!trace.wind_down()?);
    assert!(fake.enabled_kinds().is_empty());
    assert!(!trace.wind_down()?);

    // The buffer comes back full, and is requested again. CUPTI always has a buffer, but none from
    // before the end.
    for _ in 0..20 {
        emit(&fake, 0..PER_BUFFER);
        thread::sleep(Duration::from_millis(1));
    }
    assert!(trace.wind_down()?);

    fake.hold_buffers(false);
    let summary = trace.finish()?;
    let dropped = summary.loss().dropped().unwrap();
    assert_eq!(
        summary.record_count() + dropped,
        u64::from(3 + 20 * PER_BUFFER)
    );
    Ok(())
}

fn functions_that_are_on_one_by_one_leave_their_api_off() -> Result<()> {
    let fake = Fake::controls()?;
    let functions = Functions::named(["cuLaunchKernel"]);
    let trace = Trace::builder().functions(functions).one_by_one();
    let trace = trace.stream(|_| {})?;
    assert!(fake.enabled_kinds().is_empty());
    assert_eq!(fake.functions_enabled_alone(), 1);
    emit(&fake, 0..3);
    assert_eq!(trace.finish()?.record_count(), 3);
    assert_eq!(fake.functions_enabled_alone(), 0);
    Ok(())
}

/// The handler is stalled by a lock that the emitting thread holds throughout.
fn a_stalled_handler_stays_under_the_limit() -> Result<()> {
    let (fake, seen) = (Fake::controls()?, Arc::new(Mutex::new(0)));
    let shared = seen.clone();
    let builder = builder().memory_limit(LIMIT);
    let trace = builder.stream(move |batch| *shared.lock().unwrap() += batch.len() as u64)?;

    let held = seen.lock().unwrap();
    emit(&fake, 0..20_000);
    drop(held);
    let summary = trace.finish()?;

    assert_eq!(summary.peak_bytes(), LIMIT);
    assert_eq!(summary.record_count(), *seen.lock().unwrap());
    assert!(summary.record_count() <= 4 * u64::from(PER_BUFFER));
    assert_eq!(
        summary.loss().dropped(),
        Some(20_000 - summary.record_count())
    );
    Ok(())
}

fn a_starved_pool_declines() -> Result<()> {
    let (fake, trace) = (Fake::controls()?, builder().memory_limit(LIMIT).start()?);
    emit_from_threads(&fake, 10, 3);
    let log = trace.finish()?;
    assert_eq!((log.len(), log.loss().dropped()), (4 * 3, Some(6 * 3)));
    Ok(())
}

fn a_declined_buffer_with_no_count_is_unknown_loss() -> Result<()> {
    let (fake, trace) = (Fake::controls()?, builder().memory_limit(LIMIT).start()?);
    emit_from_threads(&fake, 5, 1);
    fake.drop_records(usize::MAX); // The count wraps from 1 to 0.
    assert_eq!(trace.finish()?.loss().dropped(), None);
    Ok(())
}

/// This fake aborts if it is refused a buffer.
fn a_starved_pool_never_declines() -> Result<()> {
    let (fake, trace) = (Fake::controls()?, builder().memory_limit(LIMIT).start()?);
    emit_from_threads(&fake, 10, 3);
    let log = trace.finish()?;
    assert_eq!((log.len(), log.loss().is_nothing()), (30, true));
    Ok(())
}

fn a_collecting_trace_keeps_the_first_records() -> Result<()> {
    let (fake, trace) = (Fake::controls()?, builder().memory_limit(LIMIT).start()?);
    emit(&fake, 0..10 * PER_BUFFER);
    let log = trace.finish()?;
    let ids = log.records().filter_map(|record| record.correlation_id());
    // The last buffer was CUPTI's when the trace ended, so it is kept too.
    let kept = (0..3 * PER_BUFFER).chain(9 * PER_BUFFER..10 * PER_BUFFER);
    assert!(ids.map(|id| id.get()).eq(kept));
    assert_eq!(log.loss().dropped(), Some(6 * u64::from(PER_BUFFER)));
    Ok(())
}

fn records_arrive_while_the_program_is_idle() -> Result<()> {
    let (fake, (sender, counts)) = (Fake::controls()?, mpsc::channel());
    let builder = builder().flush_period(Duration::from_millis(10));
    let trace = builder.stream(move |batch| sender.send(batch.len()).unwrap())?;
    for _ in 0..3 {
        emit(&fake, [7]);
        assert_eq!(counts.recv_timeout(RECEIVE_TIMEOUT)?, 1);
    }
    assert_eq!(trace.finish()?.record_count(), 3);
    Ok(())
}

fn a_backlog_does_not_put_off_the_flush() -> Result<()> {
    const QUIET: u32 = u32::MAX;
    let (fake, (sender, arrived)) = (Fake::controls()?, mpsc::channel());
    let feeder = Fake::controls()?;
    let builder = builder().memory_limit(1 << 20);
    let trace = builder
        .flush_period(Duration::from_millis(100))
        .stream(move |batch| {
            let mut ids = batch.records().filter_map(|record| record.correlation_id());
            if ids.any(|id| id.get() == QUIET) {
                sender.send(()).unwrap();
            }
            // The handler makes work for itself, so that its queue is never empty.
            if batch.len() == PER_BUFFER as usize {
                emit(&feeder, 0..PER_BUFFER);
            }
        })?;
    emit(&fake, (0..3 * PER_BUFFER).chain([QUIET]));
    arrived.recv_timeout(RECEIVE_TIMEOUT)?;
    trace.finish()?;
    Ok(())
}

fn a_pool_that_runs_low_is_flushed_early() -> Result<()> {
    let (fake, (sender, counts)) = (Fake::controls()?, mpsc::channel());
    let builder = builder().memory_limit(LIMIT).flush_period(Duration::MAX);
    let _trace = builder.stream(move |batch| _ = sender.send(batch.len()))?;
    emit_from_threads(&fake, 4, 1);
    assert_eq!(counts.recv_timeout(RECEIVE_TIMEOUT)?, 1);
    Ok(())
}

/// The fake aborts if it is flushed while `exit` destroys it.
fn a_trace_that_is_never_finished_stops_flushing_at_exit() -> Result<()> {
    static RUNNING: OnceLock<StreamingTrace> = OnceLock::new();
    let trace = builder().flush_period(Duration::ZERO).stream(|_| {})?;
    RUNNING.set(trace).unwrap();
    Ok(())
}

fn finishing_finds_a_takeover_that_left_no_buffer() -> Result<()> {
    let (fake, mut trace) = (Fake::controls()?, builder().stream(|_| {})?);
    fake.call("fakeTakeOver");
    emit(&fake, 0..3);
    // The other profiler gets its buffer back here.
    trace.flush()?;
    let taken = trace.finish()?;
    assert_eq!(
        (taken.was_taken_over(), taken.loss().dropped()),
        (true, None)
    );

    let idle = builder().stream(|_| {})?.finish()?;
    assert_eq!(
        (idle.was_taken_over(), idle.loss().is_nothing()),
        (false, true)
    );
    Ok(())
}

fn finishing_while_exiting_takes_the_callbacks_back_first() -> Result<()> {
    unsafe extern "C" fn requested(buffer: *mut *mut u8, size: *mut usize, _: *mut usize) {
        static mut WORDS: [u64; 64] = [0; 64];
        // SAFETY: CUPTI passes places for the answer, and asks for only one buffer.
        unsafe { (*buffer, *size) = ((&raw mut WORDS).cast(), size_of::<[u64; 64]>()) };
    }
    extern "C" fn completed(_: CUcontext, _: u32, _: *mut u8, _: usize, _: usize) {
        panic!("the other profiler was called");
    }

    let fake = Fake::controls()?;
    let trace = builder().flush_period(Duration::MAX).stream(|_| {})?;
    emit(&fake, 0..3);
    // SAFETY: both callbacks can run on any thread.
    unsafe { Cupti::load()?.cuptiActivityRegisterCallbacks(Some(requested), Some(completed)) }?;
    // A new thread's records go to a buffer of the other profiler's.
    emit_from_threads(&fake, 1, 5);
    let summary = trace.finish_while_exiting()?;
    assert_eq!(
        (summary.was_taken_over(), summary.loss().dropped()),
        (true, None)
    );
    assert_eq!(summary.record_count(), 3);
    Ok(())
}

fn a_panic_is_reported_by_finish() -> Result<()> {
    let (fake, (sender, calls)) = (Fake::controls()?, mpsc::channel());
    let trace = builder().memory_limit(LIMIT).stream(move |batch| {
        sender.send(()).unwrap();
        panic!("at {}", batch.len().min(1));
    })?;
    emit(&fake, 0..5 * PER_BUFFER);
    let error = trace.finish().unwrap_err();
    assert!(matches!(&error, Error::HandlerPanicked { message, .. } if message == "at 1"));
    assert_eq!(calls.iter().count(), 1);
    builder().start()?.finish()?;
    Ok(())
}

fn dropping_delivers_and_then_drops_the_handler() -> Result<()> {
    let (fake, (sender, counts)) = (Fake::controls()?, mpsc::channel());
    let builder = builder().flush_period(Duration::MAX);
    let trace = builder.stream(move |batch| sender.send(batch.len()).unwrap())?;
    emit(&fake, 0..5);
    drop(trace);
    assert_eq!(counts.try_recv(), Ok(5));
    assert_eq!(counts.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    Ok(())
}

fn too_small_a_limit_is_refused() -> Result<()> {
    let error = builder().memory_limit(LIMIT - 1).start().unwrap_err();
    assert_eq!(
        error.to_string(),
        "a memory limit of 65535 bytes is too small\n  Allow at least 65536."
    );
    Ok(())
}

/// CUPTI sets the top bit of a record's kind until the work has finished.
fn unfinished_kernel(id: u32, name: *const c_char) -> CUpti_ActivityKernel10 {
    let mut kernel = CUpti_ActivityKernel10 {
        kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        correlationId: id,
        name,
        ..Default::default()
    };
    kernel.kind.0 |= 1 << 31;
    kernel
}

fn a_peek_shows_unfinished_work_and_hands_the_rest_over_once() -> Result<()> {
    let (fake, (sender, ids)) = (Fake::controls()?, mpsc::channel());
    let mut trace = builder().stream(move |batch| {
        let ids = batch.records().filter_map(|record| record.correlation_id());
        ids.for_each(|id| sender.send(id.get()).unwrap());
    })?;
    assert_eq!(trace.longest_held(), None);
    fake.hold_buffers(true);
    emit(&fake, 0..3);
    // The second name points to no memory, as in a record that CUPTI is still writing.
    for name in [c"stuck".as_ptr(), std::ptr::without_provenance(8)] {
        fake.emit(&unfinished_kernel(0, name));
    }
    let mut peek = || {
        let mut names = Vec::new();
        let is_whole = trace.peek(|record| match record {
            Record::Kernel(kernel) => names.push(kernel.name().to_string()),
            other => panic!("{other:?}"),
        })?;
        assert_eq!(names, ["stuck", ""]);
        anyhow::Ok((is_whole, ids.try_iter().collect::<Vec<_>>()))
    };
    assert_eq!(peek()?, (true, vec![0, 1, 2]));
    emit(&fake, [3]);
    assert_eq!(peek()?, (true, vec![3]));
    fake.emit(&[0x7fu32; 10]);
    assert_eq!(peek()?, (false, vec![]));
    assert!(trace.longest_held().is_some());
    Ok(())
}

// ANCHOR: stuck
/// Returns the oldest unfinished work, if CUPTI has held a buffer for longer than `timeout`.
fn oldest_unfinished(trace: &mut StreamingTrace, timeout: Duration) -> Result<Option<OwnedRecord>> {
    let mut unfinished = Vec::new();
    if trace.longest_held() > Some(timeout) {
        trace.peek(|record| unfinished.push(OwnedRecord::from(record)))?;
    }
    let launch_order = |owned: &OwnedRecord| owned.record().correlation_id();
    Ok(unfinished.into_iter().min_by_key(launch_order))
}
// ANCHOR_END: stuck

fn the_books_listing_finds_the_oldest_unfinished_kernel() -> Result<()> {
    let (fake, mut trace) = (Fake::controls()?, builder().stream(|_| ())?);
    fake.hold_buffers(true);
    for (id, name) in [(8, c"queued"), (7, c"stuck")] {
        fake.emit(&unfinished_kernel(id, name.as_ptr()));
    }
    assert!(oldest_unfinished(&mut trace, Duration::MAX)?.is_none());
    let oldest = oldest_unfinished(&mut trace, Duration::ZERO)?.unwrap();
    let Record::Kernel(kernel) = oldest.record() else {
        panic!("{oldest:?}");
    };
    assert_eq!(kernel.name().to_string(), "stuck");
    Ok(())
}
