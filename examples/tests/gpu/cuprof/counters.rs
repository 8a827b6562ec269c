//! `--metrics` and `--sample`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use fixtures::{Case, Cuprof, Report, assert_contains, stdout_of};
use serde_json::{Value, json};

use super::json::number;
use super::python::PYTORCH;
use super::{nvcc, python};
use crate::device::gpu;
use crate::tolerance::assert_near;

const BOUNDS: &str = include_str!("../../../../cuprof/samples/bounds.py");

pub fn cases() -> Vec<Case> {
    let of_nvcc = fixtures::cases!["cuprof_counters":
        fmas_are_exact_and_the_program_computes_the_same,
        kernels_that_are_not_chosen_keep_their_records,
        other_threads_are_not_harmed_and_not_counted,
        a_collective_is_skipped_and_so_ends,
        samples_add_up_to_the_blocks_that_were_launched,
        without_root_it_works_or_says_so_first,
    ];
    let of_python = fixtures::cases!["cuprof_python":
        a_product_is_compute_bound_and_a_large_addition_memory_bound,
        samples_tell_a_product_from_an_addition,
        measuring_leaves_a_graphs_capture_alone,
    ];
    of_nvcc.into_iter().chain(of_python).collect()
}

/// Returns the mean of one of a row's metrics.
fn mean(measurement: &Value, metric: &str) -> Result<f64> {
    number(&Report(measurement.clone()).row("metrics", metric)?["mean"])
}

fn fmas_are_exact_and_the_program_computes_the_same() -> Result<()> {
    let flags = ["--metrics", "flop_count_sp_fma", "--launch-limit", "2"];
    let (cuprof, printed) = nvcc::record(&flags, &["arithmetic"])?;
    assert_eq!(printed.trim(), (5 * (4096 + 100)).to_string());
    let report = cuprof.report(&[])?;
    report.assert_whole();

    let [large, spin, small] = report.rows("measurements") else {
        panic!("{report}");
    };
    assert_eq!(mean(large, "fma")?, (4096u64 << 22) as f64);
    assert_eq!(mean(small, "fma")?, 32.0 * 100.0);
    assert_eq!(mean(spin, "fma")?, 0.0);
    let column = |name| report.column("measurements", name);
    assert_eq!(column("bound"), json!(["compute", "latency", "latency"]));
    assert_eq!(column("measured"), json!([2, 2, 2]));
    // Each launch counts once and with its own time, measured or not.
    assert_eq!(report.column("kernels", "count"), json!([10, 5, 6]));
    assert_near(number(&spin["total_ns"])?, 5.0 * 200e3, 2.0);
    assert_eq!(report.row("ranges", "step")?["kernels"], 15);
    Ok(())
}

/// The other kernels are still running when the next measurement starts.
fn kernels_that_are_not_chosen_keep_their_records() -> Result<()> {
    let flags = ["--metrics", "flop_count_sp", "--kernel", "spin"];
    let report = nvcc::record(&flags, &["pair", "100"])?.0.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("measurements", "name"), json!(["spin"]));
    assert_eq!(report.column("kernels", "count"), json!([100, 100]));
    let other = report.row("kernels", "multiplyAdd")?;
    assert_near(
        number(&other["p99_ns"])?,
        number(&other["median_ns"])?,
        10.0,
    );
    Ok(())
}

fn other_threads_are_not_harmed_and_not_counted() -> Result<()> {
    let flags = [
        "--metrics",
        "sm_cta_launched,flop_count_sp", // An unloaded module spoils only a `sass` metric.
        "--kernel",
        "spin",
        "--launch-limit",
        "1",
    ];
    let (cuprof, wrong) = nvcc::record(&flags, &["bystanders"])?;
    assert_eq!(wrong.trim(), "0");
    let report = cuprof.report(&[])?;
    report.assert_whole();
    // A launch that meets a capture just as it begins is not measured.
    assert!(report.rows("measurements").len() >= 6, "{report}");
    for row in report.rows("measurements") {
        assert_eq!(mean(row, "sm_cta_launched")?, number(&row["grid"][0])?);
    }
    Ok(())
}

