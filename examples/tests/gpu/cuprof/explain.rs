//! `--explain`, on kernels whose causes of slowness are known.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use fixtures::{Case, Cuprof, NotRun, Report, assert_contains, stdout_of};
use serde_json::{Value, json};

use super::json::number;
use super::{nvcc, python};
use crate::device::gpu;
use crate::ncu;
use crate::tolerance::assert_near;

pub const CAUSES: &str = include_str!("../../../../cuprof/tests/programs/causes.cu");
const PRODUCTS: &str = include_str!("../../../../cuprof/tests/programs/products.cu");
const CLUSTERS: &str = include_str!("../../../../cuprof/tests/programs/clusters.cu");
const SPILLS: &str = include_str!("../../../../cuprof/tests/programs/triton_spills.py");
const TRAINING: &str = include_str!("../../../../cuprof/samples/train.py");

/// Each slow kernel, its cause, and the metrics that the cause's rule rests on.
#[rustfmt::skip]
const PLANTED: [(&str, &str, &[&str]); 10] = [
    ("uncoalesced", "uncoalesced_access", &[
        "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
        "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
        "sm__sass_data_bytes_mem_global.sum",
    ]),
    ("conflicting", "bank_conflicts", &[
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
        "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    ]),
    ("spilling", "register_spills", &[
        "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
        "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    ]),
    ("contended", "atomics", &["lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed"]),
    ("doubles", "fp64", &["sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed"]),
    ("divergent", "divergence", &[
        "smsp__inst_executed.sum",
        "smsp__thread_inst_executed_pred_on.sum",
        "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    ]),
    ("scalarProduct", "unused_tensor_cores", &[
        "sm__sass_thread_inst_executed_op_ffma_pred_on.sum",
        "sm__cycles_elapsed.sum",
    ]),
    ("crowded", "low_occupancy", &[
        "sm__warps_active.avg.pct_of_peak_sustained_active",
        "sm__ctas_active.avg.per_cycle_active",
    ]),
    ("oneWaveAndABit", "partial_wave", &["sm__cycles_active.avg", "sm__cycles_active.max"]),
    ("fewBlocks", "small_grid", &["sm__ctas_launched.sum"]),
];

pub fn cases() -> Vec<Case> {
    let of_nvcc = fixtures::cases!["cuprof_kernels":
        each_planted_cause_comes_first_on_its_line_and_ncu_agrees,
        the_fixed_kernels_have_no_cause,
        a_graphs_kernels_are_sampled,
        products_have_their_flops_and_are_fine,
        a_collective_is_left_alone_and_threads_are_not_harmed,
        #[shared] occupancy_with_clusters_is_the_drivers,
    ];
    let of_python = fixtures::cases!["cuprof_kernels_python":
        tritons_spills_are_found_on_a_python_line,
        a_training_steps_heaviest_kernels_are_explained,
    ];
    of_nvcc.into_iter().chain(of_python).collect()
}

pub fn causes() -> Result<PathBuf> {
    nvcc::compile(CAUSES, &["-lineinfo"])
}

/// Does what `explain_unchanged` does, and checks that the report has no warning.
fn explain(program: PathBuf, arguments: &[&str]) -> Result<Report> {
    let report = explain_unchanged(program, arguments)?;
    report.assert_whole();
    Ok(report)
}

/// Explains a program, and checks that it prints what it does alone.
fn explain_unchanged(program: PathBuf, arguments: &[&str]) -> Result<Report> {
    let cuprof = Cuprof::new()?;
    let printed = stdout_of(cuprof.record(&["--explain"])?.arg(&program).args(arguments))?;
    assert_eq!(printed, stdout_of(Command::new(program).args(arguments))?);
    cuprof.report(&[])
}

fn named<'a>(report: &'a Report, table: &str, name: &str) -> Result<&'a Value> {
    let row = report.rows(table).iter().find(|row| row["name"] == name);
    row.with_context(|| format!("{table} lacks {name}: {}", report.column(table, "name")))
}

/// Checks the hottest line of a kernel whose cause is marked on a line.
fn assert_marked_line_is_first(row: &Value, cause: &str) -> Result<()> {
    let mark = format!("// {cause}");
    if CAUSES.contains(&mark) {
        let text = row["hot_lines"][0]["text"].as_str();
        assert_contains(text.with_context(|| format!("{row:#}"))?, &mark);
    }
    Ok(())
}

fn each_planted_cause_comes_first_on_its_line_and_ncu_agrees() -> Result<()> {
    let report = explain(causes()?, &["slow"])?;
    for (kernel, cause, _) in PLANTED {
        let row = named(&report, "explanations", kernel)?;
        assert_eq!(row["diagnosis"]["causes"][0]["kind"], cause, "{row:#}");
        assert_marked_line_is_first(row, cause)?;
    }

    let metrics: Vec<&str> = PLANTED.iter().flat_map(|row| row.2).copied().collect();
    let mut program = Command::new(causes()?);
    let theirs = ncu::ask(&metrics, PLANTED.len(), program.arg("slow"))?;
    for (kernel, _, metrics) in PLANTED {
        let ours = Report(named(&report, "measurements", kernel)?.clone());
        for metric in metrics {
            let ours = number(&named(&ours, "metrics", metric)?["mean"])?;
            let theirs = *theirs.get(&format!("{kernel} {metric}")).context(*metric)?;
            println!("{kernel} {metric}: {ours} here, {theirs} by ncu");
            assert_near(ours, theirs, 5.0);
        }
    }
    Ok(())
}

fn the_fixed_kernels_have_no_cause() -> Result<()> {
    let report = explain(causes()?, &["fixed"])?;
    assert_eq!(report.rows("explanations").len(), 10, "{report}");
    for row in report.rows("explanations") {
        assert_eq!(row["diagnosis"]["causes"], json!([]), "{row:#}");
    }
    Ok(())
}

fn a_graphs_kernels_are_sampled() -> Result<()> {
    let report = explain(causes()?, &["graph"])?;
    assert_eq!(report.0["unexplained"], json!([]));
    named(&report, "explanations", "scalarProduct")?;
    for (kernel, cause, _) in PLANTED {
        if let Ok(row) = named(&report, "explanations", kernel) {
            assert_eq!(row["diagnosis"], Value::Null);
            assert_marked_line_is_first(row, cause)?;
        }
    }
    Ok(())
}

fn products_have_their_flops_and_are_fine() -> Result<()> {
    let report = explain(nvcc::compile(PRODUCTS, &["-lcublas"])?, &[])?;
    let rows = report.rows("explanations");
    for precision in ["FP32", "TF32 tensor", "BF16 tensor"] {
        let is_product = |row: &&Value| row["diagnosis"]["arithmetic"][0]["name"] == precision;
        let row = rows.iter().find(is_product).context(precision)?;
        let diagnosis = &row["diagnosis"];
        assert_eq!(diagnosis["fine"], true, "{row:#}");
        let expected = 2.0 * 4096f64.powi(3) / (number(&diagnosis["duration_ns"])? / 1e9);
        let rate = &diagnosis["arithmetic"][0];
        assert_near(number(&rate["per_second"])?, expected, 5.0);
        assert_near(expected, number(&rate["peak_per_second"])?, 45.0);
        // cuBLAS has stalls, and no lines.
        assert!(
            row["stalls"].is_array() && row["hot_lines"] == json!([]),
            "{row:#}"
        );
    }
    let copy = &named(&report, "explanations", "copy")?["diagnosis"];
    assert_eq!(
        json!([copy["fine"], copy["saturated_unit"]]),
        json!([true, "dram"])
    );
    assert_near(
        number(&copy["dram"]["count"])?,
        f64::from(1 << 30) * 2.0,
        5.0,
    );
    Ok(())
}

/// If it were measured, the collective's kernel would wait for ever for the next kernel.
fn a_collective_is_left_alone_and_threads_are_not_harmed() -> Result<()> {
    let report = explain_unchanged(nvcc::program()?, &["collective"])?;
    report.assert_complete_with_warning("a collective may have been waiting");
    assert_eq!(report.column("explanations", "name"), json!(["release"]));
    let report = explain(nvcc::program()?, &["bystanders"])?;
    named(&report, "explanations", "spin").map(drop)
}

fn occupancy_with_clusters_is_the_drivers() -> Result<()> {
    if gpu()?.compute_capability().major() < 9 {
        return Err(NotRun::because("needs a GPU with clusters"));
    }
    let (program, cuprof) = (nvcc::compile(CLUSTERS, &[])?, Cuprof::new()?);
    let printed = stdout_of(cuprof.record(&[])?.arg(program))?;
    let report = cuprof.report(&[])?;
    assert_eq!(printed.lines().count(), 4);
    for (name, percent) in printed.lines().filter_map(|line| line.split_once(": ")) {
        let occupancy = &named(&report, "kernels", name)?["occupancy"];
        assert_near(number(&occupancy["percent"])?, percent.parse()?, 0.01);
    }
    assert_contains(
        &report.column("kernels", "occupancy").to_string(),
        "clusters",
    );
    Ok(())
}

/// Returns the report, and what the program printed.
fn explain_python(module: &str, source: &str) -> Result<(Cuprof, String)> {
    let cuprof = python::prepare(module, source)?;
    let printed = stdout_of(cuprof.record(&["--explain"])?.args(["python3", "work.py"]))?;
    cuprof.report(&[])?.assert_whole();
    Ok((cuprof, printed))
}

fn tritons_spills_are_found_on_a_python_line() -> Result<()> {
    let report = explain_python("triton", SPILLS)?.0.report(&[])?;
    let variant = |threads: u32| {
        let mut rows = report.rows("explanations").iter();
        rows.find(|row| row["name"] == "product" && row["block"][0] == threads)
            .with_context(|| report.to_string())
    };
    let (slow, fixed) = (variant(128)?, variant(256)?);
    let first_cause = &slow["diagnosis"]["causes"][0]["kind"];
    assert_eq!(first_cause, "register_spills", "{slow:#}");
    let file = slow["hot_lines"][0]["file"].to_string();
    assert_contains(&file, "work.py");
    assert_eq!(fixed["diagnosis"]["causes"], json!([]), "{fixed:#}");
    Ok(())
}

fn a_training_steps_heaviest_kernels_are_explained() -> Result<()> {
    let (cuprof, printed) = explain_python("torch", TRAINING)?;
    let mut alone = Command::new("python3");
    let alone = stdout_of(alone.arg("work.py").current_dir(cuprof.folder()))?;
    assert_eq!(printed, alone);
    let report = cuprof.report(&[])?;
    for row in report.rows("explanations") {
        println!("{}: {}", row["label"], row["diagnosis"]["arithmetic"]);
    }
    let heaviest = &report.0["steady"]["kernels"];
    for index in 0..4 {
        let name = heaviest[index]["name"]
            .as_str()
            .context("no steady steps")?;
        let row = named(&report, "explanations", name)?;
        assert!(
            row["diagnosis"].is_object() && row["stalls"].is_array(),
            "{row:#}"
        );
    }
    Ok(())
}
