//! A trace's life, and its faults, against the fake CUPTI.

use std::process::ExitCode;
use std::sync::{Barrier, OnceLock, mpsc};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::sys::*;
use cupti_safe::{Error, Functions, Timestamp, nvtx};
use fixtures::{Case, Fake, Libcuda, Release, assert_contains, cases};

fn main() -> ExitCode {
    let mut all = Fake::cases(Release::DEFAULT, || {
        cases![
            only_one_trace_runs_at_a_time,
            a_failed_start_undoes_itself,
            a_failed_finish_still_stops_everything,
            loss_is_counted_and_unknown_is_not_zero,
            a_damaged_buffer_keeps_its_first_records,
            an_unknown_kind_is_kept,
            a_foreign_buffer_is_left_alone,
            another_profiler_may_take_and_free_our_buffers,
            a_takeover_shows_even_if_no_buffer_of_ours_was_out,
            a_late_buffer_gives_only_the_new_traces_records,
            a_write_to_a_forced_buffer_changes_no_log,
            a_write_to_a_forced_buffer_changes_no_later_record,
            a_write_to_a_forced_buffer_reaches_no_freed_memory,
            every_threads_forced_buffer_is_kept,
            what_cupti_allocates_for_records_is_freed,
            strings_are_copied_as_their_buffer_returns,
            a_buffer_returns_while_a_library_is_being_loaded,
            only_the_chosen_functions_are_left_on,
            a_forgotten_trace_stays_sound,
            what_this_release_lacks_fails_alone,
        ]
    });
    for release in Release::all().filter(|release| *release < Release::new(13, 2)) {
        all.push(Case::new("without_a_driver", without_a_driver).under(release));
    }
    for release in Release::all() {
        let case = Case::new("without_a_gpu", without_a_gpu).under(release);
        all.push(case.prepare(move |command| {
            release.select(command)?;
            Libcuda::WithoutGpu.select(command)
        }));
    }
    fixtures::run_cases(all)
}

fn start() -> cupti_safe::Result<Trace> {
    Trace::builder().kinds([Kind::Kernel, Kind::Memcpy]).start()
}

fn call(start: u64, end: u64) -> CUpti_ActivityAPI {
    CUpti_ActivityAPI {
        kind: CUPTI_ACTIVITY_KIND_DRIVER,
        start,
        end,
        ..Default::default()
    }
}

fn traced(work: impl FnOnce()) -> Result<TraceLog> {
    let trace = start()?;
    work();
    Ok(trace.finish()?)
}

fn only_one_trace_runs_at_a_time() -> Result<()> {
    let (fake, first) = (Fake::controls()?, start()?);
    assert!(matches!(start(), Err(Error::TraceRunning)));
    assert!(matches!(
        Trace::builder().start(),
        Err(Error::NothingToObserve)
    ));
    let kinds = [
        CUPTI_ACTIVITY_KIND_MEMCPY.0,
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0,
    ];
    assert_eq!(fake.enabled_kinds(), kinds);

    fake.emit(&call(1, 2));
    drop(first);
    assert_eq!(fake.enabled_kinds(), [0; 0]);
    assert_eq!(start()?.finish()?.len(), 0);
    Ok(())
}

fn a_failed_start_undoes_itself() -> Result<()> {
    let fake = Fake::controls()?;
    fake.fail(c"cuptiActivityEnable", CUPTI_ERROR_OUT_OF_MEMORY.0, 1);
    let error = start().unwrap_err().to_string();
    assert_contains(&error, "cuptiActivityEnable failed with error 8");
    assert_contains(&error, "\n  CUPTI needs some");
    assert_eq!(fake.enabled_kinds(), [0; 0]);
    start()?.finish()?;
    Ok(())
}

fn a_failed_finish_still_stops_everything() -> Result<()> {
    let (fake, trace) = (Fake::controls()?, start()?);
    fake.fail(c"cuptiActivityFlushAll", CUPTI_ERROR_UNKNOWN.0, 0);
    assert!(matches!(trace.finish(), Err(Error::Cupti(error)) if error.code() == 999));
    assert_eq!(fake.enabled_kinds(), [0; 0]);
    start()?.finish()?;
    Ok(())
}

