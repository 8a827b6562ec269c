//! Programs whose kernels hang or fault.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cupti_safe::{Library, Version};
use fixtures::{Case, Cuprof, NotRun, Report, assert_contains, marked_line, send_signal};
use serde_json::{Value, json};

use super::json::number;
use super::{nvcc, python};
use crate::tolerance::assert_near;

const SOURCE: &str = include_str!("../../../../cuprof/tests/programs/hangs.cu");
const STUCK_PY: &str = include_str!("../../../../cuprof/samples/stuck.py");
const BAD_TOKEN_PY: &str = include_str!("../../../../cuprof/samples/bad_token.py");

/// A spinning kernel goes by the clock, so it takes as long on a GPU that it shares.
pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_hangs":
        #[shared, slow] a_stuck_kernel_is_named_after_kill_9,
        #[shared, slow] so_is_one_in_a_graph,
        #[shared, slow] so_is_one_that_cuda_free_waits_for,
        #[shared, slow] so_is_one_behind_another_threads_work,
        #[shared, slow] a_long_kernel_gets_its_true_time,
        #[shared, slow] a_long_queue_is_no_hang,
        #[shared, slow] a_branch_that_is_not_taken_is_no_hang,
        #[shared, slow] the_rank_that_never_reached_a_collective_is_named,
        #[shared, slow] pytorchs_stuck_kernel_has_its_line,
        a_fault_is_narrowed_to_its_launch,
        pytorchs_failed_assertion_has_its_line,
    ]
}

fn program() -> Result<PathBuf> {
    nvcc::compile(SOURCE, &["-g"])
}

fn names(work: &Value) -> Vec<&str> {
    let work = work.as_array().into_iter().flatten();
    work.filter_map(|work| work["name"].as_str()).collect()
}

/// Kills the processes that print their ids, once cuprof has printed `notice`.
fn kill_after(notice: &str, processes: usize, command: &mut Command) -> Result<()> {
    let mut running = (command.stdout(Stdio::piped()).stderr(Stdio::piped())).spawn()?;
    let pids = BufReader::new(running.stdout.take().unwrap()).lines();
    let pids: Vec<String> = pids.take(processes).collect::<Result<_, _>>()?;
    let printed = BufReader::new(running.stderr.take().unwrap()).lines();
    let mut printed = printed
        .map_while(Result::ok)
        .inspect(|line| println!("{line}"));
    let found = printed.find(|line| line.starts_with("cuprof: ") && line.contains(notice));
    found.context("cuprof gave no notice")?;
    pids.iter().try_for_each(|pid| send_signal("KILL", pid))?;
    printed.for_each(drop);
    running.wait()?;
    Ok(())
}

fn check_stuck_kernel(way: &str) -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.record(&[])?;
    command.arg(program()?).args(["stuck", way]);
    kill_after("kernel stuck on stream", 1, &mut command)?;
    let report = cuprof.report(&[])?;
    let hang = &report.0["hangs"][0];
    assert_eq!(names(&hang["suspects"]), ["stuck", "aside"], "{report}");
    assert_eq!(names(&hang["finished"]), ["early"; 5], "{report}");
    assert_eq!(hang["queued"], 5, "{report}");
    assert_eq!(hang["suspects"][0]["graph"].is_u64(), way == "graph");
    let early = 100 + u32::from(way == "thread");
    assert_eq!(report.row("kernels", "early")?["count"], early, "{report}");
    assert_eq!(report.0["loss"]["untimed_records"], 0, "{report}");
    Ok(())
}

fn a_stuck_kernel_is_named_after_kill_9() -> Result<()> {
    check_stuck_kernel("plain")
}

fn so_is_one_in_a_graph() -> Result<()> {
    check_stuck_kernel("graph")
}

fn so_is_one_that_cuda_free_waits_for() -> Result<()> {
    check_stuck_kernel("free")
}

fn so_is_one_behind_another_threads_work() -> Result<()> {
    check_stuck_kernel("thread")
}

/// Returns the report of a job that ends by itself, and what cuprof printed.
fn record(flags: &[&str], arguments: &[&str]) -> Result<(Report, String)> {
    let cuprof = Cuprof::new()?;
    let output = (cuprof.record(flags)?.arg(program()?).args(arguments)).output()?;
    let printed = String::from_utf8(output.stderr)?;
    println!("{arguments:?}: {}\n{printed}", output.status);
    Ok((cuprof.report(&[])?, printed))
}

