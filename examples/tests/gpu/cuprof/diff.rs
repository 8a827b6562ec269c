//! `cuprof diff`, with a real GPU's noise.

use anyhow::Result;
use fixtures::{Case, stdout_of};
use serde_json::json;

use super::json::number;
use super::{nvcc, python};
use crate::tolerance::assert_near;

pub fn cases() -> Vec<Case> {
    let of_nvcc = fixtures::cases!["cuprof_diff": a_planted_slowdown_fails_and_a_second_run_passes];
    let of_python = fixtures::cases!["cuprof_python": a_second_run_of_training_passes_the_check];
    of_nvcc.into_iter().chain(of_python).collect()
}

fn a_planted_slowdown_fails_and_a_second_run_passes() -> Result<()> {
    let record =
        |microseconds| nvcc::record(&[], &["pair", microseconds]).map(|(cuprof, _)| cuprof);
    let (before, check) = (record("100")?, ["--fail-above", "5"]);
    let (same, status) = before.diff(&record("100")?, &check)?;
    assert_eq!(status, Some(0), "{same}");

    let (slower, status) = before.diff(&record("110")?, &check)?;
    assert_eq!(status, Some(3), "{slower}");
    assert_eq!(
        slower.column("kernels", "name"),
        json!(["spin", "multiplyAdd"])
    );
    assert_eq!(slower.column("kernels", "fails"), json!([true, false]));
    assert_near(
        number(&slower.rows("kernels")[0]["change_percent"])?,
        10.0,
        10.0,
    );
    Ok(())
}

fn a_second_run_of_training_passes_the_check() -> Result<()> {
    let record = || -> Result<_> {
        let cuprof = python::prepare("torch", python::PYTORCH)?;
        stdout_of(cuprof.record(&[])?.args(["python3", "work.py", "eager"]))?;
        Ok(cuprof)
    };
    let check = ["--range", "measured", "--fail-above", "5"];
    let (diff, status) = record()?.diff(&record()?, &check)?;
    assert_eq!(status, Some(0), "{diff}");
    assert!(diff.rows("kernels").len() > 20);
    Ok(())
}
