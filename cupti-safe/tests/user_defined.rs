//! Traces of chosen fields, and their faults, against the fake CUPTI.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::{CopyDirection, Kind, Trace};
use cupti_safe::sys::*;
use cupti_safe::user_defined::*;
use cupti_safe::{Error, Library, capture};
use fixtures::{Case, Fake, Release, assert_contains, cases};

const BETA: Release = Release::new(13, 2);
const OLDEST: Release = Release::new(13, 3);

fn main() -> ExitCode {
    let newest = || {
        cases![
            fields_have_their_types_and_survive_a_capture,
            records_fill_several_buffers,
            loss_is_counted_and_unknown_is_not_zero,
            a_write_to_a_forced_buffer_reaches_no_freed_memory,
            records_beyond_the_memory_limit_are_counted,
            a_damaged_layout_is_counted_and_not_followed,
            a_failed_start_or_finish_leaves_room_for_the_next_trace,
            a_full_trace_has_its_size_and_rules_out_chosen_fields,
            chosen_fields_rule_out_a_full_trace,
            another_tools_first_calls_are_blamed,
            two_subscribers_get_their_own_fields_and_losses,
            finishing_leaves_another_subscribers_unfinished_records,
            sharing_needs_every_subscriber_to_allow_it,
            a_trace_runs_beside_a_tool_that_shares,
        ]
    };
    let under = |release, driver| {
        move |case: Case| {
            case.prepare(move |command| Fake::select_with_subscribers(release, driver, command))
        }
    };
    let checked = newest().into_iter().map(Case::under_valgrind);
    let mut all: Vec<_> = newest()
        .into_iter()
        .chain(checked)
        .map(under(OLDEST, 13030))
        .collect();
    let beta = Case::new("the_beta_release_is_too_old", an_older_cupti_is_too_old);
    all.push(under(BETA, 13030)(beta));
    all.extend(
        cases![sharing_needs_a_new_driver]
            .into_iter()
            .map(under(OLDEST, 13000)),
    );
    let too_old = Case::new("an_older_cupti_is_too_old", an_older_cupti_is_too_old);
    all.push(too_old.prepare(|command| Fake::select(Release::DEFAULT, command)));
    fixtures::run_cases(all)
}

fn fake() -> Result<Fake> {
    Library::load()?;
    Fake::controls()
}

fn kernels() -> FieldTraceBuilder {
    let builder = FieldTrace::builder().field(kernel::NAME);
    builder.field(kernel::START).field(kernel::END)
}

fn shared() -> FieldTraceBuilder {
    kernels().allow_multiple_subscribers()
}

fn error_of(builder: FieldTraceBuilder) -> String {
    builder.start().unwrap_err().to_string()
}

fn fields_have_their_types_and_survive_a_capture() -> Result<()> {
    let fake = fake()?;
    let trace = kernels()
        .field(kernel::NAME)
        .field(kernel::REGISTERS_PER_THREAD)
        .field(kernel::CORRELATION_ID)
        .field(memcpy::BYTES)
        .field(memcpy::DIRECTION)
        .field(driver_api::NAME)
        .start()?;
    for work in ["fakeCallLaunch", "fakeRunKernel", "fakeRunCopy"] {
        fake.call(work);
    }
    let log = trace.finish()?;
    fake.call("fakeSpoilKernelName");
    let file = tempfile::NamedTempFile::new()?;
    capture::save(&file, &log)?;

    for log in [log, capture::load(&file)?.into_results()] {
        let records: Vec<_> = log.records().collect();
        let [run, copy, call] = records[..] else {
            panic!("{records:?}")
        };
        assert_eq!(run.get(kernel::NAME).unwrap().short(), "scale");
        assert_eq!(run.duration(), Some(Duration::from_nanos(500)));
        assert_eq!(run.get(kernel::REGISTERS_PER_THREAD), Some(32));
        assert_eq!(run.get(kernel::CORRELATION_ID), Some(1 << 40));
        assert_eq!(run.get(kernel::GRID_X), None);
        // A copy's end has the id of a kernel's start.
        assert_eq!(run.get(memcpy::END), None);
        assert_eq!(copy.get(memcpy::BYTES), Some(4096));
        assert_eq!(
            copy.get(memcpy::DIRECTION),
            Some(CopyDirection::DEVICE_TO_HOST)
        );
        assert_eq!(
            call.get(driver_api::NAME).unwrap().mangled(),
            c"cuLaunchKernel"
        );
        assert_eq!(log.bytes_per_record(RecordKind::Kernel), Some(40));
        assert_eq!(log.bytes_per_record(RecordKind::RuntimeApi), None);
        assert_eq!(log.bytes(), 40 + 16 + 8);
        assert!(log.loss().is_nothing(), "{}", log.loss());
    }
    Ok(())
}

