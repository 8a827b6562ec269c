use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaFunction, LaunchConfig, PushKernelArg, sys};
use cupti_safe::activity::{Kind, Trace};
use cupti_safe::callback::{Arguments, Callbacks};
use cupti_safe::metrics;
use cupti_safe::range_profiler::{Profile, RangeMode, RangeProfiler, RangeProfilerBuilder};
use cupti_safe::{Context, Error, Functions, Library, Version};
use fixtures::Case;

use super::Launcher;
use super::launcher::BLOCKS;
use crate::device::{gpu, primary_context};
use crate::tolerance::assert_near;
use crate::tolerance::assert_spun_for;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["range_profiler":
        every_name_of_nvprof_and_every_set_has_a_value,
        pausing_leaves_kernels_out_and_makes_room,
        kernels_beyond_the_room_are_reported,
        the_kernel_of_a_memset_counts_where_the_book_says,
        there_is_room_for_the_most_ranges,
        no_range_is_an_error,
        the_program_can_replay_kernels_itself,
        a_range_can_have_any_name,
        a_graph_is_refused_as_kernels_and_counted_in_a_named_range,
        a_trace_alongside_counts_the_times_that_it_loses,
        a_trace_alongside_does_not_spoil_a_sass_metric,
        a_context_can_be_destroyed_under_a_running_profiler,
        a_context_can_be_destroyed_at_any_moment,
        profilers_can_come_and_go_while_threads_launch,
    ]
}

impl Launcher {
    fn launch_blocks(&self, blocks: u32) -> Result<()> {
        let grid_dim = (blocks, 1, 1);
        self.launch(
            LaunchConfig {
                grid_dim,
                ..Self::ONE_THREAD
            },
            1,
        )
    }

    fn profiler(&self) -> RangeProfilerBuilder {
        RangeProfiler::builder(self.context()).metrics([BLOCKS])
    }
}

fn blocks(profile: &Profile) -> Vec<u32> {
    let ranges = profile.ranges().iter();
    ranges
        .map(|range| range.readings().value(BLOCKS).unwrap() as u32)
        .collect()
}

/// Launches `blocks` of 256 threads of `known_counts.cu`. Dropping the result unloads its module.
pub fn mixture(context: &Arc<CudaContext>, blocks: u32) -> Result<CudaFunction> {
    let ptx = include_str!("../../../../kernels/known_counts.ptx");
    let kernel = context.load_module(ptx.into())?.load_function("mixture")?;
    let stream = context.default_stream();
    let values = stream.clone_htod(&vec![0f32; blocks as usize * 256])?;
    let config = LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (256, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&kernel);
    // SAFETY: the arguments match the kernel's, and each thread has an element.
    unsafe { launch.arg(&values).launch(config) }?;
    stream.synchronize()?;
    Ok(kernel)
}

fn every_name_of_nvprof_and_every_set_has_a_value() -> Result<()> {
    let context = primary_context()?;
    let names = [metrics::nvprof_names(), metrics::set_names()].concat();
    let profiler = RangeProfiler::builder(&context)
        .metrics(names)
        .max_ranges(1)
        .start()?;
    mixture(&context, 1 << 16)?;
    let profile = profiler.finish()?;
    let readings = profile.ranges()[0].readings();
    assert!(
        readings.iter().all(|reading| reading.value().is_some()),
        "{readings:#?}"
    );

    let value = |name| readings.value(name).unwrap();
    let (threads, warps) = (f64::from(1 << 24), f64::from(1 << 19));
    for (name, expected) in [
        ("threads_launched", threads),
        ("warps_launched", warps),
        ("global_load", 3.0 * warps),
        ("global_store", warps),
        ("shared_load", 5.0 * warps),
        ("shared_store", 2.0 * warps),
        ("flop_count_sp_add", 7.0 * threads),
        ("flop_count_sp_mul", 11.0 * threads),
        ("flop_count_sp_fma", 13.0 * threads),
        ("flop_count_sp", (7.0 + 11.0 + 2.0 * 13.0) * threads),
        ("flop_count_dp_fma", 5.0 * threads),
        ("flop_count_dp", (2.0 + 3.0 + 2.0 * 5.0) * threads),
        ("gld_transactions", 12.0 * warps),
        ("gst_transactions", 4.0 * warps),
        ("gst_transactions_per_request", 4.0),
        ("gld_efficiency", 100.0),
        ("warp_execution_efficiency", 100.0),
        ("thread_inst_executed", 32.0 * value("inst_executed")),
        ("inst_per_warp", value("inst_executed") / warps),
    ] {
        assert!(
            (value(name) - expected).abs() < 1e-6,
            "{name}: {readings:#?}"
        );
    }
    // nvprof gave these metrics for a whole SM, and occupancy as a fraction.
    assert_near(
        value("ipc"),
        value("inst_executed") / value("active_cycles"),
        1.0,
    );
    assert!(
        (0.5..=1.0).contains(&value("achieved_occupancy")),
        "{readings:#?}"
    );
    assert!(
        value("eligible_warps_per_cycle") >= value("ipc"),
        "{readings:#?}"
    );
    Ok(())
}

