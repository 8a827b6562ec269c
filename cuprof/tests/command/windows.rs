//! Recording part of the time.

use std::io::Write;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, error_of, stdout_of};
use serde_json::json;

use crate::{run, scripted, start, text};

#[test]
fn the_profiler_calls_open_and_close_windows() -> Result<()> {
    let script = "push whole init stop launch 1 out 9 start start push first launch 2 in 9 stop pop \
                  launch 4 out 9 push second start launch 8 in 9";
    let (_, report) = run(&["--profiler-api"], script)?;
    report.assert_whole();
    assert_eq!(report.column("kernels", "count"), json!([10]));
    assert_eq!(report.column("processes", "windows"), json!([2]));
    assert_eq!(
        report.column("ranges", "name"),
        json!(["whole", "second", "first"])
    );
    assert_eq!(report.column("ranges", "kernels"), json!([10, 8, 2]));

    assert_eq!(
        run(&[], script)?.1.column("kernels", "count"),
        json!([10, 5])
    );
    let (output, _) = run(&["--profiler-api"], "init launch 1 out 9")?;
    assert_contains(text(&output.stderr), "never called cudaProfilerStart");
    Ok(())
}

#[test]
fn a_delay_leaves_out_the_start() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = scripted(
        &cuprof,
        &["--delay", "3s"],
        "init launch 1 early 9 read launch 2 late 9",
    )?;
    let (child, _) = start(&mut command)?;
    cuprof.await_report(|report| report.column("processes", "windows") == json!([1]))?;
    child.wait_with_output()?;
    assert_eq!(
        cuprof.report(&[])?.column("kernels", "name"),
        json!(["late"])
    );
    Ok(())
}

#[test]
fn a_duration_ends_the_recording_and_not_the_program() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "fork read init launch 1 late 9 exit 0 parent init launch 2 early 9 read launch 1 late 9 wait exit 3";
    let (child, _) = start(&mut scripted(&cuprof, &["--duration", "3"], script)?)?;
    cuprof.await_report(|report| report.0["complete"] == true)?;
    let output = child.wait_with_output()?;
    assert_eq!(output.status.code(), Some(3));
    assert_contains(text(&output.stderr), "still running");
    assert_eq!(
        cuprof.report(&[])?.column("kernels", "name"),
        json!(["early"])
    );
    Ok(())
}

#[test]
fn a_recording_is_paused_and_resumed_by_its_file() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init launch 1 out 9 say 1 read launch 2 in 9 say 2 read launch 4 out 9 say 3 read launch 8 in 9 expect-one-by-one";
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &["--paused"], script)?)?;
    let mut input = child.stdin.take().unwrap();
    let mut go_on = || anyhow::Ok((input.write_all(b".")?, lines.next()));

    cuprof.await_report(|report| report.rows("processes").len() == 1)?;
    cuprof.resume(1)?;
    // A second `cuprof resume` changes nothing.
    cuprof.resume(1)?;
    go_on()?;
    cuprof.await_report(|report| report.rows("kernels").len() == 1)?;
    cuprof.pause_fully()?;
    go_on()?;
    lines.next();
    cuprof.resume(2)?;
    drop(input);
    assert!(child.wait()?.success());

    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("kernels", "count"), json!([10]));
    assert_eq!(report.column("calls", "count"), json!([10]));
    let printed = stdout_of(cuprof.command()?.args(["report", "test.cuprof"]))?;
    assert_contains(&printed, "Traced in 2 windows");
    Ok(())
}

#[test]
fn a_late_window_has_its_calls_whether_or_not_one_came_before() -> Result<()> {
    for script in ["init start", "init launch 1 out 9 start expect-one-by-one"] {
        let (output, report) = run(&["--profiler-api"], &format!("{script} launch 3 in 9"))?;
        assert!(output.status.success(), "{output:?}");
        assert_eq!(report.column("calls", "count"), json!([3]));
    }
    let script = "init launch 1 out 9 unhook start launch 600 in 9 stop start launch 600 in 9";
    let (_, report) = run(&["--profiler-api"], script)?;
    report.assert_incomplete("none of their calls");
    Ok(())
}

