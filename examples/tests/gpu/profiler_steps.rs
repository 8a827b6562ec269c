//! The five steps of "Build a profiler", injected into real programs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fixtures::{Case, assert_contains};
use serde_json::Value;

use crate::cuprof::{nvcc, python};
use crate::device::gpu;

pub const PROGRAM: &str = "toy_training";

pub fn cases() -> Vec<Case> {
    fixtures::cases!["profiler_steps":
        #[shared] each_kernel_is_counted_and_charged_to_its_range,
        the_chosen_kernels_counter_is_what_a_range_profiler_reads,
        #[shared] the_timeline_has_each_range_call_and_kernel,
        #[shared] a_cpp_programs_ranges_reach_the_tool,
        #[shared, slow] pytorchs_ranges_reach_the_tool,
    ]
}

/// Runs `program` with a step injected, and returns what the step printed.
fn profile(step: u8, program: &mut Command) -> Result<String> {
    gpu()?;
    let library = fixtures::example(&format!("libstep{step}.so"))?;
    program.env("CUDA_INJECTION64_PATH", &library);
    let output = program.env("NVTX_INJECTION64_PATH", &library).output()?;
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stderr)?)
}

fn toy_training() -> Result<Command> {
    Ok(Command::new(fixtures::example(PROGRAM)?))
}

/// Returns each row of a report as `range: launches x kernel`, sorted.
fn rows(report: &str) -> Vec<String> {
    let (mut range, mut rows) = ("", Vec::new());
    for line in report.lines() {
        match line
            .trim_start()
            .split_once(' ')
            .filter(|_| line.contains(" x "))
        {
            Some((_time, rest)) => rows.push(format!("{range}: {}", rest.trim_start())),
            None => range = line,
        }
    }
    rows.sort();
    rows
}

const BY_RANGE: [&str; 7] = [
    "(no range): 1 x fill",
    "step/backward: 3 x relu_grad",
    "step/backward: 6 x matmul",
    "step/forward: 3 x fill",
    "step/forward: 3 x matmul",
    "step/forward: 3 x relu",
    "step: 3 x sgd",
];

fn each_kernel_is_counted_and_charged_to_its_range() -> Result<()> {
    assert_eq!(
        profile(1, &mut toy_training()?)?,
        "22 kernels ran\nlost: nothing\n"
    );
    let totals = [
        ": 3 x relu",
        ": 3 x relu_grad",
        ": 3 x sgd",
        ": 4 x fill",
        ": 9 x matmul",
    ];
    assert_eq!(rows(&profile(2, &mut toy_training()?)?), totals);
    let report = profile(3, &mut toy_training()?)?;
    assert_eq!(rows(&report), BY_RANGE);
    assert!(report.ends_with("lost: nothing\n"), "{report}");
    Ok(())
}

fn the_chosen_kernels_counter_is_what_a_range_profiler_reads() -> Result<()> {
    use cupti_safe::activity::TraceLog;
    use cupti_safe::range_profiler::Profile;

    let report = profile(4, toy_training()?.env("PROFILER_KERNEL", "matmul"))?;
    // CUPTI 13.5 runs a kernel of its own when a range profiler starts.
    let mut of_program = rows(&report);
    of_program.retain(|row| !row.contains("WaitNs"));
    assert_eq!(of_program, BY_RANGE);
    let capture = tempfile::NamedTempFile::new()?;
    fixtures::stdout_of(toy_training()?.env("CUPTI_CAPTURE", capture.path()))?;
    let (_, counts): (TraceLog, Profile) = cupti_safe::capture::load(&capture)?.into_results();
    let value = counts.ranges()[2]
        .readings()
        .value("smsp__inst_executed.sum")?;
    // Each of 8192 warps needs an instruction for each of its 512 products.
    assert!(value > 8192.0 * 512.0);
    assert_contains(
        &report,
        &format!("matmul: {{\"smsp__inst_executed.sum\": Some({value:?})}}\n"),
    );
    assert_eq!(report.matches("smsp__").count(), 1);
    Ok(())
}

/// Returns how many events of each name the one timeline in `folder` has.
fn events_in(folder: &Path) -> Result<BTreeMap<String, usize>> {
    let file = fs::read_dir(folder)?
        .next()
        .context("there is no timeline")??;
    let events: Vec<Value> = serde_json::from_slice(&fs::read(file.path())?)?;
    let mut counts = BTreeMap::new();
    for event in events.iter().filter(|event| event["ph"] == "X") {
        *counts
            .entry(event["name"].as_str().unwrap().into())
            .or_default() += 1;
    }
    Ok(counts)
}

fn the_timeline_has_each_range_call_and_kernel() -> Result<()> {
    let folder = tempfile::tempdir()?;
    profile(5, toy_training()?.current_dir(&folder))?;
    let counts = events_in(folder.path())?;
    let counts =
        ["step", "forward", "backward", "cuLaunchKernel", "matmul"].map(|name| counts[name]);
    assert_eq!(counts, [3, 3, 3, 22, 9]);
    Ok(())
}

/// The program has NVIDIA's own NVTX, and starts a range before its first CUDA call.
fn a_cpp_programs_ranges_reach_the_tool() -> Result<()> {
    let report = profile(3, Command::new(nvcc::program()?).arg("tour"))?;
    let expected = [
        "tour/step: 50 x spin",
        "tour/step: 50 x tick",
        "tour: 1 x spin",
        "tour: 1 x tick",
    ];
    let rows = rows(&report);
    let without_parameters: Vec<_> = rows
        .iter()
        .filter_map(|row| row.split('(').next())
        .collect();
    assert_eq!(without_parameters, expected, "{report}");
    assert!(report.ends_with("lost: nothing\n"), "{report}");
    Ok(())
}

fn pytorchs_ranges_reach_the_tool() -> Result<()> {
    let script = python::prepare("torch", python::PYTORCH)?;
    let mut python = Command::new("python3");
    let report = profile(
        3,
        python
            .current_dir(script.folder())
            .args(["work.py", "graphs"]),
    )?;
    let in_range: Vec<_> = rows(&report)
        .into_iter()
        .filter(|row| row.starts_with("measured: "))
        .collect();
    assert!(
        in_range.len() == 1 && in_range[0].starts_with("measured: 60 x "),
        "{report}"
    );
    Ok(())
}
