//! What is recorded.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, stdout_of};
use serde_json::json;

use crate::{run, scripted, text};

#[test]
fn the_programs_streams_and_status_are_its_own() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.record(&[])?;
    command.args(["sh", "-c", "cat; echo \"$0\" >&2; exit 42", "--to stderr"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    child.stdin.take().unwrap().write_all(b"\xff in")?;
    let output = child.wait_with_output()?;
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(42), &b"\xff in"[..])
    );
    assert!(
        text(&output.stderr).starts_with("--to stderr\n\ntest.cuprof"),
        "{output:?}"
    );
    assert!(
        text(&output.stderr).ends_with("no process used CUDA before the command failed\n"),
        "{output:?}"
    );
    Ok(())
}

#[test]
fn native_stacks_reach_the_programs_main() -> Result<()> {
    let cuprof = Cuprof::new()?;
    stdout_of(&mut scripted(
        &cuprof,
        &["--stacks", "native"],
        "init enqueue enqueue enqueue",
    )?)?;
    let recording = cuprof_format::Recording::open(cuprof.file())?;
    let process = &recording.processes[&1];
    let stacks = recording.events(process).filter_map(|event| event.stack);
    let has_main =
        |&stack: &_| (process.stacks.frames(stack)).any(|frame| &*frame.function == "main");
    assert_eq!(stacks.filter(has_main).count(), 3);
    Ok(())
}

#[test]
fn a_pipe_that_the_program_closes_is_closed() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (mut child, lines) = crate::start(&mut scripted(&cuprof, &[], "close-output read")?)?;
    let (sender, has_ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(lines.count()));
    let lines = has_ended.recv_timeout(std::time::Duration::from_secs(60));
    assert!(child.wait()?.success());
    assert_eq!(lines, Ok(0));
    Ok(())
}

#[test]
fn the_summary_is_the_report_and_has_every_kernel() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init push step launch 40000 _Z5scaleIfEvPT_i 100 pop launch 3 other 2000";
    let output = scripted(&cuprof, &[], script)?.output()?;
    let printed = stdout_of(cuprof.command()?.args(["report", "test.cuprof"]))?;
    let (summary, _next_step) = text(&output.stderr).split_once("\nNext, ").unwrap();
    assert_eq!(summary, format!("\n{printed}"));

    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(
        report.column("kernels", "name"),
        json!(["scale<float>", "other"])
    );
    assert_eq!(
        report.column("kernels", "total_ns"),
        json!([4_000_000, 6000])
    );
    assert_eq!(report.column("ranges", "kernels"), json!([40_000]));
    assert_eq!(report.column("calls", "count"), json!([40_003]));
    let occupancy = json!({"percent": 50.0, "blocks_per_sm": 4, "limit": "registers"});
    assert_eq!(report.row("kernels", "other")?["occupancy"], occupancy);
    Ok(())
}

#[test]
fn without_calls_a_ranges_gpu_time_is_unknown() -> Result<()> {
    let (_, report) = run(&["--api", "none"], "init push step launch 5 a 100 pop")?;
    assert_eq!(report.column("kernels", "count"), json!([5]));
    assert_eq!(report.column("ranges", "gpu_ns"), json!([null]));
    assert!(report.rows("calls").is_empty());
    Ok(())
}

#[test]
fn a_whole_graph_has_a_time_and_an_unknown_number_of_kernels() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init push step graph sleep 1 graph pop";
    let output = scripted(&cuprof, &["--graphs", "whole"], script)?.output()?;
    assert_contains(text(&output.stderr), "no table counts the kernels");
    let report = cuprof.report(&[])?;
    report.assert_whole();
    let graph = json!({"process": 0, "id": 1, "launches": 2, "kernels": null, "gpu_ns": 2000,
        "file": null, "line": null, "function": null, "text": null});
    assert_eq!(report.rows("graphs"), [graph]);
    assert_eq!(report.column("ranges", "gpu_ns"), json!([2000]));
    assert_eq!(report.column("gpus", "busy_ns"), json!([2000]));

    let slower = Cuprof::new()?;
    scripted(&slower, &["--graphs", "whole"], "init graph graph graph")?.output()?;
    let (diff, status) = cuprof.diff(&slower, &["--fail-above", "5"])?;
    assert_eq!(
        (&diff.0["total"]["change_percent"], status),
        (&json!(50.0), Some(3))
    );

    let mut export = cuprof.command()?;
    let csv = stdout_of(export.args(["export", "test.cuprof", "--format=csv", "-o-"]))?;
    assert_eq!(csv.matches("graph,graph,").count(), 2, "{csv}");
    Ok(())
}

