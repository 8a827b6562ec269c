//! The steps and lines of real recordings, in the report, the diff and the exports.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use fixtures::{Report, assert_contains, error_of, stdout_of, workspace};
use serde_json::{Value, json};

use crate::samples::{cuprof, report};

/// The case study's versions, each with the milliseconds of a step that the script itself printed.
const VERSIONS: [(&str, f64); 4] = [
    ("0-start", 38.18),
    ("1-workers", 17.07),
    ("2-graph", 6.59),
    ("3-augment", 2.53),
];

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn each_change_of_the_case_study_follows_from_the_finding_before() -> Result<()> {
    let reports = VERSIONS.map(|(name, _)| report(&format!("classifier/{name}.cuprof")).unwrap());
    let step_of = |report: &Report| number(&report.0["steps"][0]["mean_ns"]);
    for (report, (name, own_ms)) in reports.iter().zip(VERSIONS) {
        report.assert_whole();
        assert!((step_of(report) / 1e6 / own_ms - 1.0).abs() < 0.1, "{name}");
    }
    let first_findings = reports.each_ref().map(|report| &report.0["findings"][0]);
    assert_eq!(
        json!(first_findings.map(|finding| [&finding["kind"], &finding["line"]])),
        json!([
            ["starved", 23],
            ["launch_bound", 34],
            ["starved", 70],
            [null, null]
        ])
    );
    for pair in reports.windows(2) {
        let saved = step_of(&pair[0]) - step_of(&pair[1]);
        let bound = number(&pair[0].0["findings"][0]["most_saved_ns"]);
        assert!((saved..2.0 * saved).contains(&bound), "{saved} {bound}");
    }
    Ok(())
}

#[test]
fn the_case_studys_patches_give_the_scripts_that_were_recorded() -> Result<()> {
    let (samples, folder) = (
        workspace().join("cuprof/samples/classifier"),
        tempfile::tempdir()?,
    );
    let script = folder.path().join("train.py");
    fs::copy(samples.join("train.py"), &script)?;
    for (index, (name, _)) in VERSIONS.into_iter().enumerate() {
        if index > 0 {
            let patch = samples.join(format!("{name}.patch"));
            stdout_of(Command::new("patch").arg(&script).arg(patch))?;
        }
        let text = fs::read_to_string(&script)?;
        let report = report(&format!("classifier/{name}.cuprof"))?;
        let own = report.rows("lines").iter().filter(|row| row["own"] == true);
        assert!(own.clone().count() > 10);
        for row in own {
            let line = text.lines().nth(number(&row["line"]) as usize - 1);
            assert_eq!(line.map(str::trim), row["text"].as_str());
        }
    }
    Ok(())
}

#[test]
fn a_slower_step_fails_the_check_though_its_kernels_are_the_same() -> Result<()> {
    for (before, after, fails) in [
        ("1-workers", "0-start", true),
        ("0-start", "1-workers", false),
    ] {
        let files = format!("classifier/{before}.cuprof classifier/{after}.cuprof");
        let output = cuprof(&format!("diff --json --fail-above 5 {files}"))?.output()?;
        let diff: Value = serde_json::from_slice(&output.stdout)?;
        assert_eq!(
            [&diff["step"]["fails"], &diff["total"]["fails"]],
            [fails, false]
        );
        assert_eq!(output.status.code(), Some(if fails { 3 } else { 0 }));
    }
    Ok(())
}

#[test]
fn folded_stacks_add_up_to_the_reports_times() -> Result<()> {
    let part = "classifier/2-graph.cuprof --steps 50..60";
    let report = report(part)?;
    let total = |field| {
        report
            .rows("lines")
            .iter()
            .map(|row| number(&row[field]))
            .sum::<f64>()
    };
    for (time, field, frame) in [
        ("busy", "gpu_ns", "Block.forward"),
        ("idle", "idle_ns", "main"),
    ] {
        let command = format!("export --format folded -o - --time {time} {part}");
        let folded = stdout_of(&mut cuprof(&command)?)?;
        let times = folded
            .lines()
            .flat_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        assert_eq!(times.sum::<f64>(), total(field), "{time}");
        assert_contains(&folded, frame);
    }
    Ok(())
}

#[test]
fn a_table_gives_each_kernel_its_step_and_its_line() -> Result<()> {
    let command = "export --format csv -o - classifier/1-workers.cuprof --steps 50..52";
    let csv = stdout_of(&mut cuprof(command)?)?;
    let mut table = csv::Reader::from_reader(csv.as_bytes());
    let mut kernels = BTreeMap::new();
    for row in table.deserialize::<BTreeMap<String, String>>() {
        let row = row?;
        if row["kind"] == "kernel" && row["line"] == "35" {
            assert_eq!(row["function"], "Block.forward");
            assert!(row["source_file"].ends_with("/train.py"));
            *kernels.entry(row["step"].clone()).or_insert(0) += 1;
        }
    }
    assert_eq!(json!(kernels), json!({"50": 32, "51": 32}));
    Ok(())
}

#[test]
fn a_compiled_kernel_has_its_operations_and_its_line() -> Result<()> {
    let report = report("compiled.cuprof")?;
    assert_eq!(
        report.row("kernels", "triton_poi_fused")?["operation"],
        "sin, relu"
    );
    let busiest = (report.rows("lines").iter()).max_by_key(|row| row["kernels"].as_u64());
    assert_contains(
        &busiest.context("no lines")?["text"].to_string(),
        "y.sin().relu()",
    );
    Ok(())
}

#[test]
fn steps_that_do_not_exist_are_an_error() -> Result<()> {
    for (arguments, why) in [
        ("classifier/2-graph.cuprof --steps 900..", "has 220 steps"),
        ("duty.cuprof --steps 1..3", "--duty"),
    ] {
        assert_contains(
            &error_of(&mut cuprof(&format!("report {arguments}"))?)?,
            why,
        );
    }
    Ok(())
}