fn loss_is_counted_and_unknown_is_not_zero() -> Result<()> {
    let fake = Fake::controls()?;
    fake.drop_records(100); // Before the trace, so not its loss.
    let log = traced(|| {
        fake.drop_records(3);
        for (start, end) in [(1, 2), (1, 0), (0, 0), (2, 1)] {
            fake.emit(&call(start, end));
        }
    })?;
    assert_eq!(log.len(), 4);
    assert_eq!(
        log.loss().to_string(),
        "dropped records: 3, untimed records: 3"
    );

    let loss = traced(|| fake.fail(c"cuptiActivityGetNumDroppedRecords", 999, 0))?.loss();
    assert_eq!((loss.dropped(), loss.is_nothing()), (None, false));
    assert_eq!(loss.to_string(), "dropped records: unknown");
    Ok(())
}

fn a_damaged_buffer_keeps_its_first_records() -> Result<()> {
    let fake = Fake::controls()?;
    for before in [1, 2, 5] {
        let log = traced(|| {
            (0..before).for_each(|_| fake.emit(&call(1, 2)));
            fake.emit(&CUpti_ActivityAPI::default());
            fake.emit(&call(3, 4));
        })?;
        assert_eq!(
            (log.len(), &*log.loss().to_string()),
            (before, "damaged buffers: 1")
        );
    }
    Ok(())
}

fn an_unknown_kind_is_kept() -> Result<()> {
    let fake = Fake::controls()?;
    let log = traced(|| {
        fake.emit(&[200u64, 7]);
        fake.emit(&call(1, 2));
    })?;
    let [Record::Unknown(unknown), Record::ApiCall(_)] = log.records().collect::<Vec<_>>()[..]
    else {
        panic!("{log:?}");
    };
    assert_eq!((unknown.raw_kind(), unknown.bytes().len()), (200, 16));
    assert!(log.loss().is_nothing());
    Ok(())
}

fn a_foreign_buffer_is_left_alone() -> Result<()> {
    let fake = Fake::controls()?;
    assert_eq!(traced(|| fake.call("fakeReturnForeignBuffer"))?.len(), 0);
    Ok(())
}

fn another_profiler_may_take_and_free_our_buffers() -> Result<()> {
    let fake = Fake::controls()?;
    // Later rounds get the addresses that the other profiler freed.
    for _ in 0..5 {
        let log = traced(|| {
            fake.emit(&call(1, 2));
            fake.call("fakeTakeOver");
        })?;
        assert_eq!(
            (log.len(), &*log.loss().to_string()),
            (0, "dropped records: unknown, unreturned buffers: 1")
        );
        assert_eq!(traced(|| fake.emit(&call(1, 2)))?.len(), 1);
    }
    Ok(())
}

fn a_takeover_shows_even_if_no_buffer_of_ours_was_out() -> Result<()> {
    let fake = Fake::controls()?;
    let taken = traced(|| {
        fake.call("fakeTakeOver");
        fake.emit(&call(1, 2));
    })?;
    assert_eq!((taken.len(), taken.loss().dropped()), (0, None));

    let idle = traced(|| {})?;
    assert_eq!((idle.len(), idle.loss().is_nothing()), (0, true));
    Ok(())
}

fn a_late_buffer_gives_only_the_new_traces_records() -> Result<()> {
    let fake = Fake::controls()?;
    fake.hold_buffers(true);
    let first = traced(|| fake.emit(&call(10, 11)))?;
    assert_eq!((first.len(), first.loss().unreturned_buffers()), (0, 1));

    // CUPTI goes on writing to the buffer that it kept.
    fake.emit(&call(20, 21));
    fake.emit(&call(0, 0));
    fake.set_clock(30);
    let second = traced(|| {
        fake.emit(&call(40, 41));
        fake.emit(&call(25, 42)); // It began earlier, as an allocation's life may.
        fake.hold_buffers(false);
    })?;
    let starts = second.records().filter_map(|record| record.start());
    assert_eq!(
        starts.map(Timestamp::as_nanos).collect::<Vec<_>>(),
        [40, 25]
    );
    assert!(second.loss().is_nothing());
    Ok(())
}