#[test]
fn tracing_does_without_the_counter_libraries() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = scripted(&cuprof, &[], "init push a launch 1 a 9 sleep 300")?;
    let fake = command.get_envs().find(|&(name, _)| name == "CUPTI_PATH");
    let copy = cuprof.folder().join("libcupti.so");
    fs::copy(fake.and_then(|(_, path)| path).unwrap(), &copy)?;
    let source = "#include <cstdio>\nint said = puts(\"loaded\");";
    fixtures::compile_library(source, &[], &copy.with_file_name("libnvperf_host.so"))?;
    assert_eq!(stdout_of(command.env("CUPTI_PATH", copy))?, "");
    cuprof.report(&[])?.assert_whole();
    Ok(())
}

#[test]
fn a_range_may_start_before_cuda_and_stays_open_in_a_forked_child() -> Result<()> {
    let script =
        "push early fork push own init launch 1 a 9 exit 0 parent wait init launch 2 a 9 pop";
    let (_, report) = run(&[], script)?;
    report.assert_whole();
    assert_eq!(report.column("ranges", "name"), json!(["early", "own"]));
    assert_eq!(report.column("ranges", "count"), json!([2, 1]));
    assert_eq!(report.column("ranges", "kernels"), json!([3, 1]));

    let (output, _) = run(&[], "push early pop")?;
    assert_contains(text(&output.stderr), "no process used CUDA");
    Ok(())
}

#[test]
fn every_way_to_name_a_range_works() -> Result<()> {
    let (output, report) = run(&[], "init all-of-nvtx fork-under-fire")?;
    assert!(output.status.success(), "{output:?}");
    for name in [
        "wide é",
        "started",
        "no domain",
        "wide:unicode",
        "lib:registered",
    ] {
        assert_eq!(report.row("ranges", name)?["kernels"], 1, "{name}");
    }
    assert_eq!(report.row("ranges", "empty")?["kernels"], 0);
    assert_eq!(report.rows("ranges").len(), 6);
    Ok(())
}

#[test]
fn zero_and_reversed_times_are_counted_and_kept_out_of_the_statistics() -> Result<()> {
    let script = "init launch 10 a 500 launch 20 a 0 launch 30 a -7 launch 1 a 999000000000";
    let (output, report) = run(&[], script)?;
    let row = report.row("kernels", "a")?;
    let found = json!([
        row["count"],
        row["untimed"],
        row["total_ns"],
        row["median_ns"],
        row["p99_ns"]
    ]);
    assert_eq!(found, json!([61, 51, 5000, 500, 500]));
    assert_contains(text(&output.stderr), "51 records have no time");
    Ok(())
}

#[test]
fn hostile_names_stay_text() -> Result<()> {
    let name = OsStr::from_bytes(b"\"<b>\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae");
    let cuprof = Cuprof::new()?;
    let mut command = scripted(&cuprof, &[], "init push")?;
    command.arg(name).args(["launch", "2"]).arg(name).arg("9");
    let summary = command.output()?.stderr;
    assert_contains(
        text(&summary),
        "\"<b>\\u{1b}[2J\\n\u{fffd}\\u{9b}\\u{202e}\n",
    );

    let print = |flags: &[&str]| {
        anyhow::Ok(
            cuprof
                .command()?
                .args(["report", "test.cuprof"])
                .args(flags)
                .output()?,
        )
    };
    let (json, error) = (
        print(&["--json"])?.stdout,
        print(&["--range", "\x1b"])?.stderr,
    );
    for output in [summary, json, error] {
        assert_contains(text(&output), "<b>");
        assert!(
            !text(&output).contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{}",
            text(&output)
        );
    }
    let (report, kept) = (cuprof.report(&[])?, json!([name.to_string_lossy()]));
    assert_eq!(report.column("kernels", "name"), kept);
    assert_eq!(report.column("ranges", "name"), kept);
    Ok(())
}
