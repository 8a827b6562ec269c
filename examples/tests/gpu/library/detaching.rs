//! Taking CUPTI out of a running program, and attaching it again.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::checkpoint::Checkpoint;
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{Error, Functions, Library, Version, nvtx};
use fixtures::Case;

use super::Launcher;
use super::callbacks::exits;
use super::graphs::capture;
use crate::device::require_cupti;

pub fn cases() -> Vec<Case> {
    let mut cases = fixtures::cases!["detaching":
        everything_works_again_afterwards,
        it_waits_for_the_last_record_and_spares_running_kernels,
        other_threads_pause_for_each_step,
    ];
    cases.extend(fixtures::cases!["detaching_under_launches": other_threads_do_not_pause]);
    cases
}

// ANCHOR: detach
fn detach() -> cupti_safe::Result<()> {
    // SAFETY: nothing else here uses CUPTI, and other threads pause where they have to.
    unsafe { Library::load()?.detach() }
}
// ANCHOR_END: detach

/// Under a CUPTI that cannot detach, checks the refusal and has the test count as not run.
fn launcher_if_it_can_detach() -> Result<Launcher> {
    let launcher = Launcher::new()?;
    require_cupti(Version::new(12, 8)).inspect_err(|_| {
        assert!(matches!(detach(), Err(Error::TooOld { .. })));
    })?;
    Ok(launcher)
}

fn everything_works_again_afterwards() -> Result<()> {
    let (launcher, domain) = (launcher_if_it_can_detach()?, nvtx::Domain::new("older"));
    let flags = cudarc::driver::sys::CUgraphInstantiate_flags(0);
    let graph = capture(&launcher, flags, || launcher.launch_one())?;
    let mut first_ids = Vec::new();
    for _ in 0..3 {
        let log = launcher.trace(&[Kind::Kernel, Kind::Marker], || {
            domain.mark("again");
            launcher.launch_one()?;
            Ok(graph.launch()?)
        })?;
        let_all!([kernel, _] = Kernel in log);
        let_all!([mark] = Marker in log);
        assert_eq!(mark.domain().unwrap().to_string(), "older");
        first_ids.push(kernel.correlation_id());
        drop(log);

        let calls = exits(Functions::launches(), |_| (), || launcher.launch_one())?;
        assert_eq!(calls.len(), 1);
        let profiler = RangeProfiler::builder(launcher.context()).metrics(["sm_cta_launched"]);
        let profiler = profiler.start()?;
        launcher.launch_one()?;
        let profile = profiler.finish()?;
        assert_eq!(
            profile.ranges()[0].readings().value("sm_cta_launched")?,
            1.0
        );
        detach()?;
    }
    let too_late = Trace::builder().kinds([Kind::Graph]).start();
    assert!(matches!(too_late, Err(Error::GraphTraceTooLate)));
    // Only a CUPTI that has started afresh numbers the calls from the beginning.
    assert_eq!(first_ids[1], first_ids[2]);
    Ok(())
}

fn it_waits_for_the_last_record_and_spares_running_kernels() -> Result<()> {
    let launcher = launcher_if_it_can_detach()?;
    let spin = launcher.spinner()?;
    let is_refused = || matches!(detach(), Err(Error::InUse { .. }));

    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    spin(1)?;
    assert!(is_refused());
    let log = trace.finish()?;
    assert!(is_refused());
    let kept = OwnedRecord::from(log.records().next().unwrap());
    drop(log);

    let checkpoint = Checkpoint::save(launcher.context())?;
    assert!(is_refused());
    drop(checkpoint);
    let scope = ExternalScope::enter(ExternalSlot::CUSTOM_2, 1)?;
    assert!(is_refused());
    drop(scope);

    // An older CUPTI may wait for these kernels as the trace ends, so another follows.
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    (0..10).try_for_each(|_| spin(30_000))?;
    drop(trace);
    spin(100_000)?;
    assert!(!launcher.stream.record_event(None)?.is_complete());
    detach()?;
    launcher.stream.synchronize()?;
    assert!(matches!(kept.record(), Record::Kernel(kernel) if kernel.name().short() == "spin"));
    Ok(())
}

fn other_threads_pause_for_each_step() -> Result<()> {
    attach_and_detach_beside_four_threads(true)
}

fn other_threads_do_not_pause() -> Result<()> {
    require_cupti(Version::new(13, 0))?;
    attach_and_detach_beside_four_threads(false)
}

fn attach_and_detach_beside_four_threads(with_a_pause: bool) -> Result<()> {
    let launchers = [(); 4].map(|()| launcher_if_it_can_detach());
    let launchers: Vec<_> = launchers.into_iter().collect::<Result<_>>()?;
    let (is_done, pause) = (AtomicBool::new(false), RwLock::new(()));
    let launch = |launcher: &Launcher| {
        while !is_done.load(Ordering::Relaxed) {
            let _launching = pause.read().unwrap();
            (0..10).try_for_each(|_| launcher.launch_one())?;
            launcher.stream.synchronize()?;
        }
        anyhow::Ok(())
    };
    let trace_and_detach = || {
        let pause = || with_a_pause.then(|| pause.write().unwrap());
        let paused = pause();
        let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
        drop(paused);
        thread::sleep(Duration::from_millis(10));
        let kernels = trace.finish()?.len();
        let _paused = pause();
        anyhow::Ok(detach().map(|()| kernels)?)
    };
    let counts: Result<Vec<usize>> = thread::scope(|scope| {
        let threads: Vec<_> = launchers
            .iter()
            .map(|launcher| scope.spawn(|| launch(launcher)))
            .collect();
        let counts = (0..50).map(|_| trace_and_detach()).collect();
        is_done.store(true, Ordering::Relaxed);
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())?;
        counts
    });
    let counts = counts?;
    assert!(counts.iter().all(|&kernels| kernels >= 10), "{counts:?}");
    assert_eq!(launchers[0].trace_launches(3)?.len(), 3);
    Ok(())
}
