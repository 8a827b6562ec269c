//! The runs that `make replay` shows, and tests that a replay prints what its run printed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fixtures::{Case, NotRun, stdout_of};

use crate::example::require_machine_for;
use crate::{event_sampling, openacc_trace, pc_sampling_continuous, profiler_steps};

pub const GROUP: &str = "replay";

/// These examples only trace, so they share the GPU. The arguments keep a capture small.
const TRACING: [(&str, &[&str]); 10] = [
    ("first_trace", &[]),
    ("activity_trace", &[]),
    ("activity_trace_async", &["--launches", "400"]),
    ("nvtx_ranges", &[]),
    ("nvtx_payloads", &[]),
    ("pinned_copies", &[]),
    ("external_correlation", &[]),
    ("cuda_graphs_trace", &["--launches", "100"]),
    ("memory_trace", &[]),
    ("openacc_trace", &[]),
];
const OTHERS: [(&str, &[&str]); 14] = [
    ("first_counter", &[]),
    ("partial_warps", &[]),
    ("unified_memory", &[]),
    ("kernel_timing", &[]),
    ("checkpoint_replay", &[]),
    ("autorange_profiling", &[]),
    ("userrange_profiling", &[]),
    ("concurrent_profiling", &[]),
    ("event_sampling", &[]),
    ("event_multi_gpu", &[]),
    ("nvlink_bandwidth", &[]),
    ("pc_sampling", &[]),
    ("sass_source_map", &[]),
    ("user_defined_records", &[]),
];

pub fn cases() -> Vec<Case> {
    let case = |(name, arguments)| {
        Case::new(format!("{GROUP}::{name}"), move || {
            prints_what_the_run_printed(name, arguments)
        })
    };
    let shared = TRACING.map(case).map(Case::shared);
    shared.into_iter().chain(OTHERS.map(case)).collect()
}

/// Writes `NAME.json` for each wanted example, and `NAME.args` if its run has arguments.
pub fn write_captures(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    fs::create_dir_all(folder)?;
    if is_wanted(pc_sampling_continuous::READER) {
        pc_sampling_continuous::write_samples(folder)?;
    }
    // The last program's capture is for `cupti-host`.
    for (name, arguments) in TRACING
        .into_iter()
        .chain(OTHERS)
        .chain([(profiler_steps::PROGRAM, &[][..])])
    {
        if !is_wanted(name) {
            continue;
        }
        if let Err(error) = require_machine_for(name) {
            println!(
                "{name}: not captured for replay: {}",
                error.downcast::<NotRun>()?
            );
            continue;
        }
        let path = folder.join(format!("{name}.json"));
        stdout_of(example(name, arguments)?.env("CUPTI_CAPTURE", &path))?;
        if !arguments.is_empty() {
            fs::write(path.with_extension("args"), arguments.join(" ") + "\n")?;
        }
        println!("{name}: captured for replay");
    }
    Ok(())
}

fn example(name: &str, arguments: &[&str]) -> Result<Command> {
    require_machine_for(name)?;
    if name == openacc_trace::EXAMPLE.name {
        openacc_trace::example()?;
    }
    let mut command = Command::new(fixtures::example(name)?);
    command.args(arguments);
    Ok(command)
}

fn prints_what_the_run_printed(name: &str, arguments: &[&str]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("capture.json");
    let mut command = example(name, arguments)?;
    if name == event_sampling::EXAMPLE.name {
        command.args(event_sampling::PERCENTAGES);
    }
    // JSON has every digit. The first programs take no flags, and ignore this one.
    command.arg("--json");
    let run = stdout_of(command.env("CUPTI_CAPTURE", &path))?;

    command.env_remove("CUPTI_CAPTURE");
    command.env("CUDA_VISIBLE_DEVICES", "");
    command.env("CUPTI_PATH", scratch.path().join("no-cupti"));
    assert_eq!(stdout_of(command.env("CUPTI_REPLAY", &path))?, run);
    Ok(())
}
