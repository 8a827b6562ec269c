//! `--explain`, on the fake's GPUs. What a real recording's report says is in `explained.rs`.

use anyhow::Result;
use fixtures::{Cuprof, Report, assert_contains, error_of, stdout_of};
use serde_json::json;

use crate::counters::{command, run};

const LOOP: &str =
    "launch 1 memory 9000 launch 1 kernel 5000 launch 1 _Z23ncclDevKernel_AllReducev 4000 ";

/// Returns the variable that gives the fake a diagnosis's metrics.
pub fn fake_metrics() -> String {
    let source = include_str!("../../../cupti-safe/src/diagnosis/counters.rs");
    let names: Vec<_> = source.split('"').skip(1).step_by(2).collect();
    format!("FAKE_METRICS={}", names.join(" "))
}

fn explain(variables: &[&str], flags: &str, script: &str) -> Result<Report> {
    let metrics = fake_metrics();
    let variables = [variables, &[&metrics]].concat();
    Ok(run(&variables, &format!("--explain {flags}"), script)?.1)
}

#[test]
fn each_kernel_is_counted_and_sampled_and_keeps_all_its_launches() -> Result<()> {
    let report = explain(&[], "", &format!("init {}", LOOP.repeat(8)))?;
    report.assert_whole();
    assert_eq!(report.column("kernels", "count"), json!([8, 8, 8]));
    assert_eq!(
        report.column("explanations", "name"),
        json!(["memory", "kernel"])
    );
    let memory = &report.rows("explanations")[0];
    assert_eq!(memory["diagnosis"]["saturated_unit"], "dram");
    assert_eq!(memory["diagnosis"]["fine"], true);
    assert_eq!(
        memory["stalls"][0]["meaning"], "waits for memory",
        "{report}"
    );
    assert_eq!(
        report.column("unexplained", "reason"),
        json!(["collective"])
    );
    // The first two steps were held up, and are not steady.
    assert!(
        report.0["steps"][0]["first"].as_u64() >= Some(2),
        "{report}"
    );
    Ok(())
}

#[test]
fn with_several_ranks_only_named_kernels_are_replayed() -> Result<()> {
    let (ranks, script) = (
        ["WORLD_SIZE=2", "RANK=0"],
        format!("init {}", LOOP.repeat(8)),
    );
    let report = explain(&ranks, "", &script)?;
    assert_eq!(report.0["measurements"], json!([]));
    let reasons = json!(["several_ranks", "several_ranks", "collective"]);
    assert_eq!(report.column("unexplained", "reason"), reasons);

    let report = explain(&ranks, "--kernel mem", &script)?;
    assert_eq!(report.column("explanations", "name"), json!(["memory"]));
    Ok(())
}

#[test]
fn a_step_of_a_program_that_was_held_up_fails_no_check() -> Result<()> {
    let record = |flags, step: &str| -> Result<Cuprof> {
        let (cuprof, script) = (Cuprof::new()?, format!("init {}", step.repeat(12)));
        stdout_of(&mut command(&cuprof, &[&fake_metrics()], flags, &script)?)?;
        Ok(cuprof)
    };
    let before = record("--stacks none", LOOP)?;
    let after = record("--explain", &format!("{LOOP} sleep 20 "))?;
    let step = &before.diff(&after, &["--fail-above", "50"])?.0.0["step"];
    assert!(step["change_percent"].as_f64() > Some(50.0), "{step}");
    assert_eq!(step["fails"], false);
    Ok(())
}

#[test]
fn a_pattern_that_matches_nothing_is_pointed_out() -> Result<()> {
    let report = explain(&[], "--kernel b", "init launch 9 a 9")?;
    assert_contains(&report.0["warnings"].to_string(), "explains no kernel");
    Ok(())
}

#[test]
fn nothing_is_measured_during_a_capture_or_outside_a_window() -> Result<()> {
    let script = "init launch 2 early 9 start capture launch 2 captured 9 end-capture \
                  launch 3 first 9 stop launch 2 between 9 start launch 3 second 8 stop";
    let report = explain(&[], "--profiler-api", script)?;
    report.assert_whole();
    assert_eq!(
        report.column("explanations", "name"),
        json!(["first", "second"])
    );
    Ok(())
}

#[test]
fn a_kernel_keeps_its_diagnosis_if_sampling_fails() -> Result<()> {
    for (variable, is_complete, stalls) in [
        ("FAKE_NO_SAMPLES=1", true, json!([])),
        ("FAKE_FAIL=cuptiPCSamplingEnable 27", false, json!(null)),
    ] {
        let report = explain(
            &[variable],
            "",
            "init launch 8 memory 900 launch 8 idle 800",
        )?;
        assert_eq!(report.0["complete"], is_complete, "{report}");
        assert_eq!(report.column("kernels", "count"), json!([8, 8]));
        assert_eq!(
            report.column("explanations", "stalls"),
            json!([stalls, stalls])
        );
    }
    Ok(())
}

#[test]
fn forbidden_or_busy_counters_keep_the_command_from_starting() -> Result<()> {
    for (code, cause) in [(35, "no permission"), (26, "another tool")] {
        let (cuprof, metrics) = (Cuprof::new()?, fake_metrics());
        let failure = format!("FAKE_FAIL=cuptiPmSamplingEnable {code}");
        let error = error_of(&mut command(
            &cuprof,
            &[&metrics, &failure],
            "--explain",
            "init",
        )?)?;
        assert_contains(
            &error,
            "cannot use --explain, so the command was not started",
        );
        assert_contains(&error, cause);
        assert!(!cuprof.file().exists());
    }
    Ok(())
}

#[test]
fn flags_that_do_not_go_with_it_are_refused() -> Result<()> {
    for flag in [
        "--metrics=ipc",
        "--sample=ipc",
        "--duty=5%",
        "--launch-limit=2",
        "--graphs=whole",
    ] {
        let output = Cuprof::new()?
            .record(&["--explain", flag])?
            .arg("true")
            .output()?;
        assert_eq!(output.status.code(), Some(2), "{flag}: {output:?}");
    }
    Ok(())
}
