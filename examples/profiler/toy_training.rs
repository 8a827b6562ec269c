//! The program that "Build a profiler" profiles: three steps of a toy training loop, in NVTX ranges.
//!
//! With `CUPTI_CAPTURE=FILE` it saves a trace of itself and each kernel's counters, for `cupti-host`.

use std::env;
use std::sync::Arc;

use anyhow::{Result, bail};
use cudarc::driver::{CudaContext, CudaModule, CudaSlice, CudaStream, LaunchConfig, PushKernelArg};
use cupti_safe::activity::{Kind, Trace, TraceLog};
use cupti_safe::range_profiler::{Profile, RangeProfiler};
use cupti_safe::{Device, Error, Functions, Library, capture, nvtx};

const PTX: &str = include_str!("../../kernels/toy_training.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; see book/src/build-injection.md";
const WIDTH: u32 = 512;
const METRICS: [&str; 4] = [
    "smsp__inst_executed.sum",
    "smsp__warps_launched.sum",
    "dram__bytes_read.sum",
    "l1tex__t_bytes.sum",
];

fn main() -> Result<()> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let model = Model::new(&context)?;
    match env::var_os("CUPTI_CAPTURE") {
        Some(path) => Ok(capture::save(path, &trace_and_count(&model, &context)?)?),
        None => model.train(),
    }
}

/// Trains twice, since a kernel whose counters are read has no true times in a trace.
fn trace_and_count(model: &Model, context: &Arc<CudaContext>) -> Result<(TraceLog, Profile)> {
    let cupti = Library::load()?;
    cupti.use_monotonic_clock()?;
    cupti.use_system_thread_ids()?;
    let trace = Trace::builder()
        .kinds([Kind::Kernel, Kind::Marker])
        .functions(Functions::launches() | Functions::waits())
        .start()?;
    model.train()?;
    let log = trace.finish()?;

    let profiler = RangeProfiler::builder(context).metrics(METRICS).start()?;
    model.train()?;
    Ok((log, profiler.finish()?))
}

/// The matrices of the model, which are their places in `Model::matrices`.
#[derive(Clone, Copy)]
enum Matrix {
    Input,
    Weights,
    Hidden,
    Output,
    Gradient,
}

struct Model {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
    matrices: Vec<CudaSlice<f32>>,
}

impl Model {
    // ANCHOR: train
    fn train(&self) -> Result<()> {
        use Matrix::*;
        self.launch("fill", [Weights, Input, Input])?;
        for _ in 0..3 {
            let _step = nvtx::range("step");

            let forward = nvtx::range("forward");
            self.launch("fill", [Input, Weights, Weights])?;
            self.launch("matmul", [Hidden, Input, Weights])?;
            self.launch("relu", [Output, Hidden, Hidden])?;
            drop(forward);

            let backward = nvtx::range("backward");
            self.launch("relu_grad", [Gradient, Hidden, Output])?;
            self.launch("matmul", [Hidden, Gradient, Weights])?;
            self.launch("matmul", [Output, Input, Gradient])?;
            drop(backward);

            self.launch("sgd", [Weights, Output, Output])?;
        }
        Ok(self.stream.synchronize()?)
    }
    // ANCHOR_END: train

    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let stream = context.default_stream();
        let matrices = (0..5).map(|_| stream.alloc_zeros((WIDTH * WIDTH) as usize));
        Ok(Self {
            matrices: matrices.collect::<Result<_, _>>()?,
            module: context.load_module(PTX.into())?,
            stream,
        })
    }

    /// Launches a kernel that writes the first matrix, and may read the other two.
    fn launch(&self, name: &str, arguments: [Matrix; 3]) -> Result<()> {
        let kernel = self.module.load_function(name)?;
        let config = LaunchConfig {
            grid_dim: (WIDTH, 1, 1),
            block_dim: (WIDTH, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.stream.launch_builder(&kernel);
        for matrix in arguments {
            launch.arg(&self.matrices[matrix as usize]);
        }
        // SAFETY: each kernel takes three matrices, and has a thread for each of their elements.
        unsafe { launch.launch(config) }?;
        Ok(())
    }
}
