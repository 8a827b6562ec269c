use std::process::Command;

use anyhow::Result;
use fixtures::{Case, NotRun, stdout_of};
use regex_lite::Regex;

use crate::device::gpu;
use crate::example::{Example, run_json};
use crate::tolerance::assert_spun_for;

pub const EXAMPLE: Example = Example {
    name: "kernel_timing",
    cases,
    captures: &[("kernel_timing", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["kernel_timing":
        only_the_gpus_time_counts,
        the_benchmark_reports_the_gpus_time,
    ]
}

/// The chapter's benchmark. Its test is among the example's.
pub const BENCHMARK: Example = Example {
    name: "gpu_time",
    cases: Vec::new,
    captures: &[("gpu_time", &[])],
};
pub const BENCHMARK_COMMAND: &str = "cargo bench --bench gpu_time --features criterion";

pub fn run_benchmark() -> Result<String> {
    gpu()?;
    let Ok(program) = fixtures::example(BENCHMARK.name) else {
        return Err(NotRun::because("is built only for the GPU bundle"));
    };
    // With no earlier results there, it has nothing to compare with.
    let (results, mut command) = (tempfile::tempdir()?, Command::new(program));
    stdout_of(command.arg("--bench").env("CRITERION_HOME", results.path()))
}

fn only_the_gpus_time_counts() -> Result<()> {
    let report = run_json("kernel_timing", &[])?;
    let us = |row: usize, clock: &str| report["rows"][row][clock].as_f64().unwrap() / 1e3;
    assert_spun_for(us(0, "gpu_ns"), 5.0);
    assert_spun_for(us(1, "gpu_ns"), 5.0);
    assert_spun_for(us(2, "gpu_ns"), 500.0);
    // The delay was there, and the other two clocks took it for the kernel's.
    assert!(
        us(1, "events_ns") > 200.0 && us(1, "host_ns") > 205.0,
        "{report:#}"
    );
    Ok(())
}

fn the_benchmark_reports_the_gpus_time() -> Result<()> {
    let output = run_benchmark()?;
    let estimate = Regex::new(r"spin/(\d+) +time: +\[\S+ µs (\S+) µs")?;
    let estimates: Vec<_> = estimate.captures_iter(&output).collect();
    assert_eq!(estimates.len(), 2, "{output}");
    for found in estimates {
        assert_spun_for(found[2].parse()?, found[1].parse()?);
    }
    Ok(())
}