fn records_fill_several_buffers() -> Result<()> {
    let (fake, trace) = (fake()?, kernels().start()?);
    (0..40_000).for_each(|_| fake.call("fakeRunKernel"));
    // The last buffer has no layout, so that of the first has to serve.
    fake.call("fakeGiveNoLayouts");
    let log = trace.finish()?;
    assert_eq!((log.records().count(), log.bytes()), (40_000, 40_000 * 32));
    assert!(log.loss().is_nothing(), "{}", log.loss());
    Ok(())
}

fn loss_is_counted_and_unknown_is_not_zero() -> Result<()> {
    let (fake, trace) = (fake()?, kernels().start()?);
    fake.call("fakeDropForFirstSubscriber");
    fake.call("fakeBeginKernel");
    let loss = trace.finish()?.loss();
    assert_eq!(loss.to_string(), "dropped records: 1, untimed records: 1");

    let trace = kernels().start()?;
    fake.call("fakeRunKernel");
    fake.hold_buffers(true);
    fake.fail(
        c"cuptiActivityGetNumDroppedRecords_v2",
        CUPTI_ERROR_UNKNOWN.0,
        0,
    );
    let loss = trace.finish()?.loss();
    assert_eq!((loss.dropped(), loss.unreturned_buffers()), (None, 1));
    assert!(kernels().start()?.finish()?.loss().is_nothing());
    Ok(())
}

/// Valgrind sees a write after the free, whether or not that write would crash.
fn a_write_to_a_forced_buffer_reaches_no_freed_memory() -> Result<()> {
    let (fake, trace) = (fake()?, kernels().start()?);
    fake.call("fakeBeginKernel");
    assert_eq!(trace.finish()?.loss().untimed(), 1);
    fake.call("fakeWriteToForcedBuffers");
    Ok(())
}

fn records_beyond_the_memory_limit_are_counted() -> Result<()> {
    let trace = FieldTrace::builder()
        .field(kernel::GRID_X)
        .memory_limit(3 * 8);
    let (fake, trace) = (fake()?, trace.start()?);
    (0..5).for_each(|_| fake.call("fakeRunKernel"));
    let log = trace.finish()?;
    assert_eq!((log.records().count(), log.loss().dropped()), (3, Some(2)));
    Ok(())
}

fn a_damaged_layout_is_counted_and_not_followed() -> Result<()> {
    let fake = fake()?;
    for (damage, readable) in [
        ("fakePutFieldPastTheEnd", 0),
        ("fakeOverlapFields", 0),
        ("fakeLeaveFieldOut", 0),
        ("fakeGiveRecordsNoSize", 0),
        ("fakeGiveNoLayouts", 0),
        ("fakeCutLastRecord", 1),
    ] {
        let trace = kernels().start()?;
        for step in ["fakeRunKernel", "fakeRunKernel", damage] {
            fake.call(step);
        }
        let log = trace.finish()?;
        assert_eq!(log.records().count(), readable, "{damage}");
        assert_eq!(log.loss().to_string(), "damaged buffers: 1", "{damage}");
    }
    Ok(())
}

fn a_failed_start_or_finish_leaves_room_for_the_next_trace() -> Result<()> {
    let fake = fake()?;
    assert!(matches!(
        FieldTrace::builder().start(),
        Err(Error::NothingToObserve)
    ));
    for function in [
        c"cuptiSubscribe_v2",
        c"cuptiActivitySetAttribute_v2",
        c"cuptiActivityRegisterCallbacks_v2",
        c"cuptiActivityEnable_v2",
        c"cuptiActivityFlushAll",
        c"cuptiActivityDisable_v2",
    ] {
        fake.fail(function, CUPTI_ERROR_UNKNOWN.0, 0);
        let error = kernels().start().and_then(FieldTrace::finish).unwrap_err();
        assert_contains(&error.to_string(), function.to_str()?);
        drop(kernels().start()?);
    }
    Ok(())
}