#[test]
fn ids_are_kept_from_sticking_and_a_stuck_one_is_named() -> Result<()> {
    let script = "init start stop stop-in-a-call start launch 200 a 9";
    run(&["--profiler-api"], script)?.1.assert_whole();
    run(&[], script)?.1.assert_incomplete("many calls one id");
    Ok(())
}

#[test]
fn a_first_pause_keeps_ids_from_sticking() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init read stop-in-a-call say 1 read launch 200 a 9";
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], script)?)?;
    let mut input = child.stdin.take().unwrap();
    cuprof.await_report(|report| report.column("processes", "windows") == json!([1]))?;
    cuprof.pause_fully()?;
    input.write_all(b".")?;
    lines.next();
    cuprof.resume(2)?;
    drop(input);
    assert!(child.wait()?.success());

    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("kernels", "count"), json!([200]));
    Ok(())
}

#[test]
fn each_round_of_a_loop_in_a_graph_counts() -> Result<()> {
    for flags in [&[][..], &["--profiler-api"]] {
        let (_, report) = run(flags, "init start loop 500 stop start loop 20")?;
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([520]));
    }
    Ok(())
}

#[test]
fn a_graphs_runs_after_a_pause_are_left_out_and_a_loop_is_told_of() -> Result<()> {
    for node in ["", "conditional-node"] {
        let cuprof = Cuprof::new()?;
        let script = format!("init {node} loop 2 hold say 1 leftovers 5");
        let (child, mut lines) = start(&mut scripted(&cuprof, &[], &script)?)?;
        lines.next();
        cuprof.pause()?;
        assert!(child.wait_with_output()?.status.success());
        let report = cuprof.report(&[])?;
        assert_eq!(report.column("kernels", "count"), json!([2]));
        let tells_of_loop = report.0["warnings"]
            .to_string()
            .contains("If it was in a loop");
        assert_eq!(tells_of_loop, !node.is_empty(), "{report}");
    }
    Ok(())
}

#[test]
fn a_process_that_had_no_window_is_named() -> Result<()> {
    let script = "fork pid init launch 5 a 9 exit 0 parent wait init start launch 1 a 9 stop";
    let (output, report) = crate::run(&["--profiler-api"], script)?;
    let warning = format!("had no window in process {}", text(&output.stdout).trim());
    assert_contains(&report.0["warnings"].to_string(), &warning);
    Ok(())
}

#[test]
fn a_removed_recording_leaves_its_name_to_the_next() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (first, _) = start(&mut scripted(&cuprof, &["--duration", "1ms"], "read")?)?;
    cuprof.await_report(|report| report.0["complete"] == true)?;
    std::fs::remove_file(cuprof.file())?;
    let output = scripted(&cuprof, &["--paused"], "init")?.output()?;
    assert_contains(text(&output.stderr), "was never resumed");
    assert!(first.wait_with_output()?.status.success());
    Ok(())
}

#[test]
fn each_file_that_cannot_be_paused_is_named_with_the_reason() -> Result<()> {
    let (whole, over, done) = (Cuprof::new()?, Cuprof::new()?, Cuprof::new()?);
    scripted(&done, &[], "init")?.output()?;
    let (first, _) = start(&mut scripted(&whole, &["--graphs", "whole"], "init read")?)?;
    let (second, _) = start(&mut scripted(&over, &["--duration", "1ms"], "read")?)?;
    whole.await_report(|_| true)?;
    over.await_report(|report| report.0["complete"] == true)?;

    let mut pause = whole.command()?;
    pause.args(["pause", "absent"]);
    let errors = error_of(pause.args([&whole, &over, &done].map(Cuprof::file)))?;
    let reasons = [
        "No such file",
        "--graphs whole",
        "is over",
        "no cuprof is writing it",
    ];
    assert_eq!(errors.lines().count(), reasons.len(), "{errors}");
    for (line, reason) in errors.lines().zip(reasons) {
        assert_contains(line, reason);
    }
    for child in [first, second] {
        assert!(child.wait_with_output()?.status.success());
    }
    Ok(())
}