fn a_write_to_a_forced_buffer_changes_no_log() -> Result<()> {
    let fake = Fake::controls()?;
    let log = traced(|| {
        fake.emit(&call(1, 3));
        fake.emit(&call(4, 0));
    })?;
    fake.call("fakeWriteToForcedBuffers");
    let durations: Vec<_> = log.records().map(|record| record.duration()).collect();
    assert_eq!(durations, [Some(Duration::from_nanos(2)), None]);
    Ok(())
}

/// A streaming trace gives CUPTI its buffers again once they have been read.
fn a_write_to_a_forced_buffer_changes_no_later_record() -> Result<()> {
    let (fake, (sender, durations)) = (Fake::controls()?, mpsc::channel());
    let builder = Trace::builder().kinds([Kind::Kernel]);
    let mut trace = builder.flush_period(Duration::MAX).stream(move |batch| {
        for record in batch.records() {
            sender.send(record.duration()).unwrap();
        }
    })?;
    fake.emit(&call(1, 0));
    trace.flush()?;
    fake.emit(&call(2, 5));
    fake.call("fakeWriteToForcedBuffers");
    assert_eq!(trace.finish()?.loss().to_string(), "untimed records: 1");
    let durations: Vec<_> = durations.iter().collect();
    assert_eq!(durations, [None, Some(Duration::from_nanos(3))]);
    Ok(())
}

/// Valgrind sees a write after the free, whether or not that write would crash.
fn a_write_to_a_forced_buffer_reaches_no_freed_memory() -> Result<()> {
    let fake = Fake::controls()?;
    assert_eq!(traced(|| fake.emit(&call(1, 0)))?.len(), 1);
    fake.call("fakeWriteToForcedBuffers");

    // A buffer that CUPTI returns between two traces is not read, and must be kept all the same.
    fake.emit(&call(2, 0));
    assert_eq!(traced(|| {})?.len(), 0);
    fake.call("fakeWriteToForcedBuffers");
    Ok(())
}

/// These buffers take more than the 16 MiB that are kept from one forced flush to the next.
fn every_threads_forced_buffer_is_kept() -> Result<()> {
    const THREADS: usize = 80;
    let (fake, all_have_written) = (Fake::controls()?, Barrier::new(THREADS));
    let log = traced(|| {
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    fake.emit(&call(1, 0));
                    all_have_written.wait();
                });
            }
        })
    })?;
    fake.call("fakeWriteToForcedBuffers");
    assert_eq!(log.loss().untimed(), THREADS as u64);
    Ok(())
}

/// Only valgrind sees a leak here, or a read after the free.
fn what_cupti_allocates_for_records_is_freed() -> Result<()> {
    let fake = Fake::controls()?;
    let emit = || {
        // SAFETY: the argument is a C string.
        let allocate = || unsafe { libc::strdup(c"H100".as_ptr()) };
        let (name, kind) = (allocate(), CUPTI_ACTIVITY_KIND_DEVICE);
        fake.emit(&CUpti_ActivityDevice5 {
            kind,
            name,
            ..Default::default()
        });
        fake.emit(&CUpti_ActivityOverhead3 {
            kind: CUPTI_ACTIVITY_KIND_OVERHEAD,
            overheadData: allocate().cast(),
            ..Default::default()
        });
    };
    let log = traced(emit)?;
    let owned: Vec<_> = log.records().map(OwnedRecord::from).collect();
    drop(log);
    assert_contains(&format!("{owned:?}"), "name: \"H100\"");

    let _dropped_unread = start()?;
    emit();
    Ok(())
}