fn pausing_leaves_kernels_out_and_makes_room() -> Result<()> {
    let launcher = Launcher::new()?;
    let mut profiler = launcher.profiler().max_ranges(1).start()?;
    for count in 1..=200 {
        launcher.launch_blocks(count)?;
        let profile = profiler.pause()?;
        assert_eq!(
            (blocks(&profile), profile.dropped_ranges()),
            (vec![count], 0)
        );
        launcher.launch_blocks(999)?;
        profiler.resume()?;
    }
    assert!(profiler.finish()?.ranges().is_empty());
    Ok(())
}

fn the_kernel_of_a_memset_counts_where_the_book_says() -> Result<()> {
    let launcher = Launcher::new()?;
    let work = || {
        // The driver fills this memory with one block of a kernel of its own.
        (launcher.context().default_stream()).alloc_zeros::<u8>(8192)?;
        launcher.launch_blocks(5)
    };
    let replay = |mode| -> Result<Vec<u32>> {
        let mut replay = launcher.profiler().start_user_replay(mode)?;
        while let Some(pass) = replay.next_pass()? {
            pass.range("work", work)?;
        }
        Ok(blocks(&replay.finish()?))
    };
    let profiler = launcher.profiler().start()?;
    work()?;
    assert_eq!(blocks(&profiler.finish()?), [5]);
    assert_eq!(replay(RangeMode::Named)?, [6]);
    if Library::load()?.version() < Version::new(12, 8) {
        assert_eq!(replay(RangeMode::Kernels)?, [1, 5]);
    } else {
        assert_eq!(replay(RangeMode::Kernels)?, [5]);
    }
    Ok(())
}

fn kernels_beyond_the_room_are_reported() -> Result<()> {
    let launcher = Launcher::new()?;
    let mut profiler = launcher.profiler().max_ranges(2).start()?;
    for (launches, dropped) in [(2, 0), (3, 1), (10, 8), (2, 0)] {
        (1..=launches).try_for_each(|count| launcher.launch_blocks(count))?;
        let profile = profiler.pause()?;
        assert_eq!(
            (blocks(&profile), profile.dropped_ranges()),
            (vec![1, 2], dropped)
        );
        profiler.resume()?;
    }
    Ok(())
}

fn there_is_room_for_the_most_ranges() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = launcher.profiler().max_ranges(1024);
    let mut replay = builder.start_user_replay(RangeMode::Named)?;
    while let Some(pass) = replay.next_pass()? {
        (0..1024).try_for_each(|_| pass.range("again", || launcher.launch_blocks(2)))?;
    }
    assert_eq!(blocks(&replay.finish()?), [2048]);
    Ok(())
}

fn no_range_is_an_error() -> Result<()> {
    let launcher = Launcher::new()?;
    let error = launcher.profiler().start()?.finish().unwrap_err();
    assert!(matches!(error, Error::NoRanges), "{error}");

    let mut replay = launcher.profiler().start_user_replay(RangeMode::Named)?;
    while replay.next_pass()?.is_some() {
        launcher.launch_one()?;
    }
    assert!(matches!(replay.finish(), Err(Error::NoRanges)));
    Ok(())
}