fn a_long_kernel_gets_its_true_time() -> Result<()> {
    let (report, printed) = record(&[], &["long"])?;
    assert_contains(&printed, "is stuck or busy in the kernel stuck");
    report.assert_whole();
    assert_eq!(report.0["hangs"], json!([]));
    assert_near(
        number(&report.row("kernels", "stuck")?["total_ns"])?,
        13e9,
        1.0,
    );
    assert_eq!(report.row("kernels", "early")?["count"], 100);
    assert_eq!(report.row("calls", "cudaLaunchKernel")?["count"], 107);
    Ok(())
}

fn a_long_queue_is_no_hang() -> Result<()> {
    let (report, printed) = record(&[], &["queue"])?;
    assert!(!printed.contains("stuck or busy"));
    report.assert_whole();
    assert_eq!(report.row("kernels", "stuck")?["count"], 130);
    assert_eq!(report.row("calls", "cudaLaunchKernel")?["count"], 130);
    Ok(())
}

fn a_branch_that_is_not_taken_is_no_hang() -> Result<()> {
    if Library::load()?.version() < Version::new(12, 3) {
        return Err(NotRun::because("needs CUPTI 12.3"));
    }
    let (report, printed) = record(&[], &["branch"])?;
    assert!(!printed.contains("stuck or busy"));
    assert_eq!(report.0["recordings"][0]["exit_status"], 0);
    assert_eq!(report.0["hangs"], json!([]));
    Ok(())
}

fn the_rank_that_never_reached_a_collective_is_named() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let job = "for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 \"$0\" rank & done; wait";
    let mut command = cuprof.record(&[])?;
    command.args(["sh", "-c", job]).arg(program()?);
    kill_after("rank 1 never reached the collective", 3, &mut command)?;
    let report = cuprof.report(&[])?;
    let stuck = &report.0["stuck_collective"];
    assert_eq!(stuck["waiting_ranks"], json!([0, 2]), "{report}");
    assert_eq!(stuck["missing_ranks"][0]["state"], "on_host", "{report}");
    Ok(())
}

fn pytorchs_stuck_kernel_has_its_line() -> Result<()> {
    let cuprof = python::prepare("torch", STUCK_PY)?;
    let line = marked_line(STUCK_PY, "if step == 15 else 1000)");
    let notice = format!("launched at work.py:{line}");
    kill_after(
        &notice,
        1,
        python::python_under(&cuprof, &[])?.arg("work.py"),
    )?;
    let report = cuprof.report(&[])?;
    let suspect = &report.0["hangs"][0]["suspects"][0];
    assert_eq!(suspect["launched_at"]["line"], line, "{report}");
    assert_eq!(report.row("kernels", "spin_kernel")?["count"], 15);
    Ok(())
}

fn a_fault_is_narrowed_to_its_launch() -> Result<()> {
    // CUPTI 11.8 cannot give the stacks of a program that was built with a later CUDA.
    let has_lines = Library::load()?.version().major() >= 12;
    let native: &[&str] = if has_lines {
        &["--stacks", "native"]
    } else {
        &[]
    };
    for (flags, arguments, code) in [
        (&[][..], ["address", "exit"], 700),
        (&[], ["assertion", "abort"], 710),
        (&[], ["address", "graph"], 700),
        (&[], ["address", "linger"], 700),
        (native, ["address", "reset"], 700),
    ] {
        let (report, printed) = record(flags, &arguments)?;
        assert_contains(&printed, "faulted, with ");
        let fault = &report.0["gpu_faults"][0];
        assert_eq!(fault["code"], code, "{report}");
        assert_eq!(names(&fault["suspects"]), ["guilty"], "{report}");
        let early = report.row("kernels", "early")?;
        assert_eq!(early["count"], 100, "{report}");
        assert!(
            number(&report.0["loss"]["untimed_records"])? <= 6.0,
            "{report}"
        );
        if !flags.is_empty() {
            let line = marked_line(SOURCE, "// mark: guilty");
            assert_eq!(fault["suspects"][0]["launched_at"]["line"], line);
        }
    }
    Ok(())
}

fn pytorchs_failed_assertion_has_its_line() -> Result<()> {
    let cuprof = python::prepare("torch", BAD_TOKEN_PY)?;
    let output = python::python_under(&cuprof, &[])?
        .arg("work.py")
        .output()?;
    assert_eq!(output.status.code(), Some(1));
    let report = cuprof.report(&[])?;
    let fault = &report.0["gpu_faults"][0];
    let suspects = fault["suspects"].as_array().into_iter().flatten();
    let lines: Vec<_> = suspects.map(|work| &work["launched_at"]["line"]).collect();
    assert_eq!(
        lines,
        [marked_line(BAD_TOKEN_PY, "= embedding(tokens)")],
        "{report}"
    );
    assert_eq!(fault["error"], "a failed assertion");
    Ok(())
}
