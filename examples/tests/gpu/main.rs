//! The tests that need a GPU. Each checks values that are known beforehand.
//!
//! This program takes `cargo test`'s arguments. After `--bundle`, it is the GPU
//! bundle's `run.sh`, and takes those of [`bundle`].

mod activity_trace;
mod activity_trace_async;
mod autorange_profiling;
mod book_output;
mod bundle;
mod callback_event;
mod callback_metric;
mod callback_timestamp;
mod case_study;
mod checkpoint_replay;
mod cuda_graphs_trace;
mod cuprof;
mod cupti_query;
mod event_multi_gpu;
mod event_sampling;
mod exercises;
mod external_correlation;
mod kernel_timing;
mod library;
mod memory_trace;
mod ncu;
mod nvlink_bandwidth;
mod nvtx_ranges;
mod openacc_trace;
mod pc_sampling;
mod porting;
mod sass_source_map;
mod trace_injection;
mod unified_memory;
mod userrange_profiling;

use std::env;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::{Device, Error};
use fixtures::{Case, NotRun};
use library::counter_access;
use serde_json::Value;

/// What an example's module supplies.
struct Example {
    name: &'static str,
    cases: fn() -> Vec<Case>,
    /// The runs that its chapter shows: the file's name, and the arguments.
    captures: &'static [(&'static str, &'static [&'static str])],
}

const EXAMPLES: &[Example] = &[
    cupti_query::EXAMPLE,
    activity_trace::EXAMPLE,
    activity_trace_async::EXAMPLE,
    callback_timestamp::EXAMPLE,
    unified_memory::EXAMPLE,
    autorange_profiling::EXAMPLE,
    userrange_profiling::EXAMPLE,
    callback_event::EXAMPLE,
    callback_metric::EXAMPLE,
    event_sampling::EXAMPLE,
    event_multi_gpu::EXAMPLE,
    nvlink_bandwidth::EXAMPLE,
    pc_sampling::EXAMPLE,
    sass_source_map::EXAMPLE,
    openacc_trace::EXAMPLE,
    cuda_graphs_trace::EXAMPLE,
    nvtx_ranges::EXAMPLE,
    external_correlation::EXAMPLE,
    memory_trace::EXAMPLE,
    checkpoint_replay::EXAMPLE,
    kernel_timing::EXAMPLE,
    trace_injection::EXAMPLE,
];

const TIME_LIMIT_SECONDS: u32 = 120;

/// CUPTI matches the GPU's clock to the host's only so well, so work can seem to
/// start a little before its call does.
const CLOCK_TOLERANCE: Duration = Duration::from_micros(20);

fn main() -> Result<ExitCode> {
    let gpu_cases = || {
        let cases = programs().flat_map(|program| (program.cases)());
        let others = [
            cuprof::cases(),
            book_output::cases(),
            library::cases(),
            ncu::cases(),
        ];
        (cases.chain(others.into_iter().flatten()))
            .map(|case| case.time_limit_seconds(TIME_LIMIT_SECONDS))
    };
    match env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(bundle::FLAG) => return bundle::main(&Vec::from_iter(gpu_cases())),
        Some(ncu::LAUNCH_FLAG) => ncu::launch()?,
        Some(trace_injection::EXIT_FLAG) => trace_injection::exit_abruptly()?,
        Some(counter_access::HOLD_FLAG) => counter_access::hold()?,
        _ => {
            let cases = gpu_cases().chain(bundle::tests::cases());
            return Ok(fixtures::run_cases(cases.collect()));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The examples, and the book's other programs.
fn programs() -> impl Iterator<Item = &'static Example> {
    let others = [
        &case_study::PROGRAM,
        &porting::PROGRAM,
        &kernel_timing::BENCHMARK,
    ]
    .into_iter()
    .chain(exercises::PROGRAMS);
    EXAMPLES.iter().chain(others)
}

/// The first GPU. A test that finds none is not run; any other error fails it.
fn gpu() -> Result<Device> {
    Device::get(0).map_err(|error| match error {
        Error::NoDriver | Error::NoGpu => NotRun::because(error),
        other => other.into(),
    })
}

/// That GPU's primary context.
fn primary_context() -> Result<Arc<CudaContext>> {
    Ok(CudaContext::new(gpu()?.ordinal())?)
}

/// Runs an example on the GPU, and returns what it printed.
fn run(example: &str, arguments: &[&str]) -> Result<String> {
    gpu()?;
    fixtures::stdout_of(Command::new(fixtures::example(example)?).args(arguments))
}

/// Runs an example that has to fail, and returns its error.
fn error_of(example: &str, arguments: &[&str]) -> Result<String> {
    gpu()?;
    let mut command = Command::new(fixtures::example(example)?);
    fixtures::error_of(command.args(arguments).env("RUST_BACKTRACE", "0"))
}

fn run_json(example: &str, arguments: &[&str]) -> Result<Value> {
    let output = run(example, &[arguments, &["--json"]].concat())?;
    Ok(serde_json::from_str(&output)?)
}

#[track_caller]
fn assert_near(value: f64, expected: f64, percent: f64) {
    let is_near = (value - expected).abs() <= expected * percent / 100.0;
    assert!(is_near, "{value} is not within {percent}% of {expected}");
}

/// For a kernel that spins for `us` by the GPU's clock. Starting and ending it take a little more.
#[track_caller]
fn assert_spun_for(measured_us: f64, us: f64) {
    let is_right = (us - 0.1..us + 2.0).contains(&measured_us);
    assert!(
        is_right,
        "{measured_us} µs is not the time of a {us} µs kernel"
    );
}
