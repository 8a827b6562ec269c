//! Real recordings, on a machine with no CUDA. Every later cuprof has to read these.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use fixtures::{
    Cuprof, Fake, Libcuda, Report, assert_contains, error_of, files_below, stdout_of, workspace,
};
use serde_json::json;

use crate::scripted_program;

/// Returns the command `cuprof ARGUMENTS`, to run in the folder of the samples.
pub fn cuprof(arguments: &str) -> Result<Command> {
    let mut command = Cuprof::new()?.command()?;
    command.env_clear().env("CUPTI_PATH", "/no/such/folder");
    Libcuda::Absent.select(command.current_dir(workspace().join("cuprof/samples")))?;
    command.args(arguments.split(' '));
    Ok(command)
}

pub fn report(arguments: &str) -> Result<Report> {
    let json = stdout_of(&mut cuprof(&format!("report --json {arguments}"))?)?;
    Ok(Report(serde_json::from_str(&json)?))
}

#[test]
fn each_has_what_its_program_did() -> Result<()> {
    let train = report("train.cuprof")?;
    train.assert_whole();
    assert_eq!(train.column("ranges", "count"), json!([30, 33, 33, 33, 3]));
    assert_eq!(train.column("gpus", "kernels"), json!([4767]));
    assert_eq!(train.row("ranges", "step")?["kernels"], 30 * 143);

    let tour = report("tour.cuprof")?;
    tour.assert_whole();
    assert_eq!(tour.column("kernels", "count"), json!([51, 51]));
    assert_eq!(tour.row("kernels", "spin")?["median_ns"], 201_000);
    assert_eq!(
        tour.column("copies", "bytes"),
        json!([32 << 20, 16 << 20, 64 << 20])
    );
    assert_eq!(
        tour.column("memory", "peak_bytes"),
        json!([64 << 20, 16 << 20])
    );

    let graph = report("graph.cuprof")?;
    graph.assert_whole();
    assert_eq!(graph.column("graphs", "launches"), json!([100]));
    assert_eq!(graph.column("ranges", "kernels"), json!([1000]));

    let ranks = report("ranks.cuprof")?;
    ranks.assert_whole();
    assert_eq!(ranks.0["slowest_rank"], 1);

    let killed = report("killed.cuprof")?;
    killed.assert_incomplete("killed or crashed");
    assert_eq!(killed.column("kernels", "name"), json!(["tick"]));

    let measured = report("measured.cuprof")?;
    measured.assert_whole();
    let bounds = json!([
        "compute", "memory", "latency", "memory", "memory", "latency"
    ]);
    assert_eq!(measured.column("measurements", "bound"), bounds);
    let addition = Report(measured.rows("measurements")[1].clone());
    assert_eq!(addition.row("metrics", "flop")?["mean"], f64::from(2 << 28));

    let sampled = report("sampled.cuprof --range product")?;
    sampled.assert_whole();
    assert_eq!(
        sampled.column("samples", "count"),
        json!([231, 231, 231, 231])
    );

    let operators = report("operators.cuprof")?;
    operators.assert_whole();
    assert_eq!(operators.row("ranges", "aten::addmm")?["kernels"], 10);

    let pair = report("before.cuprof after.cuprof")?;
    pair.assert_complete_with_warning("separate runs");
    assert_eq!(pair.column("kernels", "count"), json!([200, 200]));
    Ok(())
}

#[test]
fn those_of_less_than_a_full_trace_have_its_totals() -> Result<()> {
    let whole = report("whole.cuprof")?;
    whole.assert_whole();
    assert_eq!(whole.column("graphs", "launches"), json!([100]));
    assert_eq!(whole.column("graphs", "gpu_ns"), json!([798_140]));
    assert!(whole.rows("kernels").is_empty());

    let duty = report("duty.cuprof")?;
    assert_eq!(duty.0["complete"], true);
    assert_eq!(duty.column("processes", "windows"), json!([8]));
    let kernels = &duty.row("kernels", "spin")?["count"];
    assert_eq!(&duty.row("ranges", "step")?["kernels"], kernels);
    let share_of_the_truth = kernels.as_f64().unwrap() / 39_700.0;
    assert!((0.95..1.05).contains(&share_of_the_truth), "{duty}");
    Ok(())
}

/// Each step of the sample ends with one wait, and each window opens during such a wait.
#[test]
fn a_range_has_the_call_that_was_under_way_as_a_window_opened() -> Result<()> {
    let steps = report("duty.cuprof --range step")?;
    assert_eq!(
        steps.row("calls", "cudaDeviceSynchronize")?["count"],
        steps.row("ranges", "step")?["count"]
    );
    Ok(())
}

