//! Profilers against the fake CUPTI and its driver: several GPUs, NVLink, and the
//! faults that hardware will not give on demand.

mod detaching;
mod examples;
mod failed_disables;
mod fake;
mod injection;
mod legacy;
mod openacc;
mod pc_sampling;
mod range_profiler;
mod replay_guards;
mod sampler;
mod timing;
mod trace_guards;
mod work;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == injection::PROGRAM_FLAG) {
        injection::program().expect("it ends by exiting");
    }
    let groups = [
        examples::cases(),
        range_profiler::cases(),
        sampler::cases(),
        pc_sampling::cases(),
        openacc::cases(),
        timing::cases(),
        detaching::cases(),
        injection::cases(),
        legacy::cases(),
        trace_guards::cases(),
        replay_guards::cases(),
        failed_disables::cases(),
    ];
    fixtures::run_cases(groups.into_iter().flatten().collect())
}