fn strings_are_copied_as_their_buffer_returns() -> Result<()> {
    let fake = Fake::controls()?;
    let mut name = *b"first\0";
    let log = traced(|| {
        fake.emit(&CUpti_ActivityKernel10 {
            kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            name: name.as_ptr().cast(),
            ..Default::default()
        });
        // These records fill that buffer. Then the name is spoilt, as by `cuptiFinalize`.
        (0..10_000).for_each(|_| fake.emit(&call(1, 2)));
        name.copy_from_slice(b"freed\0");
    })?;
    assert_contains(&format!("{:?}", log.records().next()), "name: \"first\"");
    Ok(())
}

/// The loader holds its lock while a constructor runs, and that may be waiting for CUPTI's.
fn a_buffer_returns_while_a_library_is_being_loaded() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [library, loading] = ["slow.so", "loading"].map(|name| scratch.path().join(name));
    let source = "#include <fcntl.h>
        #include <stdlib.h>
        #include <unistd.h>
        __attribute__((constructor)) void waitUntilTheFileIsGone() {
            creat(LOADING, 0600);
            for (int tries = 3000; !access(LOADING, F_OK); usleep(10'000)) if (!tries--) abort();
        }";
    fixtures::compile_library(source, &[format!("-DLOADING={loading:?}")], &library)?;
    // This trace has no buffer, and looks up the functions that `finish` itself calls.
    start()?.finish()?;

    let trace = start()?;
    Fake::controls()?.emit(&call(1, 2));
    // SAFETY: the library's constructor only waits.
    let loader = thread::spawn(|| unsafe { libloading::Library::new(library) });
    while !loading.exists() && !loader.is_finished() {
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(trace.finish()?.len(), 1);
    fs::remove_file(loading)?;
    loader.join().unwrap()?;
    Ok(())
}

fn only_the_chosen_functions_are_left_on() -> Result<()> {
    let fake = Fake::controls()?;
    let ids = [
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
        CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2,
    ];
    let are_traced = || ids.map(|id| fake.traces_driver_function(id.0));
    let builder = Trace::builder().functions(Functions::named(["cuMemFree"]));

    let trace = builder.clone().start()?;
    assert_eq!(are_traced(), [false, true]);
    assert_eq!(fake.enabled_kinds(), [CUPTI_ACTIVITY_KIND_DRIVER.0]);
    trace.finish()?;
    assert_eq!(are_traced(), [false, false]);

    let _trace = builder.kinds([Kind::DriverApi]).start()?;
    assert_eq!(are_traced(), [true, true]);
    Ok(())
}

fn a_forgotten_trace_stays_sound() -> Result<()> {
    let fake = Fake::controls()?;
    // The trace is leaked, but where valgrind can still reach it.
    static FORGOTTEN: OnceLock<Trace> = OnceLock::new();
    FORGOTTEN.set(start()?).unwrap();
    (0..30_000).for_each(|_| fake.emit(&call(1, 2)));
    assert!(matches!(start(), Err(Error::TraceRunning)));
    Ok(())
}

fn what_this_release_lacks_fails_alone() -> Result<()> {
    let error = ExternalScope::enter(ExternalSlot::CUSTOM_2, 1)
        .unwrap_err()
        .to_string();
    assert_contains(
        &error,
        "libcupti.so (version 13.0) has no function cuptiActivityPush",
    );

    let error = Trace::builder()
        .kinds([Kind::Kernel, Kind::HostFunction])
        .start()
        .unwrap_err();
    assert_contains(
        &error.to_string(),
        "Kind::HostFunction needs CUPTI 13.1, and \"/",
    );
    assert_contains(&error.to_string(), "libcupti.so\" is 13.0");
    start()?.finish()?;
    Ok(())
}

fn without_a_gpu() -> Result<()> {
    let error = start().unwrap_err().to_string();
    assert_contains(&error, "`nvidia-smi` shows a GPU");
    assert_contains(&error, "CUDA_VISIBLE_DEVICES");
    Ok(())
}

fn without_a_driver() -> Result<()> {
    let error = start().unwrap_err();
    assert!(matches!(error, Error::NoDriver), "{error}");
    // These calls have nobody to tell, and must do no harm.
    let _range = nvtx::range("range");
    nvtx::Domain::new("domain").mark("mark");
    nvtx::name_thread("thread");
    Ok(())
}
