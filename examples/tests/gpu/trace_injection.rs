use std::process::{Command, Output};

use anyhow::{Result, ensure};
use fixtures::{Case, assert_contains};
use serde_json::{Value, json};

use crate::{Example, gpu};

pub const EXAMPLE: Example = Example {
    name: "trace_injection",
    cases,
    captures: &[("trace_injection", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["trace_injection":
        an_unchanged_programs_launches_are_counted,
        with_no_cupti_it_says_so_and_the_program_runs_on,
    ]
}

pub const COMMAND: &str = "CUDA_INJECTION64_PATH=$PWD/target/debug/examples/libtrace_injection.so \
                           cargo run --example case_study";

/// Left to itself, the case study does not use CUPTI.
fn inject(variables: &[(&str, &str)]) -> Result<(String, String)> {
    gpu()?;
    let mut command = Command::new(fixtures::example("case_study")?);
    command.env(
        "CUDA_INJECTION64_PATH",
        fixtures::example("libtrace_injection.so")?,
    );
    let Output {
        status,
        stdout,
        stderr,
    } = command.envs(variables.iter().copied()).output()?;
    let (stdout, stderr) = (String::from_utf8(stdout)?, String::from_utf8(stderr)?);
    ensure!(status.success(), "{status}:\n{stdout}{stderr}");
    Ok((stdout, stderr))
}

pub fn capture() -> Result<String> {
    inject(&[]).map(|(stdout, stderr)| stdout + &stderr)
}

fn an_unchanged_programs_launches_are_counted() -> Result<()> {
    let (stdout, stderr) = inject(&[("TRACE_INJECTION_JSON", "1")])?;
    assert_eq!(stdout.lines().count(), 5, "{stdout}");
    let report: Value = serde_json::from_str(&stderr)?;
    // Seven rounds of four versions, with a hundred steps each. Two versions share a kernel.
    assert_eq!(
        json!([report["launches"], report["lost"]]),
        json!([2800, "nothing"])
    );
    let kernels = report["kernels"].as_array().unwrap().iter();
    assert!(
        kernels.map(|kernel| &kernel["count"]).eq(&[1400, 700, 700]),
        "{report:#}"
    );
    Ok(())
}

fn with_no_cupti_it_says_so_and_the_program_runs_on() -> Result<()> {
    let (stdout, stderr) = inject(&[("CUPTI_PATH", "/no/such/folder")])?;
    assert_eq!(stdout.lines().count(), 5, "{stdout}");
    assert_contains(
        &stderr,
        "the program runs untraced: CUPTI_PATH does not name",
    );
    Ok(())
}