#[test]
fn those_of_a_hang_and_a_fault_have_the_line() -> Result<()> {
    for (file, table) in [
        ("stuck.cuprof", "hangs"),
        ("bad-token.cuprof", "gpu_faults"),
    ] {
        let suspects = &report(file)?.0[table][0]["suspects"];
        assert_eq!(suspects[0]["launched_at"]["line"], 11, "{file}");
    }
    // The other file has a rank 1 too, of another run.
    let stuck = &report("ranks.cuprof stuck-ranks.cuprof")?.0["stuck_collective"];
    assert_eq!(stuck["missing_ranks"][0]["state"], "on_host");
    assert_eq!(stuck["waiting_ranks"], json!([0, 2]));
    assert_eq!(stuck["missing_ranks"][0]["rank"], 1);
    Ok(())
}

#[test]
fn a_real_trace_of_torch_profiler_has_its_kernels_steps_and_modules() -> Result<()> {
    let trace = report("torch-profiler.json.gz")?;
    trace.assert_complete_with_warning("does not say whether it lost");
    // The trace has 100 events of kernels, whose `dur` add up to 140,291.757 µs.
    let total = |field| {
        let rows = trace.rows("kernels").iter();
        rows.flat_map(|row| row[field].as_u64()).sum::<u64>()
    };
    assert_eq!([total("count"), total("total_ns")], [100, 140_291_757]);
    // Its four marks of steps last 36.06 ms on average.
    assert_eq!(trace.column("steps", "count"), json!([4]));
    let step = trace.0["steps"][0]["mean_ns"].as_f64().unwrap();
    assert!((step / 36.06e6 - 1.0).abs() < 0.01, "{trace}");
    // A step has 4 forward products, 7 backward ones, and 4 sums for the biases' gradients.
    assert_eq!(trace.row("modules", "Linear")?["kernels"], 4 * 15);
    assert_eq!(trace.rows("lines")[0]["function"], "products");
    // The first call comes before the trace's first work, and is in the first step all the same.
    let steady = Report(trace.0["steady"].clone());
    assert_eq!(steady.row("ranges", "aten::linear")?["count"], 4 * 4);
    let text = stdout_of(&mut cuprof("torch-profiler.json.gz")?)?;
    assert!(!text.contains("0.250"), "{text}");
    Ok(())
}

#[test]
fn a_rank_is_read_from_lightnings_variables() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.record(&[])?;
    Fake::select_for_injection(command.env("SLURM_PROCID", "1"))?;
    // The shell becomes the first worker, which is the other's parent.
    let script = r#"LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=4 "$0" init launch 1 a 9
        exec "$0" init launch 1 a 9"#;
    stdout_of(command.args(["sh", "-c", script]).arg(scripted_program()))?;
    let report = cuprof.report(&[])?;
    assert_eq!(report.column("processes", "rank"), json!([3, 2]));
    assert_contains(&report.0["warnings"].to_string(), "ranks 0 to 1 are absent");
    Ok(())
}

#[test]
fn the_book_shows_what_is_printed() -> Result<()> {
    let shown = files_below("book/src/output/cuprof", "txt")?;
    assert!(!shown.is_empty());
    for path in shown {
        let text = fs::read_to_string(&path)?;
        let (command, output) = text.split_once('\n').context("no command")?;
        let arguments = command
            .strip_prefix("$ cuprof ")
            .context("another command")?;
        let printed = String::from_utf8(cuprof(arguments)?.output()?.stdout)?;
        assert!(
            printed == output,
            "{path:?} should now have:\n{command}\n{printed}"
        );
    }
    Ok(())
}

#[test]
fn only_a_measured_recordings_launches_count_beside_its_counters() -> Result<()> {
    let alone = report("measured.cuprof")?;
    for files in [
        "measured.cuprof sampled.cuprof",
        "sampled.cuprof measured.cuprof",
    ] {
        assert_eq!(
            report(files)?.rows("measurements"),
            alone.rows("measurements")
        );
    }
    Ok(())
}

#[test]
fn a_wrong_request_is_explained() -> Result<()> {
    for (arguments, why) in [
        ("tour.cuprof missing", "cannot read \"missing\""),
        ("train.py", "not a cuprof recording"),
        ("/dev/null", "not a regular file"),
        ("tour.cuprof ./tour.cuprof", "is given twice"),
        ("tour.cuprof --range stepp", "\"read a file\", \"step\""),
        ("killed.cuprof --range step", "killed or crashed"),
    ] {
        assert_contains(
            &error_of(&mut cuprof(&format!("report {arguments}"))?)?,
            why,
        );
    }
    let late = report("tour.cuprof --from 1h")?;
    assert_contains(
        &late.0["warnings"].to_string(),
        "no GPU had any work in the part",
    );
    Ok(())
}