fn the_program_can_replay_kernels_itself() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = launcher.profiler().metrics(["sm__throughput"]);
    let (mut replay, mut passes) = (builder.start_user_replay(RangeMode::Kernels)?, 0);
    while let Some(pass) = replay.next_pass()? {
        passes = pass.number();
        launcher.launch_blocks(3)?;
        launcher.launch_blocks(4)?;
    }
    let profile = replay.finish()?;
    assert!(passes > 1 && passes == profile.plan().pass_count());
    assert_eq!(blocks(&profile), [3, 4]);
    assert_eq!(profile.ranges()[1].name(), "1");
    profile.ranges()[1].readings().value("sm__throughput")?;
    Ok(())
}

fn a_range_can_have_any_name() -> Result<()> {
    let (launcher, long) = (Launcher::new()?, "é".repeat(5000));
    let names = ["", "a/b", "zero\0byte", &long];
    let mut replay = launcher
        .profiler()
        .depth(3)
        .start_user_replay(RangeMode::Named)?;
    while let Some(pass) = replay.next_pass()? {
        for (name, count) in names.iter().zip(1..) {
            pass.range(name, || pass.range(name, || launcher.launch_blocks(count)))?;
        }
    }
    let profile = replay.finish()?;
    let twice = names.iter().flat_map(|&name| [name, name]);
    assert!(profile.ranges().iter().map(|range| range.name()).eq(twice));
    assert_eq!(blocks(&profile), [1, 1, 2, 2, 3, 3, 4, 4]);
    Ok(())
}

fn a_graph_is_refused_as_kernels_and_counted_in_a_named_range() -> Result<()> {
    let launcher = Launcher::new()?;
    (launcher.stream).begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    launcher.launch_blocks(5)?;
    launcher.launch_blocks(6)?;
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = launcher.stream.end_capture(flags)?.unwrap();

    let mut replay = launcher.profiler().start_user_replay(RangeMode::Named)?;
    while let Some(pass) = replay.next_pass()? {
        pass.range("graph", || anyhow::Ok(graph.launch()?))?;
    }
    assert_eq!(blocks(&replay.finish()?), [11]);

    let mut profiler = launcher.profiler().start()?;
    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
    graph.launch()?;
    profiler.resume()?;
    launcher.launch_blocks(7)?;
    assert_eq!(blocks(&profiler.pause()?), [7]);
    profiler.resume()?;
    graph.launch()?;
    assert!(matches!(profiler.finish(), Err(Error::GraphLaunched)));
    Ok(())
}

fn a_trace_alongside_counts_the_times_that_it_loses() -> Result<()> {
    let launcher = Launcher::new()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let profiler = launcher.profiler().start()?;
    launcher.launch_blocks(7)?;
    assert_eq!(blocks(&profiler.finish()?), [7]);
    let log = trace.finish()?;
    // CUPTI 13.0 gives one record with no times, and 13.5 adds others.
    let kernels = all!(Kernel in log);
    let untimed = kernels.iter().filter(|kernel| kernel.duration().is_none());
    assert!(
        kernels
            .iter()
            .any(|kernel| kernel.grid().to_string() == "7"),
        "{kernels:?}"
    );
    assert_eq!(log.loss().untimed(), untimed.count() as u64);
    Ok(())
}

fn a_trace_alongside_does_not_spoil_a_sass_metric() -> Result<()> {
    const ADDITIONS: &str = "flop_count_sp_add";
    let launcher = Launcher::new()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let profiler = RangeProfiler::builder(launcher.context()).metrics([ADDITIONS]);
    let profiler = profiler.start()?;
    launcher.launch(Launcher::ONE_THREAD, 1000)?;
    let profile = profiler.finish()?;
    assert_eq!(profile.ranges()[0].readings().value(ADDITIONS)?, 1000.0);

    // Afterwards, the trace has true times again.
    launcher.spinner()?(50)?;
    launcher.stream.synchronize()?;
    let log = trace.finish()?;
    let kernels = all!(Kernel in log);
    let spin = kernels
        .iter()
        .find(|kernel| kernel.name().demangled() == "spin");
    let time = spin
        .and_then(|kernel| kernel.duration())
        .unwrap_or_default();
    assert_spun_for(time.as_secs_f64() * 1e6, 50.0);
    Ok(())
}

