//! The list of the programs that have GPU tests.

use crate::example::Example;
use crate::{
    activity_trace, activity_trace_async, autorange_profiling, callback_event, callback_metric,
    callback_timestamp, case_study, checkpoint_replay, concurrent_profiling, cuda_graphs_trace,
    cupti_query, event_multi_gpu, event_sampling, exercises, external_correlation, first_programs,
    kernel_timing, launch_stacks, memory_trace, nvlink_bandwidth, nvtx_payloads, nvtx_ranges,
    openacc_trace, pc_sampling, pc_sampling_continuous, porting, sass_source_map, trace_injection,
    unified_memory, user_defined_records, userrange_profiling,
};

pub const EXAMPLES: &[Example] = &[
    first_programs::TRACE,
    first_programs::CALLBACK,
    first_programs::COUNTER,
    cupti_query::EXAMPLE,
    activity_trace::EXAMPLE,
    activity_trace_async::EXAMPLE,
    callback_timestamp::EXAMPLE,
    unified_memory::EXAMPLE,
    autorange_profiling::EXAMPLE,
    userrange_profiling::EXAMPLE,
    concurrent_profiling::EXAMPLE,
    callback_event::EXAMPLE,
    callback_metric::EXAMPLE,
    event_sampling::EXAMPLE,
    event_multi_gpu::EXAMPLE,
    nvlink_bandwidth::EXAMPLE,
    pc_sampling::EXAMPLE,
    pc_sampling_continuous::EXAMPLE,
    sass_source_map::EXAMPLE,
    openacc_trace::EXAMPLE,
    cuda_graphs_trace::EXAMPLE,
    nvtx_ranges::EXAMPLE,
    nvtx_payloads::EXAMPLE,
    external_correlation::EXAMPLE,
    launch_stacks::EXAMPLE,
    memory_trace::EXAMPLE,
    user_defined_records::EXAMPLE,
    checkpoint_replay::EXAMPLE,
    kernel_timing::EXAMPLE,
    trace_injection::EXAMPLE,
];

/// Returns the examples, and the book's other programs.
pub fn programs() -> impl Iterator<Item = &'static Example> {
    let others = [
        &case_study::PROGRAM,
        &porting::PROGRAM,
        &kernel_timing::BENCHMARK,
    ]
    .into_iter()
    .chain(exercises::PROGRAMS);
    EXAMPLES.iter().chain(others)
}

pub fn is_example(group: &str) -> bool {
    EXAMPLES.iter().any(|example| example.name == group)
}
