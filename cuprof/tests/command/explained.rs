//! Real recordings of `--explain`, on a machine with no CUDA.

use anyhow::Result;
use fixtures::{assert_contains, error_of, stdout_of};
use serde_json::{Value, json};

use crate::samples::{cuprof, report};

#[test]
fn each_version_of_the_transpose_has_its_cause_on_its_line() -> Result<()> {
    for (version, cause, line) in [
        (1, json!("uncoalesced_access"), "out[x * SIDE + y + i]"),
        (2, json!("bank_conflicts"), "tile[x][y + i]"),
        (3, Value::Null, "= in[(y + i) * SIDE + x]"),
    ] {
        let report = report(&format!("transpose-{version}.cuprof"))?;
        report.assert_whole();
        let row = report.row("explanations", "transpose")?;
        assert_eq!(row["diagnosis"]["causes"][0]["kind"], cause, "{version}");
        assert_eq!(row["diagnosis"]["fine"], cause.is_null());
        assert_contains(&row["hot_lines"][0]["text"].to_string(), line);
        assert_eq!(report.column("kernels", "count"), json!([10]));
    }
    Ok(())
}

#[test]
fn the_steps_with_a_measurement_are_not_steady() -> Result<()> {
    let report = report("products.cuprof")?;
    assert_eq!(report.0["findings"], json!([]));
    // A measured step took seconds, and the others take under 4 ms.
    assert!(report.0["steps"][0]["mean_ns"].as_u64() < Some(4_000_000));
    // `fill` runs only before the loop.
    assert_eq!(
        report.column("explanations", "count"),
        json!([5, 5, 5, 5, 0])
    );
    let text = stdout_of(&mut cuprof("report products.cuprof")?)?;
    assert_contains(&text, "TFLOP/s in BF16 tensor");
    assert_contains(&text, "build it with nvcc -lineinfo");
    Ok(())
}

#[test]
fn a_selection_keeps_the_explanations_of_its_own_kernels() -> Result<()> {
    let report = report("products.cuprof --steps 5..7")?;
    assert_eq!(report.column("explanations", "count"), json!([2, 2, 2, 2]));
    Ok(())
}

#[test]
fn tables_and_timelines_have_the_cause_and_the_line() -> Result<()> {
    let export = |format| {
        stdout_of(&mut cuprof(&format!(
            "export --format {format} -o - transpose-2.cuprof"
        ))?)
    };
    let csv = export("csv")?;
    let row = |kind: &str| {
        csv.lines()
            .find(|row| row.contains(kind))
            .unwrap_or_default()
    };
    assert_contains(row(",cause,bank_conflicts,"), "Pad each row");
    assert_contains(row(",line_stall,"), "transpose.cu,");
    let timeline = export("chrome")?;
    assert_contains(&timeline, "hottest_line");
    assert_contains(&timeline, "are repeats that a conflict causes");
    Ok(())
}

#[test]
fn a_plain_recording_is_not_added_to_an_explained_one() -> Result<()> {
    let error = error_of(&mut cuprof("report transpose-1.cuprof train.cuprof")?)?;
    assert_contains(&error, "\"train.cuprof\" was recorded without --explain");
    Ok(())
}

#[test]
fn recordings_whose_diagnoses_differ_are_pointed_out() -> Result<()> {
    let both = report("transpose-3.cuprof transpose-1.cuprof")?;
    both.assert_complete_with_warning("transpose has different diagnoses");
    report("transpose-1.cuprof products.cuprof")?.assert_complete_with_warning("separate runs");
    Ok(())
}

#[test]
fn a_step_that_is_not_checked_is_not_called_noise() -> Result<()> {
    let text = stdout_of(&mut cuprof(
        "diff products.cuprof train.cuprof --fail-above 5",
    )?)?;
    assert_contains(&text, "steps are not checked");
    assert!(!text.contains("within its noise"), "{text}");
    Ok(())
}
