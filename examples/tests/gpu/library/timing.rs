//! Timing kernels in one call.

use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cudarc::driver::sys::CUgraphInstantiate_flags as Flags;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::Error;
use cupti_safe::range_profiler::{RangeMode, RangeProfiler};
use cupti_safe::sys::dim3;
use cupti_safe::timing::{L2Flush, Timer, Times};
use fixtures::Case;

use super::Launcher;
use super::graphs::capture;
use super::runtime_api::{Launch, load_runtime};
use crate::tolerance::{assert_near, assert_spun_for};

pub fn cases() -> Vec<Case> {
    fixtures::cases!["timing":
        a_delay_on_the_host_does_not_count_through_either_api,
        graphs_and_other_threads_count_and_other_contexts_do_not,
        after_a_flush_every_byte_comes_from_memory,
    ]
}

fn median_us(times: &Times) -> f64 {
    times.median().as_secs_f64() * 1e6
}

fn a_delay_on_the_host_does_not_count_through_either_api() -> Result<()> {
    let (launcher, runtime) = (Launcher::new()?, load_runtime()?);
    let (spin, kernel) = (launcher.spinner()?, launcher.spin_kernel()?);
    let through_the_runtime = || {
        let (one, mut nanoseconds) = (dim3 { x: 1, y: 1, z: 1 }, 5000u32);
        let mut arguments = [ptr::from_mut(&mut nanoseconds).cast()];
        let (kernel, stream) = (
            kernel.cu_function().cast(),
            launcher.stream.cu_stream().cast(),
        );
        // SAFETY: the type is that of the runtime's header, and the argument is the kernel's.
        let status = unsafe {
            runtime.get::<Launch>("cudaLaunchKernel")?(
                kernel,
                one,
                one,
                arguments.as_mut_ptr(),
                0,
                stream,
            )
        };
        assert_eq!(status, 0);
        Ok(())
    };
    let launches: [&dyn Fn() -> Result<()>; 2] = [&|| spin(5), &through_the_runtime];
    for launch in launches {
        let times = Timer::new(launcher.context()).measure(|| {
            thread::sleep(Duration::from_millis(1));
            launch()?;
            thread::sleep(Duration::from_millis(1));
            anyhow::Ok(())
        })?;
        assert_eq!((times.runs().len(), times.kernel_count()), (20, 20));
        assert_spun_for(median_us(&times), 5.0);
    }
    Ok(())
}

fn graphs_and_other_threads_count_and_other_contexts_do_not() -> Result<()> {
    let launcher = Launcher::new()?;
    let spin = launcher.spinner()?;
    let graph = capture(&launcher, Flags(0), || spin(100).and(spin(200)))?;
    let times = Timer::new(launcher.context()).runs(5).measure(|| {
        graph.launch()?;
        thread::scope(|scope| scope.spawn(|| spin(400)).join().unwrap())
    })?;
    assert_eq!(times.kernel_count(), 15);
    assert_near(median_us(&times), 700.0, 1.0);

    let other = CudaContext::new_non_primary(0, 0)?;
    let error = Timer::new(&other).measure(|| spin(5)).unwrap_err();
    assert!(matches!(error.downcast()?, Error::NoKernels));
    Ok(())
}

/// The counters show what the flush is for. Kernel replay would flush by itself, so this
/// uses a named range, of one pass.
fn after_a_flush_every_byte_comes_from_memory() -> Result<()> {
    const BYTES: u32 = 2 << 20;
    let launcher = Launcher::new()?;
    let ptx = include_str!("../../../../kernels/kernel_timing.ptx");
    let kernel = launcher
        .context()
        .load_module(ptx.into())?
        .load_function("search")?;
    let values = launcher.stream.alloc_zeros::<u8>(BYTES as usize)?;
    let search = || {
        let (mut launch, fours) = (launcher.stream.launch_builder(&kernel), BYTES / 16);
        launch.arg(&values).arg(&fours).arg(&launcher.memory);
        // SAFETY: the arguments match the kernel's, and it stays below `fours`.
        unsafe { launch.launch(LaunchConfig::for_num_elems(fours)) }?;
        anyhow::Ok(launcher.stream.synchronize()?)
    };
    let flush = L2Flush::new(launcher.context())?;
    let builder = RangeProfiler::builder(launcher.context()).metrics(["dram_read_bytes"]);
    let mut replay = builder.start_user_replay(RangeMode::Named)?;
    while let Some(pass) = replay.next_pass()? {
        (0..3).try_for_each(|_| search())?;
        pass.range("warm", search)?;
        flush.run()?;
        pass.range("flushed", search)?;
    }
    let profile = replay.finish()?;
    let share = |range: usize| {
        let bytes = profile.ranges()[range].readings().value("dram_read_bytes");
        bytes.map(|bytes| bytes / f64::from(BYTES))
    };
    let (warm, flushed) = (share(0)?, share(1)?);
    assert!(warm < 0.25 && flushed > 0.99, "{warm} and {flushed}");
    Ok(())
}
