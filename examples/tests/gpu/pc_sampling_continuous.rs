use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cupti_safe::{Library, Version};
use fixtures::{Case, assert_contains, stdout_of};
use serde_json::Value;

use crate::cuprof::explain::{CAUSES, causes};
use crate::device::gpu;
use crate::example::Example;
use crate::trace_injection::EXIT_FLAG;

const NAME: &str = "pc_sampling_continuous";
/// The program of the second step.
pub const READER: &str = "pc_sampling_lines";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

pub const COMMAND: &str = "CUDA_INJECTION64_PATH=$PWD/target/debug/examples/libpc_sampling_continuous.so \
                           cargo run --example case_study";

fn cases() -> Vec<Case> {
    fixtures::cases!["pc_sampling_continuous":
        an_unchanged_programs_samples_are_on_its_lines,
        a_graphs_kernels_have_their_lines_or_an_error_says_why_not,
        a_program_may_exit_with_its_context_alive,
    ]
}

/// Runs `command` in `folder`. Returns all that it printed, and its file of samples.
fn sample(mut command: Command, folder: &Path) -> Result<(String, PathBuf)> {
    gpu()?;
    let library = fixtures::example("libpc_sampling_continuous.so")?;
    let output = (command.env("CUDA_INJECTION64_PATH", library))
        .current_dir(folder)
        .output()?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "{}:\n{printed}", output.status);
    let file = fs::read_dir(folder)?.next();
    let file = file.with_context(|| printed.clone())??.path();
    Ok((printed, file))
}

fn sample_case_study(folder: &Path) -> Result<(String, PathBuf)> {
    sample(Command::new(fixtures::example("case_study")?), folder)
}

pub fn capture() -> Result<String> {
    Ok(sample_case_study(tempfile::tempdir()?.path())?.0)
}

/// Writes the file that the book's second step reads.
pub fn write_samples(folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (_, file) = sample_case_study(scratch.path())?;
    fs::copy(file, folder.join(format!("{READER}.json")))?;
    let arguments = format!("captures/{READER}.json\n");
    Ok(fs::write(folder.join(format!("{READER}.args")), arguments)?)
}

/// The second step gets no CUPTI and no GPU.
fn lines_of(file: &Path) -> Result<Value> {
    let mut command = Command::new(fixtures::example(READER)?);
    command.env("CUPTI_PATH", "/no/such/folder");
    command.env("CUDA_VISIBLE_DEVICES", "");
    let printed = stdout_of(command.arg(file).arg("--json"))?;
    Ok(serde_json::from_str(&printed)?)
}

fn an_unchanged_programs_samples_are_on_its_lines() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (printed, file) = sample_case_study(scratch.path())?;
    assert_eq!(printed.matches(NAME).count(), 1, "{printed}");
    let report = lines_of(&file)?;
    let kernels = report["kernels"].as_array().context("kernels")?;
    assert_eq!(kernels.len(), 3, "{report:#}");
    let mut on_kernels = 0;
    for kernel in kernels {
        on_kernels += kernel["samples"].as_u64().context("samples")?;
        let file = kernel["lines"][0]["file"].as_str().context("file")?;
        assert!(file.ends_with("case_study.cu"), "{kernel:#}");
    }
    let total = report["samples"].as_u64().context("samples")?;
    assert!((total * 9 / 10..=total).contains(&on_kernels), "{report:#}");
    Ok(())
}

fn a_graphs_kernels_have_their_lines_or_an_error_says_why_not() -> Result<()> {
    let (mut command, scratch) = (Command::new(causes()?), tempfile::tempdir()?);
    command.arg("graph");
    let (printed, file) = sample(command, scratch.path())?;
    let report = lines_of(&file)?;
    if Library::load()?.version() < Version::new(13, 0) && report["samples"] == 0 {
        assert_contains(&printed, "Before CUPTI 13, launch it outside a graph");
        return Ok(());
    }
    let kernels = report["kernels"].as_array().context("kernels")?;
    for (name, mark) in [("contended", "// atomics"), ("divergent", "// divergence")] {
        let kernel = kernels.iter().find(|kernel| kernel["name"] == name);
        let kernel = kernel.with_context(|| format!("no {name} in {report:#}"))?;
        let index = CAUSES.lines().position(|line| line.ends_with(mark));
        assert_eq!(
            kernel["lines"][0]["line"],
            index.context(mark)? + 1,
            "{kernel:#}"
        );
    }
    Ok(())
}

/// The program's ten kernels take 10 ms each, and it exits before the first read after its start.
fn a_program_may_exit_with_its_context_alive() -> Result<()> {
    let (mut command, scratch) = (Command::new(env::current_exe()?), tempfile::tempdir()?);
    command.args([EXIT_FLAG, "waiting"]);
    let (printed, file) = sample(command, scratch.path())?;
    assert_eq!(printed.matches(NAME).count(), 1, "{printed}");
    let report = lines_of(&file)?;
    assert!(
        report["kernels"][0]["samples"].as_u64() > Some(1000),
        "{report:#}"
    );
    Ok(())
}
