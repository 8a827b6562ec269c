//! The settings of a trace, and those of the process.

use std::time::Duration;
use std::{env, fs, ptr};

use anyhow::Result;
use cudarc::driver::result;
use cupti_safe::activity::*;
use cupti_safe::callback::Callbacks;
use cupti_safe::sys::*;
use cupti_safe::{Error, Functions, Library, ThreadId, Timestamp, Version};
use fixtures::{Case, NotRun};

use super::Launcher;
use crate::device::{gpu, require_cupti};
use crate::tolerance::CLOCK_TOLERANCE;

pub fn cases() -> Vec<Case> {
    let mut cases = fixtures::cases!["settings":
        kernels_and_allocations_say_more_until_the_trace_ends,
        #[shared] the_gpus_buffers_are_set_and_put_back,
        the_clock_and_the_thread_ids_are_the_systems,
        hardware_times_are_refused_before_blackwell,
    ];
    cases.extend(fixtures::cases!["settings_for_events": events_have_times_and_busy_queries_go]);
    cases
}

fn kernels_and_allocations_say_more_until_the_trace_ends() -> Result<()> {
    let launcher = Launcher::new()?;
    let spin = launcher.spinner()?;
    let builder = Trace::builder().kinds([Kind::Kernel, Kind::MemoryOperation]);
    let work = || {
        // CUPTI 13.0 and earlier name no file for this first allocation.
        let _first = launcher.stream.alloc_zeros::<u8>(100)?;
        // SAFETY: the memory is freed once, and never used.
        unsafe { result::free_sync(result::malloc_sync(100)?) }?;
        spin(20_000).and(spin(1))
    };

    let settings = [Setting::QueueTimes, Setting::AllocatingLibrary];
    let log = launcher.trace_with(builder.clone().settings(settings), work)?;
    let_all!([first, second] = Kernel in log);
    // The second kernel was queued while the first ran, and submitted when the first had ended.
    let times = [
        second.queued(),
        first.end(),
        second.submitted(),
        second.start(),
    ];
    assert!(times[0].is_some() && times.is_sorted(), "{times:?}");
    let_all!([_, allocation, _, _] = MemoryOperation in log);
    let file = fs::canonicalize(allocation.library().unwrap().to_string())?;
    let is_the_driver = file.to_string_lossy().contains("libcuda.so");
    let is_older = Library::load()?.version() < Version::new(13, 0);
    assert!(
        file == env::current_exe()? || is_older && is_the_driver,
        "{file:?}"
    );

    let log = launcher.trace_with(builder, work)?;
    let_all!([_, second] = Kernel in log);
    let_all!([_, allocation, _, _] = MemoryOperation in log);
    assert_eq!(
        (second.queued(), second.submitted(), allocation.library()),
        (None, None, None)
    );
    Ok(())
}

fn events_have_times_and_busy_queries_go() -> Result<()> {
    require_cupti(Version::new(13, 0))?;
    let launcher = Launcher::new()?;
    let spin = launcher.spinner()?;
    let builder = Trace::builder().kinds([Kind::Kernel, Kind::CudaEvent, Kind::Synchronization]);
    let work = || {
        spin(20_000)?;
        let event = launcher.stream.record_event(None)?;
        assert!(!event.is_complete());
        Ok(launcher.context().synchronize()?)
    };
    let settings = [Setting::EventTimes, Setting::SkipBusyQueries];
    let with = launcher.trace_with(builder.clone().settings(settings), work)?;
    let without = launcher.trace_with(builder, work)?;

    let_all!([kernel] = Kernel in with);
    let_all!([event] = CudaEvent in with);
    let after = event
        .reached()
        .flatten()
        .unwrap()
        .duration_since(kernel.end().unwrap());
    assert!(
        after.is_some_and(|delay| delay < Duration::from_micros(100)),
        "{after:?}"
    );
    let_all!([event] = CudaEvent in without);
    assert_eq!(event.reached(), Some(None));
    assert_eq!(
        all!(Synchronization in with).len() + 1,
        all!(Synchronization in without).len()
    );
    Ok(())
}

fn the_gpus_buffers_are_set_and_put_back() -> Result<()> {
    let (launcher, cupti) = (Launcher::new()?, Cupti::load()?);
    let get = |attribute| {
        let mut value = 0usize;
        // SAFETY: both attributes are a `size_t`.
        let status = unsafe {
            cupti.cuptiActivityGetAttribute(attribute, &mut 8, ptr::from_mut(&mut value).cast())
        };
        assert_eq!(status.unwrap(), CUPTI_SUCCESS);
        value
    };
    let attributes = [
        CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE,
        CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT,
    ];
    let before = attributes.map(get);
    for setting in [Setting::GpuBufferBytes(0), Setting::GpuBufferCount(3)] {
        let trace = Trace::builder()
            .kinds([Kind::Kernel])
            .settings([setting])
            .start();
        assert!(matches!(trace, Err(Error::OutOfBounds { .. })));
    }
    let settings = [Setting::GpuBufferBytes(8 << 20), Setting::GpuBufferCount(7)];
    let log = launcher.trace_with(
        Trace::builder().kinds([Kind::Kernel]).settings(settings),
        || {
            assert_eq!(attributes.map(get), [8 << 20, 7]);
            launcher.launch_one()
        },
    )?;
    assert_eq!((attributes.map(get), log.len()), (before, 1));
    Ok(())
}

fn the_clock_and_the_thread_ids_are_the_systems() -> Result<()> {
    let (launcher, cupti) = (Launcher::new()?, Library::load()?);
    cupti.use_monotonic_clock()?;
    cupti.use_system_thread_ids()?;
    let before = Timestamp::now()?;
    let builder = Trace::builder()
        .kinds([Kind::Kernel])
        .functions(Functions::launches());
    let log = launcher.trace_with(builder, || launcher.launch_one())?;
    let after = Timestamp::now()?;

    // The time of day is decades from its zero.
    assert!(Duration::from_nanos(after.as_nanos()) < Duration::from_secs(10 * 365 * 86_400));
    let_all!([kernel] = Kernel in log);
    let_all!([call] = ApiCall in log);
    assert!(Some(before) < kernel.start());
    let late = kernel.end().unwrap().duration_since(after);
    assert!(late < Some(CLOCK_TOLERANCE), "{late:?}");
    // This is the main thread.
    assert_eq!(
        [call.thread_id(), ThreadId::current()].map(ThreadId::get),
        [std::process::id(); 2]
    );
    assert!(matches!(
        cupti.use_monotonic_clock(),
        Err(Error::AfterFirstTrace { .. })
    ));
    Ok(())
}

fn hardware_times_are_refused_before_blackwell() -> Result<()> {
    if gpu()?.compute_capability().major() >= 10 {
        return Err(NotRun::because("needs a GPU older than Blackwell"));
    }
    match Library::load()?.use_hardware_times() {
        Err(Error::MissingFunction(_)) => assert!(Library::load()?.version() < Version::new(12, 8)),
        Err(Error::Cupti(call)) => assert!(call.description().is_some(), "{call}"),
        other => panic!("{other:?}"),
    }
    let notices = Callbacks::builder().on_notice(|_| {}).start();
    let has_notices = Library::load()?.version() >= Version::new(12, 2);
    assert_eq!(notices.is_ok(), has_notices, "{notices:?}");
    assert_eq!(Launcher::new()?.trace_launches(1)?.len(), 1);
    Ok(())
}
