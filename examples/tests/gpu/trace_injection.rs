use std::env;
use std::process::{self, Command, Output};

use anyhow::{Result, ensure};
use fixtures::{Case, assert_contains, no_loss};
use serde_json::Value;

use crate::device::gpu;
use crate::example::Example;
use crate::library::Launcher;

pub const EXAMPLE: Example = Example {
    name: "trace_injection",
    cases,
    captures: &[("trace_injection", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["trace_injection":
        an_unchanged_programs_launches_are_counted,
        #[shared] a_program_may_exit_with_its_context_alive_and_busy,
        #[shared, slow] with_no_cupti_it_says_so_and_the_program_runs_on,
    ]
}

pub const COMMAND: &str = "CUDA_INJECTION64_PATH=$PWD/target/debug/examples/libtrace_injection.so \
                           cargo run --example case_study";

/// Left to itself, the case study does not use CUPTI.
fn inject(variables: &[(&str, &str)]) -> Result<(String, String)> {
    inject_into(
        &mut Command::new(fixtures::example("case_study")?),
        variables,
    )
}

fn inject_into(command: &mut Command, variables: &[(&str, &str)]) -> Result<(String, String)> {
    gpu()?;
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
    assert_eq!(report["launches"], 2800);
    assert_eq!(report["loss"], no_loss());
    let kernels = report["kernels"].as_array().unwrap().iter();
    assert!(
        kernels.map(|kernel| &kernel["count"]).eq(&[1400, 700, 700]),
        "{report:#}"
    );
    Ok(())
}

/// This flag makes this program launch ten kernels and exit with no cleaning up, as PyTorch does.
pub const EXIT_FLAG: &str = "--exit-abruptly";

pub fn exit_abruptly() -> Result<()> {
    let launcher = Launcher::new()?;
    let spin = launcher.spinner()?;
    (0..10).try_for_each(|_| spin(10_000))?;
    if env::args().any(|argument| argument == "waiting") {
        launcher.stream.synchronize()?;
    }
    process::exit(0)
}

fn a_program_may_exit_with_its_context_alive_and_busy() -> Result<()> {
    for how in ["waiting", "at once"] {
        let mut command = Command::new(env::current_exe()?);
        let (_, stderr) = inject_into(
            command.args([EXIT_FLAG, how]),
            &[("TRACE_INJECTION_JSON", "1")],
        )?;
        let report: Value = serde_json::from_str(&stderr)?;
        let is_whole = report["launches"] == 10
            && report["kernels"][0]["gpu_ns"].as_u64() >= Some(100_000_000);
        assert_eq!(is_whole, report["loss"] == no_loss(), "{report:#}");
        assert!(is_whole || how == "at once", "{report:#}");
    }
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
