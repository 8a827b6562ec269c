//! A trace's life, and its faults, against the fake CUPTI.

use std::process::ExitCode;

use anyhow::Result;
use cupti_safe::activity::{Kind, Record, Trace, TraceLog};
use cupti_safe::sys::*;
use cupti_safe::{Error, Timestamp};
use fixtures::{Case, Fake, Release, assert_contains, cases};

fn main() -> ExitCode {
    let faked = cases![
        only_one_trace_runs_at_a_time,
        a_failed_start_undoes_itself,
        a_failed_finish_still_stops_everything,
        loss_is_counted_and_unknown_is_not_zero,
        a_damaged_buffer_keeps_its_first_records,
        an_unknown_kind_is_kept,
        a_foreign_buffer_is_left_alone,
        a_missing_function_fails_only_its_feature,
    ];
    let with_fake = |case: Case| case.prepare(|command| Fake::select(Release::DEFAULT, command));
    let real = Case::new("without_a_driver_the_error_says_so", without_a_driver)
        .prepare(|command| Release::DEFAULT.select(command));
    fixtures::run_cases(faked.into_iter().map(with_fake).chain([real]).collect())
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
    assert!(matches!(Trace::builder().start(), Err(Error::NoKinds)));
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
    fake.fail(
        c"cuptiActivityEnable",
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED.0,
        1,
    );
    let error = start().unwrap_err().to_string();
    assert_contains(&error, "cuptiActivityEnable failed with error 39");
    assert_contains(&error, "\n  Another profiler");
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
    let log = traced(|| {
        fake.emit(&call(1, 2));
        fake.emit(&CUpti_ActivityAPI::default());
        fake.emit(&call(3, 4));
    })?;
    assert_eq!(
        (log.len(), &*log.loss().to_string()),
        (1, "damaged buffers: 1")
    );
    Ok(())
}

fn an_unknown_kind_is_kept() -> Result<()> {
    let fake = Fake::controls()?;
    let log = traced(|| {
        fake.emit(&[200u64, 7]);
        fake.emit(&call(1, 2));
    })?;
    let [Record::Unknown(unknown), Record::ApiCall(_)] = Vec::from_iter(log.records())[..] else {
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

fn a_missing_function_fails_only_its_feature() -> Result<()> {
    let error = Timestamp::now().unwrap_err().to_string();
    assert_contains(
        &error,
        "libcupti.so (version 13.0) has no function cuptiGetTimestamp",
    );
    start()?.finish()?;
    Ok(())
}

fn without_a_driver() -> Result<()> {
    let error = start().unwrap_err();
    assert!(matches!(error, Error::NoDriver), "{error}");
    Ok(())
}