fn a_full_trace_has_its_size_and_rules_out_chosen_fields() -> Result<()> {
    let full = Trace::builder().kinds([Kind::DriverApi]);
    let trace = full.start()?;
    fake()?.emit(&CUpti_ActivityAPI {
        kind: CUPTI_ACTIVITY_KIND_DRIVER,
        start: u64::MAX,
        end: u64::MAX,
        ..Default::default()
    });
    assert_eq!(
        trace.finish()?.bytes(),
        size_of::<CUpti_ActivityAPI>() as u64
    );
    let error = error_of(kernels());
    assert_contains(&error, "cannot use both");
    assert!(!error.contains("failed with"), "CUPTI was asked: {error}");
    Ok(())
}

fn chosen_fields_rule_out_a_full_trace() -> Result<()> {
    kernels().start()?.finish()?;
    let full = Trace::builder().kinds([Kind::Memcpy]).start();
    assert!(matches!(full, Err(Error::ActivityApisMixed { .. })));
    Ok(())
}

fn another_tools_first_calls_are_blamed() -> Result<()> {
    fake()?.fail(
        c"cuptiActivityRegisterCallbacks_v2",
        CUPTI_ERROR_NOT_COMPATIBLE.0,
        0,
    );
    let error = error_of(kernels());
    assert_contains(&error, "cannot use both");
    assert_contains(&error, "cuptiActivityRegisterCallbacks_v2 failed");
    Ok(())
}

fn two_subscribers_get_their_own_fields_and_losses() -> Result<()> {
    let (fake, times) = (fake()?, shared().start()?);
    fake.call("fakeRunKernel");
    let grids = FieldTrace::builder().field(kernel::GRID_X);
    let grids = grids.allow_multiple_subscribers().start()?;
    fake.call("fakeRunKernel");
    fake.call("fakeDropForFirstSubscriber");
    let times = times.finish()?;
    (0..2).for_each(|_| fake.call("fakeRunKernel"));
    let grids = grids.finish()?;

    let fields = |log: &FieldLog| -> Vec<_> {
        let records = log.records();
        records
            .map(|run| (run.duration(), run.get(kernel::GRID_X)))
            .collect()
    };
    assert_eq!(fields(&times), [(Some(Duration::from_nanos(500)), None); 2]);
    assert_eq!(fields(&grids), [(None, Some(7)); 3]);
    assert_eq!(
        [times.loss().dropped(), grids.loss().dropped()],
        [Some(1), Some(0)]
    );
    Ok(())
}

fn finishing_leaves_another_subscribers_unfinished_records() -> Result<()> {
    let (fake, other) = (fake()?, shared().start()?);
    let copies = FieldTrace::builder().field(memcpy::BYTES);
    let copies = copies.allow_multiple_subscribers().start()?;
    fake.call("fakeBeginKernel");
    fake.call("fakeRunCopy");
    assert_eq!(copies.finish()?.records().count(), 1);
    // The other trace's buffer is unreturned only if no earlier flush has taken it.
    fake.hold_buffers(true);
    assert_eq!(other.finish()?.loss().unreturned_buffers(), 1);
    Ok(())
}

fn sharing_needs_every_subscriber_to_allow_it() -> Result<()> {
    for (first, second) in [
        (kernels(), kernels()),
        (kernels(), shared()),
        (shared(), kernels()),
    ] {
        let _first = first.start()?;
        assert!(matches!(second.start(), Err(Error::TraceRunning)));
    }
    let four: Vec<_> = (0..4).map(|_| shared().start()).collect::<Result<_, _>>()?;
    assert_contains(&error_of(shared()), "at most 4");
    drop(four);
    fake()?.call("fakeSubscribeOtherTool");
    assert_contains(&error_of(shared()), ": \"other tool\"");
    Ok(())
}

fn a_trace_runs_beside_a_tool_that_shares() -> Result<()> {
    let fake = fake()?;
    fake.call("fakeSubscribeSharingTool");
    assert_contains(&error_of(kernels()), ": \"sharing tool\"");
    let trace = shared().start()?;
    fake.call("fakeRunKernel");
    assert_eq!(trace.finish()?.records().count(), 1);
    Ok(())
}

fn sharing_needs_a_new_driver() -> Result<()> {
    let expected = "needs a driver for CUDA 13.3, and this one is for 13.0";
    assert_contains(&error_of(shared()), expected);
    drop(kernels().start()?);
    Ok(())
}

fn an_older_cupti_is_too_old() -> Result<()> {
    let error = kernels().start().unwrap_err();
    assert!(matches!(error, Error::TooOld { .. }), "{error}");
    assert_contains(&error.to_string(), "needs CUPTI 13.3");
    // The refusal leaves the first calls free to be used.
    drop(Trace::builder().kinds([Kind::Memcpy]).start()?);
    Ok(())
}
