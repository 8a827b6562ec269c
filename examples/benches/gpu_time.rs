//! A criterion benchmark that reports the GPU's time.
//!
//! ```text
//! cargo bench --bench gpu_time --features criterion
//! ```

use std::time::Duration;

use anyhow::{Result, bail};
use criterion::Criterion;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::timing::GpuTime;
use cupti_safe::{Device, Error};

const PTX: &str = include_str!("../../kernels/kernel_timing.ptx");
const CAPTURED: &str = "book/src/output/cupti-13/gpu_time.txt";

fn main() -> Result<()> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let kernel = context.load_module(PTX.into())?.load_function("spin")?;
    let stream = context.default_stream();
    let spin = |nanoseconds: u32| {
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&nanoseconds);
        // SAFETY: the argument matches the kernel's, which touches no memory.
        unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }
    };

    // ANCHOR: bench
    let mut criterion = Criterion::default()
        .with_measurement(GpuTime::new(&context))
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for microseconds in [5, 20] {
        criterion.bench_function(&format!("spin/{microseconds}"), |bencher| {
            bencher.iter(|| spin(microseconds * 1000).expect("the launch failed"));
        });
    }
    // ANCHOR_END: bench
    Ok(())
}
