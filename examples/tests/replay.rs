//! The examples replay the captures in `captures/`, on a machine with no driver and no CUPTI.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use fixtures::{Libcuda, assert_contains, error_of, example_names, stdout_of, workspace};

/// These examples act inside a call, or need no GPU.
const WITHOUT_CAPTURE: [&str; 8] = [
    "callback_event",
    "callback_metric",
    "callback_timestamp",
    "cupti_query",
    "first_callback",
    "launch_stacks",
    "pc_sampling_continuous",
    "trace_injection",
];

/// Each replay has to print this, which follows from the example's program.
const KNOWN: [(&str, &str); 22] = [
    ("first_trace", "hello: 1000000 blocks took "),
    ("first_counter", "1000000 blocks had 32000000 warps\n"),
    ("activity_trace", " cuMemcpyHtoDAsync "),
    ("activity_trace_async", "\ntock         100 "),
    ("nvtx_ranges", "\ntrainer   blas     multiply           6 "),
    (
        "nvtx_payloads",
        " bytes=18446744073709551615 loss=0.30000000000000004\n",
    ),
    ("external_correlation", "\n   101   softmax "),
    ("cuda_graphs_trace", "\nnode by node       400 "),
    ("memory_trace", "Never freed: 3000001 bytes"),
    ("user_defined_records", "\nchosen fields     50000 "),
    ("unified_memory", "\nread-mostly       0     0       32.0 "),
    ("openacc_trace", "    host to device: "),
    ("kernel_timing", "\nspin for 500 µs                   50"),
    ("checkpoint_replay", "\n  4              0 "),
    ("autorange_profiling", "Wrong results: 0 of "),
    ("userrange_profiling", "\n    sweep              12,288 "),
    ("concurrent_profiling", "\nboth                 528 "),
    ("event_sampling", "\ndram_write_bytes: at most "),
    ("event_multi_gpu", "8,000 warp "),
    ("nvlink_bandwidth", "host to GPU 0: 268435456 bytes traced"),
    ("pc_sampling", "%  waits for memory "),
    ("sass_source_map", "\n         800 "),
];

fn capture_of(name: &str) -> PathBuf {
    workspace().join(format!("captures/{name}.json"))
}

fn replay(name: &str, capture: &Path) -> Result<Command> {
    let mut command = Command::new(fixtures::example(name)?);
    let arguments = fs::read_to_string(capture_of(name).with_extension("args"));
    command.args(arguments.unwrap_or_default().split_whitespace());
    command.env("CUPTI_REPLAY", capture);
    command.env("CUPTI_PATH", "/no/such/folder");
    Libcuda::Absent.select(command.env("RUST_BACKTRACE", "0"))?;
    Ok(command)
}

#[test]
fn every_example_that_reads_results_replays_a_real_run() -> Result<()> {
    for (name, known) in KNOWN {
        let output = replay(name, &capture_of(name))?.output()?;
        let notice = format!("a capture of {name} on NVIDIA H");
        assert_contains(&String::from_utf8(output.stderr)?, &notice);
        assert!(output.status.success(), "{name}");
        assert_contains(&String::from_utf8(output.stdout)?, known);
    }
    let names = KNOWN
        .map(|(name, _)| name)
        .into_iter()
        .chain(WITHOUT_CAPTURE);
    assert_eq!(
        names.map(String::from).collect::<BTreeSet<_>>(),
        example_names()?
    );
    Ok(())
}

#[test]
fn samples_are_mapped_to_lines_as_the_book_shows() -> Result<()> {
    let name = "pc_sampling_lines";
    let printed = stdout_of(replay(name, &capture_of(name))?.current_dir(workspace()))?;
    let shown = fs::read_to_string(workspace().join(format!("book/src/output/{name}.txt")))?;
    assert_eq!(
        shown.split_once('\n').map(|(_, rest)| rest),
        Some(&*printed)
    );
    assert_contains(&printed, "case_study.cu:19  waits for memory");
    Ok(())
}

#[test]
fn a_replay_takes_flags_for_the_output_and_refuses_those_for_the_run() -> Result<()> {
    let memory_trace = || replay("memory_trace", &capture_of("memory_trace"));
    let report: serde_json::Value =
        serde_json::from_str(&stdout_of(memory_trace()?.arg("--json"))?)?;
    assert_eq!(report["leaks"][0]["bytes"], 3_000_001);

    let error = error_of(memory_trace()?.arg("--no-leak"))?;
    assert_contains(&error, "memory_trace, no_leak was false, and is now true");
    Ok(())
}

#[test]
fn a_capture_of_other_results_is_refused() -> Result<()> {
    let error = error_of(&mut replay("first_counter", &capture_of("first_trace"))?)?;
    assert_contains(
        &error,
        "its results, from first_trace, are not what this program reads",
    );

    // Both programs read a trace, and this one would find no leak in it.
    let error = error_of(&mut replay("memory_trace", &capture_of("first_trace"))?)?;
    assert_contains(&error, "other options: in that run of first_trace");
    Ok(())
}

#[test]
fn a_replay_is_not_saved_as_a_run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut command = replay("first_trace", &capture_of("first_trace"))?;
    let error = error_of(command.env("CUPTI_CAPTURE", scratch.path().join("new.json")))?;
    assert_contains(&error, "CUPTI_CAPTURE and CUPTI_REPLAY are both set");
    assert_eq!(fs::read_dir(&scratch)?.count(), 0);
    Ok(())
}

#[test]
fn make_replay_names_the_examples_that_have_a_capture() -> Result<()> {
    for name in [
        "",
        "callback_event",
        "*",
        "../captures/first_trace",
        "a b'$(error)",
    ] {
        let mut make = Command::new("make");
        make.current_dir(workspace());
        let output = make.args(["replay", &format!("EXAMPLE={name}")]).output()?;
        assert!(!output.status.success());
        assert_contains(&String::from_utf8(output.stderr)?, "\n  first_trace\n");
    }
    Ok(())
}