/// Returns the context of a launch, as a callback hands it out.
fn borrow(context: &Arc<CudaContext>) -> Result<Context> {
    let (found, thread) = (Arc::new(Mutex::new(None)), thread::current().id());
    let place = found.clone();
    let keep = move |call: &cupti_safe::callback::Call| {
        if let Some(Arguments::Launch(launch)) = call.arguments()
            && thread::current().id() == thread
        {
            *place.lock().unwrap() = Some(launch.context());
        }
    };
    let callbacks = Callbacks::builder()
        .on_call(Functions::launches(), keep, |_, ()| {})
        .start()?;
    mixture(context, 1)?;
    callbacks.finish()?;
    Ok(found.lock().unwrap().take().unwrap()?)
}

fn a_context_can_be_destroyed_under_a_running_profiler() -> Result<()> {
    let ordinal = gpu()?.ordinal();
    // The primary context comes back with the same handle.
    for is_primary in [false, true, true] {
        let context = if is_primary {
            CudaContext::new(ordinal)?
        } else {
            CudaContext::new_non_primary(ordinal, 0)?
        };
        let borrowed = borrow(&context)?;
        let builder = RangeProfiler::builder(&borrowed).metrics([BLOCKS]);
        let mut profiler = builder.clone().start()?;
        mixture(&context, 8)?;
        drop(context);

        assert_eq!(blocks(&profiler.pause()?), [8]);
        assert!(matches!(profiler.resume(), Err(Error::NoContext)));
        assert!(matches!(builder.start(), Err(Error::NoContext)));
        assert!(matches!(borrowed.id(), Err(Error::NoContext)));
        std::mem::forget(profiler);
    }
    Ok(())
}

fn a_context_can_be_destroyed_at_any_moment() -> Result<()> {
    for round in 0..12 {
        let context = CudaContext::new_non_primary(gpu()?.ordinal(), 0)?;
        let builder = RangeProfiler::builder(borrow(&context)?).metrics([BLOCKS]);
        let destroying = thread::spawn(move || {
            thread::sleep(Duration::from_millis(30 * round));
            drop(context);
        });
        let profile_for_ever = || -> Result<(), Error> {
            loop {
                let mut profiler = builder.clone().start()?;
                for _ in 0..20 {
                    assert!(matches!(profiler.pause(), Err(Error::NoRanges)));
                    profiler.resume()?;
                }
            }
        };
        let ended = profile_for_ever();
        assert!(matches!(ended, Err(Error::NoContext)), "{ended:?}");
        destroying.join().unwrap();
    }
    Ok(())
}

fn profilers_can_come_and_go_while_threads_launch() -> Result<()> {
    let (launcher, is_done) = (Launcher::new()?, AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    let start = Instant::now();
                    launcher.launch_blocks(2).unwrap();
                    launcher.stream.synchronize().unwrap();
                    // CUPTI and the driver hold locks while they measure a kernel, and do
                    // not hand them out in turn. With no pause, one thread can keep them.
                    thread::sleep(3 * start.elapsed());
                }
            });
        }
        let profile = |_| {
            let profiler = launcher.profiler().start()?;
            launcher.launch_blocks(2)?;
            Ok(blocks(&profiler.finish()?))
        };
        let counts: Result<Vec<_>> = (0..10).map(profile).collect();
        is_done.store(true, Ordering::Relaxed);
        let counts = counts?.concat();
        assert!(
            counts.len() >= 10 && counts.iter().all(|&count| count == 2),
            "{counts:?}"
        );
        Ok(())
    })
}
