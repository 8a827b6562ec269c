//! `cuprof top FILE`, on a machine with no CUDA.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fixtures::{Cuprof, Report, RunningTop, assert_contains, error_of, stdout_of};
use serde_json::{Value, json};

use super::first_line;
use crate::samples::{cuprof, report};
use crate::{sample, scripted, start};

const LOOP: &str = "classifier/2-graph";

fn top_of(folder: &Cuprof) -> Result<Command> {
    let mut command = cuprof("top --interval 100ms")?;
    command.arg(folder.file());
    Ok(command)
}

/// Writes all but the end of a real recording. Returns the file, and the rest of its bytes.
fn write_most_of_loop(folder: &Cuprof) -> Result<(File, Vec<u8>)> {
    let (mut file, mut bytes) = (File::create(folder.file())?, fs::read(sample(LOOP))?);
    let rest = bytes.split_off(bytes.len() * 9 / 10);
    file.write_all(&bytes)?;
    Ok((file, rest))
}

pub fn line_of_unfinished_loop() -> Result<Value> {
    let folder = Cuprof::new()?;
    write_most_of_loop(&folder)?;
    first_line(&mut top_of(&folder)?)
}

#[test]
fn it_follows_a_running_program_to_its_end() -> Result<()> {
    let folder = Cuprof::new()?;
    let script = "init launch 3 early 900 say launched read launch 2 late 100";
    let (mut run, mut lines) = start(&mut scripted(&folder, &[], script)?)?;
    lines.next();
    let mut top = RunningTop::start(top_of(&folder)?.arg("--json"))?;
    let line = top.await_line(|line| line["report"]["kernels"][0]["count"] == 3)?;
    assert_eq!(line["state"], "recording");
    assert_eq!(line["report"]["warnings"], json!([]));

    assert!(run.wait()?.success());
    let line = top.await_line(|line| line["state"] == "finished")?;
    let followed = Report(line["report"].clone());
    assert_eq!(followed.0["kernels"], folder.report(&[])?.0["kernels"]);
    assert_eq!(followed.column("kernels", "count"), json!([3, 2]));
    assert!(top.wait()?.success());
    Ok(())
}

#[test]
fn a_growing_loop_has_its_pace_and_in_the_end_its_report() -> Result<()> {
    let folder = Cuprof::new()?;
    let (mut file, rest) = write_most_of_loop(&folder)?;
    file.lock()?;
    let mut top = RunningTop::start(top_of(&folder)?.arg("--json"))?;
    top.await_line(|line| line["state"] == "recording" && line["steps_per_second"].is_f64())?;
    file.write_all(&rest)?;
    let line = top.await_line(|line| line["state"] == "finished")?;

    let whole = report(&format!("{LOOP}.cuprof"))?;
    assert_eq!(line["report"]["steps"], whole.0["steps"]);
    let step_seconds = whole.0["steps"][0]["mean_ns"].as_f64().unwrap() / 1e9;
    let ratio = line["steps_per_second"].as_f64().unwrap() * step_seconds;
    assert!((0.5..1.5).contains(&ratio), "{ratio}");
    Ok(())
}

#[test]
fn the_page_has_the_pace_the_findings_the_lines_and_the_kernels() -> Result<()> {
    let page = stdout_of(&mut cuprof(&format!("top --interval 100ms {LOOP}.cuprof"))?)?;
    for part in [
        "exit status 0",
        "steps a second",
        "\nFindings\n",
        "\nLines",
        "\nKernels",
    ] {
        assert_contains(&page, part);
    }
    let page = stdout_of(&mut cuprof("top --interval 100ms killed.cuprof")?)?;
    assert_contains(&page, "Warning: ");
    assert_contains(&page, "No loop has been found.");
    Ok(())
}

#[test]
fn the_page_says_why_a_recording_has_no_steps() -> Result<()> {
    for name in ["duty", "measured"] {
        let page = stdout_of(&mut cuprof(&format!("top --interval 100ms {name}.cuprof"))?)?;
        assert_contains(&page, "A recording under --duty or --metrics has no steps.");
    }
    Ok(())
}

#[test]
fn an_estimate_comes_with_its_error() -> Result<()> {
    let page = stdout_of(&mut cuprof("top --interval 100ms duty.cuprof")?)?;
    assert_contains(&page, "the count of all kernels is within 6%.");
    Ok(())
}

#[test]
fn a_file_that_nothing_writes_is_not_awaited() -> Result<()> {
    let folder = Cuprof::new()?;
    let (file, _) = write_most_of_loop(&folder)?;
    file.set_modified(SystemTime::now() - Duration::from_secs(60))?;
    let page = stdout_of(&mut top_of(&folder)?)?;
    assert_contains(&page, "is no longer being written");
    assert_contains(&page, "it has no end");
    Ok(())
}

#[test]
fn what_is_no_recording_is_named() -> Result<()> {
    for name in ["missing.cuprof", "train.py", "classifier"] {
        assert_contains(&error_of(&mut cuprof(&format!("top {name}"))?)?, name);
    }
    assert_contains(&error_of(&mut cuprof("top classifier")?)?, "is a folder");
    let error = error_of(&mut cuprof("top torch-profiler.json.gz")?)?;
    assert_contains(&error, "read it with `cuprof report`");
    Ok(())
}
