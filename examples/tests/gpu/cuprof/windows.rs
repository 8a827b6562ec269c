//! Recording part of the time.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use cupti_safe::Library;
use fixtures::{Case, Cuprof, Report, send_signal};
use serde_json::json;

use super::json::number;
use super::nvcc::{program, record};
use crate::tolerance::assert_near;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_windows":
        only_what_is_between_the_profiler_calls_is_recorded,
        a_window_is_summed_up_while_the_program_runs_on,
        work_that_runs_on_after_a_pause_keeps_its_time,
        a_pause_during_a_wait_leaves_later_calls_their_ids,
        a_graph_that_was_made_in_a_window_ends_with_it,
        #[shared] windows_end_while_another_thread_launches_graphs,
        windows_open_and_end_while_another_thread_loads_modules,
        a_duty_estimates_the_totals,
        #[shared] a_duty_gives_no_estimate_for_a_short_job,
    ]
}

fn only_what_is_between_the_profiler_calls_is_recorded() -> Result<()> {
    let report = record(&["--profiler-api"], &["profiler-calls"])?
        .0
        .report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("processes", "windows"), json!([2]));
    assert_eq!(report.column("kernels", "count"), json!([10]), "{report}");
    assert_eq!(report.row("calls", "cudaLaunchKernel")?["count"], 10);
    assert_near(
        number(&report.row("kernels", "spin")?["total_ns"])?,
        20e6,
        1.0,
    );
    Ok(())
}

fn a_window_is_summed_up_while_the_program_runs_on() -> Result<()> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let mut command = cuprof.record(&["--delay", "1.5", "--duration", "500ms"])?;
    command.arg(program).args(["slowly", "100000"]);
    let mut running = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(running.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.is_ok_and(|line| line.ends_with("still running"))));

    let report = cuprof.report(&[])?;
    assert_eq!(report.0["complete"], true, "{report}");
    assert!(
        (1.0..=51.0).contains(&number(&report.row("kernels", "tick")?["count"])?),
        "{report}"
    );
    assert!(cuprof.report(&["--to", "1.5"])?.rows("kernels").is_empty());
    send_signal("TERM", running.id())?;
    assert_eq!(running.wait()?.signal(), Some(15));
    Ok(())
}

fn work_that_runs_on_after_a_pause_keeps_its_time() -> Result<()> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let mut command = cuprof.record(&["--paused"])?;
    command.arg(program).arg("prompted");
    let mut running = (command.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn()?;
    let mut input = running.stdin.take().unwrap();
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
    let mut launch = |count: u32| {
        writeln!(input, "{count}")?;
        anyhow::Ok(lines.next().transpose()?)
    };

    launch(1)?;
    cuprof.resume(1)?;
    launch(50)?;
    cuprof.pause()?;
    thread::sleep(Duration::from_millis(300));
    launch(2)?;
    cuprof.resume(2)?;
    launch(4)?;
    drop(input);
    assert!(running.wait()?.success());

    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("kernels", "count"), json!([54]), "{report}");
    // CUPTI 12 holds up the pause's two launches until kernels are off, and calls may still be on then.
    let held_up = if Library::load()?.version().major() == 12 {
        2.0
    } else {
        0.0
    };
    let calls = number(&report.row("calls", "cudaLaunchKernel")?["count"])?;
    assert!((54.0..=54.0 + held_up).contains(&calls), "{report}");
    let total = number(&report.row("kernels", "spin")?["total_ns"])?;
    assert_near(total, 54.0 * 20e6, 1.0);
    Ok(())
}

/// The program is nearly always in `cudaDeviceSynchronize`. A stuck id would leave the report incomplete.
fn a_pause_during_a_wait_leaves_later_calls_their_ids() -> Result<()> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let mut command = cuprof.record(&[])?;
    command.arg(program).args(["steady", "4", "1000"]);
    let mut running = command.stdout(Stdio::null()).spawn()?;
    cuprof.await_report(|report| !report.rows("kernels").is_empty())?;
    let closed = cuprof.pause_fully()?;
    cuprof.resume(2)?;
    assert!(running.wait()?.success());

    let report = cuprof.report(&[])?;
    assert_eq!(report.0["complete"], true, "{report}");
    let count = |report: &Report| number(&report.row("kernels", "spin")?["count"]);
    assert!(count(&report)? >= count(&closed)? + 300.0, "{report}");
    Ok(())
}