#[test]
fn a_duty_traces_part_of_the_time_and_says_so() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init ".to_owned() + &"launch 10 a 1000 sleep 10 ".repeat(900);
    let output = scripted(&cuprof, &["--duty", "20%"], &script)?.output()?;
    assert_contains(text(&output.stderr), "Sampled with --duty 20%");

    let report = cuprof.report(&[])?;
    assert_eq!(report.0["complete"], true, "{report}");
    let scale = report.0["duty"]["scale"].as_f64().unwrap();
    assert!((2.5..10.0).contains(&scale), "{report}");
    let count = report.0["kernels"][0]["count"].as_u64().unwrap();
    assert!((6000..12_000).contains(&count), "{report}");

    let (diff, status) = cuprof.diff(&cuprof, &[])?;
    assert_eq!((&diff.0["estimated"], status), (&json!(true), Some(0)));
    let mut check = cuprof.command()?;
    check.args(["diff", "test.cuprof", "test.cuprof", "--fail-above", "5"]);
    assert_contains(&error_of(&mut check)?, "this is sampled");
    let mut part = cuprof.command()?;
    part.args(["diff", "test.cuprof", "test.cuprof", "--to", "2"]);
    assert_contains(&error_of(&mut part)?, "too short to estimate");
    Ok(())
}

#[test]
fn a_kernel_that_is_launched_as_a_window_opens_has_its_call() -> Result<()> {
    for (api, before) in [
        ("launch", "init"),
        ("launch", "init launch 1 out 9 start stop"),
        ("all", "init"),
    ] {
        let script = format!("{before} launch-after-each-kind start");
        let (_, report) = run(&["--profiler-api", "--api", api], &script)?;
        let count = |table, name| anyhow::Ok(report.row(table, name)?["count"].as_u64());
        let (kernels, calls) = (
            count("kernels", "meanwhile")?,
            count("calls", "cuLaunchKernel")?,
        );
        assert!(kernels <= calls, "{report}");
    }
    Ok(())
}

#[test]
fn a_process_that_a_duty_never_traced_is_named() -> Result<()> {
    let work = "launch 10 a 1000 sleep 10 ".repeat(150);
    let script = format!("fork init take-over {work} exit 0 parent init {work} wait");
    let (_, report) = run(&["--duty", "50%"], &script)?;
    assert_eq!(report.0["complete"], true, "{report}");
    let untraced = report
        .rows("processes")
        .iter()
        .find(|process| process["windows"] == 0);
    let warning = format!("had no window in process {}", untraced.unwrap()["pid"]);
    assert_contains(&report.0["warnings"].to_string(), &warning);

    // Being killed is not why this recording is empty.
    let script = format!("init take-over {work} raise 15");
    let (_, report) = run(&["--duty", "50%"], &script)?;
    assert_contains(&report.0["warnings"].to_string(), "a profiler of its own");
    Ok(())
}

#[test]
fn flags_that_cannot_work_together_are_refused_before_the_start() -> Result<()> {
    for (flags, message) in [
        ("--graphs whole --delay 1", "has to start with CUDA"),
        ("--graphs whole --duty 5%", "has to start with CUDA"),
        ("--graphs whole --paused", "has to start with CUDA"),
        ("--graphs whole --profiler-api", "has to start with CUDA"),
        ("--duty 5% --profiler-api", "cannot be used with"),
        ("--duty 5% --metrics memory", "cannot be used with"),
        ("--duty 0.05", "from 0.1% to 50%"),
    ] {
        let cuprof = Cuprof::new()?;
        let flags: Vec<_> = flags.split(' ').collect();
        let mut command = cuprof.record(&flags)?;
        assert_contains(text(&command.arg("true").output()?.stderr), message);
        assert!(!cuprof.file().exists());
    }
    Ok(())
}

#[test]
fn a_range_that_lasts_through_several_windows_counts_once() -> Result<()> {
    let window = "start push inner launch 1 a 9 pop stop ";
    let script = format!("init push outer {} pop", window.repeat(3));
    let (_, report) = run(&["--profiler-api"], &script)?;
    for (name, count) in [("outer", 1), ("inner", 3)] {
        let range = report.row("ranges", name)?;
        assert_eq!([&range["count"], &range["kernels"]], [count, 3], "{name}");
    }
    Ok(())
}
