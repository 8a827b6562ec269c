//! Which lines `cuprof` charges work to, in PyTorch, Triton and CUDA C++.

use std::process::Command;

use anyhow::{Context, Result};
use fixtures::{Case, Cuprof, Report, marked_line, stdout_of};
use serde_json::{Value, json};

use super::json::number;
use super::{nvcc, python};
use crate::tolerance::assert_near;

pub const PLANTED: &str = include_str!("../../../../cuprof/tests/programs/planted.py");
const NATIVE: &str = include_str!("../../../../cuprof/tests/programs/lines.cu");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_lines":
        #[shared, slow] each_forward_line_has_the_launches_that_torch_profiler_gives_it,
        #[shared, slow] the_line_that_leaks_tensors_is_the_top_row,
        #[shared, slow] a_compiled_kernel_has_its_operations_and_its_source_line,
        #[shared, slow] each_variant_of_a_triton_kernel_has_a_row,
        #[shared, slow] a_cpp_launch_is_charged_to_its_line,
    ]
}

pub fn marked(name: &str) -> Value {
    json!(marked_line(PLANTED, &format!("# mark: {name}")))
}

/// Returns the report of a job that needs no input, and what the job printed.
fn record(job: &str) -> Result<(Report, String)> {
    let cuprof = python::prepare("torch", PLANTED)?;
    let printed = stdout_of(python::python_under(&cuprof, &[])?.args(["work.py", job]))?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    Ok((report, printed))
}

fn row_of<'a>(report: &'a Report, line: &Value) -> Result<&'a Value> {
    let mut rows = report.rows("lines").iter();
    let row = rows.find(|row| row["line"] == *line && row["own"] == true);
    row.with_context(|| format!("line {line} has no row in {}", report.0["lines"]))
}

fn each_forward_line_has_the_launches_that_torch_profiler_gives_it() -> Result<()> {
    let (report, _) = record("eager")?;
    let folder = python::prepare("torch", PLANTED)?;
    let mut alone = Command::new("python3");
    alone
        .current_dir(folder.folder())
        .args(["work.py", "eager_under_torch_profiler"]);
    let theirs: Value = serde_json::from_str(&stdout_of(&mut alone)?)?;
    let mut backward_gpu_ns = 0.0;
    for name in ["norm", "up", "gelu", "down", "loss", "optimizer"] {
        let row = row_of(&report, &marked(name))?;
        let backward = number(&row["backward_kernels"])? as u64;
        let ours = json!([number(&row["kernels"])? as u64 - backward, backward]);
        assert_eq!(ours, theirs[marked(name).to_string()], "{name}");
        backward_gpu_ns += number(&row["backward_gpu_ns"])?;
    }
    assert_eq!(
        number(&row_of(&report, &marked("backward"))?["backward_call_gpu_ns"])?,
        backward_gpu_ns
    );
    for class in ["Linear", "LayerNorm", "Block"] {
        report.row("modules", class)?;
    }
    Ok(())
}

fn the_line_that_leaks_tensors_is_the_top_row() -> Result<()> {
    let (report, printed) = record("leak")?;
    let [leaked, peak]: [u64; 2] = serde_json::from_str(&printed)?;
    let memory = report.row("memory", "device")?;
    assert_eq!(memory["peak_tensor_bytes"], peak);
    let top = &memory["lines"][0];
    assert_eq!(
        [&top["kind"], &top["line"]],
        [&json!("tensors"), &marked("leak")]
    );
    assert_near(number(&top["bytes"])?, leaked as f64, 1.0);
    let cache = Report(memory.clone()).row("lines", "cache")?["bytes"].clone();
    assert_eq!(
        number(&cache)? + peak as f64,
        number(&memory["peak_bytes"])?
    );
    Ok(())
}

fn a_compiled_kernel_has_its_operations_and_its_source_line() -> Result<()> {
    let (report, _) = record("compiled_with_origins")?;
    let kernel = report.row("kernels", "triton_poi_fused")?;
    assert_eq!(
        [&kernel["label"], &kernel["operation"]],
        ["fused relu_sin", "sin, relu"]
    );
    assert!(number(&row_of(&report, &marked("fused"))?["kernels"])? >= number(&kernel["count"])?);
    assert!(
        number(&row_of(&report, &marked("compiled_call"))?["inclusive_gpu_ns"])?
            > number(&kernel["total_ns"])?
    );
    Ok(())
}

fn each_variant_of_a_triton_kernel_has_a_row() -> Result<()> {
    let (report, _) = record("triton_variants")?;
    let variants = report
        .rows("kernels")
        .iter()
        .filter(|kernel| kernel["name"] == "double");
    let mut variants: Vec<_> = variants
        .map(|row| {
            (
                row["count"].as_u64(),
                row["variant"].as_str().map(|text| &text[..7]),
            )
        })
        .collect();
    variants.sort_unstable();
    assert_eq!(
        variants,
        [(Some(3), Some("4 warps")), (Some(5), Some("8 warps"))]
    );
    Ok(())
}

fn a_cpp_launch_is_charged_to_its_line() -> Result<()> {
    let line = |name| json!(marked_line(NATIVE, &format!("// mark: {name}")));
    for flags in [&["-g", "-O0"][..], &["-g", "-O2"]] {
        let (cuprof, program) = (Cuprof::new()?, nvcc::compile(NATIVE, flags)?);
        stdout_of(cuprof.record(&["--stacks", "native"])?.arg(program))?;
        let report = cuprof.report(&[])?;
        report.assert_whole();
        assert_eq!(row_of(&report, &line("scale"))?["kernels"], 10);
        assert_eq!(row_of(&report, &line("fill"))?["kernels"], 30);
        assert_eq!(report.0["memory"][0]["lines"][0]["line"], line("allocate"));
    }
    Ok(())
}
