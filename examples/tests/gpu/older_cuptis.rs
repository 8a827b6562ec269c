//! Which tests need a CUPTI after the oldest that loads, and what counters say under an older one.

use anyhow::Result;
use cupti_safe::{Library, Version};
use fixtures::{Case, NotRun, assert_contains};

use crate::device::{gpu, require_cupti};
use crate::example::error_of;

/// Each of these examples reads counters, whatever its arguments are.
const COUNTER_EXAMPLES: &[&str] = &[
    "first_counter",
    "autorange_profiling",
    "userrange_profiling",
    "concurrent_profiling",
    "callback_event",
    "callback_metric",
    "event_sampling",
    "event_multi_gpu",
    "nvlink_bandwidth",
    "pc_sampling",
    "sass_source_map",
];

/// The other groups and single tests that read counters.
const COUNTER_TESTS: &[&str] = &[
    "case_study::the_counters_find_the_stride_and_the_doubles",
    "case_study::the_samples_find_the_code_behind_the_closing_brace",
    "checkpoints::each_pass_of_a_user_replay_does_the_same_work",
    "counter_access",
    "cuprof_counters",
    "cuprof_kernels",
    "cuprof_top",
    "cupti_query::everything_works_and_the_overview_fits_a_screen",
    "cupti_query::the_chip_is_the_one_with_that_compute_capability",
    "exercises::warps_and_their_threads_are_exact",
    "instructions",
    "ncu",
    "nvlink_between_gpus",
    "other_threads::a_handlers_unload_or_launch_is_an_error",
    "other_threads::a_replay_undoes_no_copy",
    "other_threads::an_unload_during_a_launch_is_no_crash",
    "pc_sampling_continuous",
    "porting",
    "profiler_steps::the_chosen_kernels_counter_is_what_a_range_profiler_reads",
    "range_profiler",
    "sampler",
    "timing::after_a_flush_every_byte_comes_from_memory",
    "two_gpus",
    "unloading_modules",
    "without_root",
];

/// The other runs that read counters or their catalogue, as `book_output` and `replay` name them.
const COUNTER_RUNS: &[&str] = &[
    "book_output::case_study-counters",
    "book_output::case_study-lines",
    "book_output::cupti_query",
    "partial_warps",
    "port_after",
    "single_passes",
    "which_chips",
];

/// The tests of features that came between the oldest release and counters, with their first release.
const OTHER_TESTS: &[(&str, Version)] = &[
    // These two make a graph before their first trace.
    (
        "other_threads::traces_stop_while_graphs_are_launched",
        Version::new(12, 0),
    ),
    (
        "timing::graphs_and_other_threads_count_and_other_contexts_do_not",
        Version::new(12, 0),
    ),
    // CUPTI 11.8 cannot give the stacks of a program that was built with a later CUDA.
    (
        "cuprof_lines::a_cpp_launch_is_charged_to_its_line",
        Version::new(12, 0),
    ),
    // The program calls later versions of some functions, which older releases do not know.
    (
        "cuprof::slow_calls_are_recorded_by_default",
        Version::new(12, 2),
    ),
    (
        "records_of_graphs::a_graph_is_traced_by_node",
        Version::new(12, 3),
    ),
    (
        "records_of_graphs::a_graph_is_traced_whole",
        Version::new(12, 3),
    ),
    (
        "records_of_work::overhead_names_the_call_that_it_delayed",
        Version::new(12, 3),
    ),
    (
        "records_of_work::compiling_ptx_is_recorded",
        Version::new(12, 4),
    ),
    (
        "settings::kernels_and_allocations_say_more_until_the_trace_ends",
        Version::new(12, 6),
    ),
];

pub fn cases() -> Vec<Case> {
    fixtures::cases!["counters_refused": #[shared] each_example_names_the_release_that_it_needs]
}

/// Has each case that is listed above count as not run under a CUPTI that is too old for it.
pub fn with_requirements(mut cases: Vec<Case>) -> Vec<Case> {
    let with_counters = [COUNTER_EXAMPLES, COUNTER_TESTS, COUNTER_RUNS].concat();
    let with_counters =
        (with_counters.into_iter()).map(|name| (name, Version::OLDEST_WITH_COUNTERS));
    for (name, oldest) in with_counters.chain(OTHER_TESTS.iter().copied()) {
        let is_named = |case: &Case| covers(name, case.name());
        assert!(cases.iter().any(is_named), "no test is called {name}");
        let require = |case: Case| {
            if is_named(&case) {
                case.requiring(move || require_cupti(oldest))
            } else {
                case
            }
        };
        cases = cases.into_iter().map(require).collect();
    }
    cases
}

/// Returns whether `name` is that of the test, of its group, or of the program that it runs. A test
/// of a program's run is named as in `replay::PROGRAM` or `book_output::PROGRAM-VARIANT`.
fn covers(name: &str, test: &str) -> bool {
    let within_group = test.split_once("::").map_or(test, |(_, rest)| rest);
    let mut endings = [test, within_group]
        .into_iter()
        .filter_map(|text| text.strip_prefix(name));
    endings.any(|ending| ending.is_empty() || ending.starts_with([':', '-']))
}

fn each_example_names_the_release_that_it_needs() -> Result<()> {
    gpu()?;
    let needed = Version::OLDEST_WITH_COUNTERS;
    if Library::load()?.version() >= needed {
        return Err(NotRun::because(format!("needs a CUPTI before {needed}")));
    }
    for example in COUNTER_EXAMPLES {
        let error = error_of(example, &[])?;
        assert_contains(&error, &format!("needs CUPTI {needed}, and "));
    }
    Ok(())
}