fn a_graph_that_was_made_in_a_window_ends_with_it() -> Result<()> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let mut command = cuprof.record(&[])?;
    let mut running = command
        .arg(program)
        .args(["steady", "4", "50", "graph"])
        .spawn()?;
    cuprof.await_report(|report| !report.rows("graphs").is_empty())?;
    cuprof.pause()?;
    thread::sleep(Duration::from_millis(500));
    cuprof.resume(2)?;
    cuprof.pause()?;
    assert!(running.wait()?.success());

    let report = cuprof.report(&[])?;
    let graph = &report.0["graphs"][0];
    let runs = number(&graph["kernels"])? / 100.0;
    // A launch may come between switching kernels and calls, at each edge of a window.
    for launches in [
        &graph["launches"],
        &report.row("calls", "cudaGraphLaunch")?["count"],
    ] {
        assert!((runs - number(launches)?).abs() <= 3.0, "{report}");
    }
    // The graph that was running at each pause has its true times too.
    let spin = report.row("kernels", "spin")?;
    let mean = number(&spin["total_ns"])? / number(&spin["count"])?;
    assert_near(mean, number(&spin["median_ns"])?, 5.0);
    Ok(())
}

/// This runs the guard against a deadlock with `cuGraphLaunch`. The deadlock is too rare to count
/// on, so a test with the fake forces it.
fn windows_end_while_another_thread_launches_graphs() -> Result<()> {
    let (cuprof, _) = record(&["--profiler-api"], &["windows-under-graphs", "100"])?;
    let report = cuprof.report(&[])?;
    assert_eq!(report.column("processes", "windows"), json!([100]));
    assert_eq!(report.row("kernels", "tick")?["count"], 100, "{report}");
    assert!(!report.rows("graphs").is_empty(), "{report}");
    Ok(())
}

fn windows_open_and_end_while_another_thread_loads_modules() -> Result<()> {
    let mut runs = vec![&["windows-under-loads", "100", "module"][..]];
    // Libraries came with CUDA 12.
    if Library::load()?.version().major() >= 12 {
        runs.push(&["windows-under-loads", "100", "runtime-launch"]);
        runs.push(&["windows-under-loads", "300", "driver-launch"]);
        runs.push(&["windows-under-loads", "100", "second-context"]);
    }
    for arguments in runs {
        let report = record(&["--profiler-api"], arguments)?.0.report(&[])?;
        let windows: u64 = arguments[1].parse()?;
        assert_eq!(report.column("processes", "windows"), json!([windows]));
        assert_eq!(report.row("kernels", "tick")?["count"], windows, "{report}");
    }
    Ok(())
}

/// The first program waits for its host, which tracing slows, and the others for the GPU. Ten
/// windows leave the start and the end of the work unknown by a tenth of it.
fn a_duty_estimates_the_totals() -> Result<()> {
    for arguments in [
        &["steady", "10", "0"][..],
        &["steady", "10", "200"],
        &["steady", "10", "50", "graph"],
    ] {
        let (cuprof, stdout) = record(&["--duty", "10%"], arguments)?;
        let (report, steps) = (cuprof.report(&[])?, stdout.trim().parse::<f64>()?);
        let count = |table, name| number(&report.row(table, name)?["count"]);
        println!(
            "{arguments:?}: {steps} steps, {} estimated",
            count("kernels", "spin")? / 100.0
        );
        assert_eq!(report.0["complete"], true, "{report}");
        assert_eq!(report.0["estimated"], true, "{report}");
        assert_near(count("kernels", "spin")?, 100.0 * steps, 20.0);
        assert_near(count("ranges", "step")?, steps, 25.0);
        // Counting a range's kernels takes each launch's own correlation id.
        let in_steps = number(&report.row("ranges", "step")?["kernels"])?;
        assert_near(in_steps, count("kernels", "spin")?, 5.0);
        if let [graph] = report.rows("graphs") {
            assert_near(number(&graph["launches"])?, steps, 20.0);
        }
        assert!(count("ranges", "whole")? < 20.0, "{report}");
        assert!(
            number(&report.0["processes"][0]["windows"])? >= 7.0,
            "{report}"
        );
        assert_eq!(report.row("kernels", "spin")?["untimed"], 0, "{report}");
    }
    Ok(())
}

fn a_duty_gives_no_estimate_for_a_short_job() -> Result<()> {
    let (cuprof, _) = record(&["--duty", "10%"], &["steady", "2", "200"])?;
    let report = cuprof.report(&[])?;
    assert_eq!(report.0["estimated"], false, "{report}");
    assert_eq!(report.0["duty"]["scale"], 1.0, "{report}");
    Ok(())
}
