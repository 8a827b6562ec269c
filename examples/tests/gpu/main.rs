//! The tests that need a GPU. Each checks values that are known beforehand.
//!
//! This program takes `cargo test`'s arguments. After `--bundle`, it is the GPU
//! bundle's `run.sh`, and takes those of [`bundle`].
//!
//! The bundle runs the tests that are marked `#[shared]` side by side. Every other test has the
//! GPU to itself. [`fixtures::Case::shared`] says which tests may share.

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
mod concurrent_profiling;
mod cuda_graphs_trace;
mod cuprof;
mod cupti_query;
mod device;
mod event_multi_gpu;
mod event_sampling;
mod example;
mod exercises;
mod external_correlation;
mod first_programs;
mod kernel_timing;
mod launch_stacks;
mod library;
mod memory_trace;
mod ncu;
mod nvlink_bandwidth;
mod nvtx_payloads;
mod nvtx_ranges;
mod older_cuptis;
mod openacc_trace;
mod pc_sampling;
mod pc_sampling_continuous;
mod porting;
mod profiler_steps;
mod programs;
mod replay;
mod sass_source_map;
mod tolerance;
mod trace_injection;
mod unified_memory;
mod user_defined_records;
mod userrange_profiling;

use std::env;
use std::process::ExitCode;

use anyhow::Result;

use library::counter_access;
use programs::programs;

const TIME_LIMIT_SECONDS: u32 = 120;

fn main() -> Result<ExitCode> {
    let gpu_cases = || {
        let cases = programs().flat_map(|program| (program.cases)());
        let others = [
            profiler_steps::cases(),
            cuprof::cases(),
            book_output::cases(),
            replay::cases(),
            library::cases(),
            ncu::cases(),
            older_cuptis::cases(),
        ];
        let cases = cases.chain(others.into_iter().flatten()).collect();
        older_cuptis::with_requirements(cases)
            .into_iter()
            .map(|case| case.time_limit_seconds(TIME_LIMIT_SECONDS))
    };
    match env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(bundle::FLAG) => return bundle::main(&gpu_cases().collect::<Vec<_>>()),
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