/// If it were measured, the collective's kernel would wait for ever for the next kernel.
fn a_collective_is_skipped_and_so_ends() -> Result<()> {
    let flags = ["--metrics", "sm_cta_launched", "--launch-limit", "1"];
    let report = nvcc::record(&flags, &["collective"])?.0.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("measurements", "name"), json!(["release"]));
    assert_eq!(report.row("kernels", "nccl")?["count"], 1);
    Ok(())
}

fn samples_add_up_to_the_blocks_that_were_launched() -> Result<()> {
    let (cuprof, _) = nvcc::record(&["--sample", "sm_cta_launched"], &["pair", "200"])?;
    let report = cuprof.report(&["--range", "step"])?;
    report.assert_whole();
    let row = report.row("samples", "sm_cta_launched")?;
    let blocks = number(&row["mean"])? * number(&row["count"])?;
    assert_near(blocks, 100.0 * (4096.0 + 1000.0), 1.0);
    Ok(())
}

/// The driver's setting decides whether a user who is not root may read counters.
fn without_root_it_works_or_says_so_first() -> Result<()> {
    gpu()?;
    let cuprof = Cuprof::new()?;
    fs::set_permissions(cuprof.folder(), fs::Permissions::from_mode(0o777))?;
    let is_for_everyone = fixtures::are_counters_for_everyone()?;
    for flag in ["--metrics", "--sample"] {
        let mut command = cuprof.record(&[flag, "sm_cta_launched"])?;
        let output = fixtures::output_without_root(command.args(["echo", "ran"]))?;
        assert_eq!(output.stdout == b"ran\n", is_for_everyone, "{output:?}");
        if !is_for_everyone {
            let stderr = String::from_utf8(output.stderr)?;
            assert_contains(&stderr, "NVreg_RestrictProfilingToAdminUsers=0");
        }
    }
    Ok(())
}

fn record_pytorch(source: &str, flags: &[&str], arguments: &[&str]) -> Result<Cuprof> {
    let cuprof = python::prepare("torch", source)?;
    stdout_of(
        cuprof
            .record(flags)?
            .args(["python3", "work.py"])
            .args(arguments),
    )?;
    cuprof.report(&[])?.assert_whole();
    Ok(cuprof)
}

fn a_product_is_compute_bound_and_a_large_addition_memory_bound() -> Result<()> {
    let cuprof = record_pytorch(BOUNDS, &["--metrics", "memory", "--launch-limit", "1"], &[])?;
    let top = |range| -> Result<Value> {
        let report = cuprof.report(&["--range", range])?;
        report.rows("measurements").first().cloned().context(range)
    };
    assert_eq!(top("product")?["bound"], "compute");
    assert_eq!(top("small additions")?["bound"], "latency");
    let addition = top("large addition")?;
    assert_eq!(addition["bound"], "memory");
    assert_near(mean(&addition, "dram_read_bytes")?, f64::from(1 << 30), 2.0);
    Ok(())
}

fn samples_tell_a_product_from_an_addition() -> Result<()> {
    let cuprof = record_pytorch(BOUNDS, &["--sample", "dram_read_bytes,compute"], &[])?;
    let product = cuprof.report(&["--range", "product"])?;
    let addition = cuprof.report(&["--range", "large addition"])?;
    let field = |report: &Report, metric, name| number(&report.row("samples", metric)?[name]);
    let read = field(&addition, "dram", "mean")? * field(&addition, "dram", "count")?;
    assert_near(read, 120.0 * f64::from(1 << 30), 3.0);
    let [busy, idle] = [&product, &addition].map(|report| field(report, "inst_executed", "mean"));
    assert!(busy? > 3.0 * idle?, "{product}{addition}");
    Ok(())
}

fn measuring_leaves_a_graphs_capture_alone() -> Result<()> {
    let report = record_pytorch(PYTORCH, &["--metrics", "ipc"], &["graphs"])?.report(&[])?;
    assert_eq!(report.column("graphs", "kernels"), json!([60]));
    report.row("measurements", "FillFunctor").map(drop)
}
