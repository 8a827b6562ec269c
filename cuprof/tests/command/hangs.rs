//! A GPU that hangs or faults. The scripted program's `queue` launches a kernel that does not finish.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use anyhow::Result;
use fixtures::{Cuprof, Fake, Report, assert_contains, scripted_program, send_signal, stdout_of};
use serde_json::{Value, json};

use crate::{run, samples, scripted, start, text, typed};

const STUCK: &str = "init launch 100 early 9 queue stuck 0 queue behind 0 queue aside 5";
const FAULTING: &str = "init launch 100 early 9 queue guilty 0 queue behind 0 fault 700";

fn names(work: &Value) -> Vec<&str> {
    let work = work.as_array().unwrap().iter();
    work.map(|work| work["name"].as_str().unwrap()).collect()
}

fn count(report: &Report, kernel: &str) -> Result<Value> {
    Ok(report.row("kernels", kernel)?["count"].clone())
}

/// Returns the lines that cuprof prints.
fn notices(child: &mut Child) -> impl Iterator<Item = String> + use<> {
    let stderr = BufReader::new(child.stderr.take().unwrap());
    stderr.lines().map_while(Result::ok)
}

#[test]
fn a_hang_is_announced_and_outlives_kill_9() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], &format!("{STUCK} pid read"))?)?;
    let (pid, mut notices) = (lines.next().unwrap()?, notices(&mut child));
    assert_contains(
        &notices.next().unwrap(),
        &format!("GPU 0 of process {pid} is stuck or busy in the kernel stuck on stream 0"),
    );
    send_signal("KILL", pid)?;
    let summary = notices.collect::<Vec<_>>().join("\n");
    assert_eq!(child.wait()?.signal(), Some(9));
    assert_eq!(summary.matches("is stuck or busy").count(), 1, "{summary}");
    assert_contains(&summary, "Launched behind these: 1 more.");

    let report = cuprof.report(&[])?;
    let [hang] = report.rows("hangs") else {
        panic!("{report}")
    };
    assert_eq!(names(&hang["suspects"]), ["stuck", "aside"]);
    assert_eq!(names(&hang["finished"]), ["early"; 5]);
    assert!(hang["duration_ns"].as_u64() >= Some(10_000_000_000));
    assert_eq!(count(&report, "early")?, 100);
    assert_eq!(report.row("calls", "cuLaunchKernel")?["count"], 103);
    let csv = stdout_of(&mut typed(&cuprof, "export --format csv -o -")?)?;
    assert_contains(&csv, "GPU stuck or busy for 1");
    assert_contains(&csv, " s in stuck");
    Ok(())
}

#[test]
fn a_long_kernel_keeps_its_time_and_no_record_comes_twice() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = format!("{STUCK} read finish 10000000000 launch 7 early 9 sleep 2000");
    let (mut child, _lines) = start(&mut scripted(&cuprof, &[], &script)?)?;
    let mut notices = notices(&mut child);
    assert_contains(&notices.next().unwrap(), "is stuck or busy");
    drop(child.stdin.take());
    assert_contains(&notices.next().unwrap(), "slow and not stuck");
    assert!(notices.all(|line| !line.contains("stuck or busy")));
    assert!(child.wait()?.success());

    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.0["hangs"], json!([]));
    assert_eq!(
        report.row("kernels", "stuck")?["total_ns"],
        10_000_000_000u64
    );
    assert_eq!(count(&report, "early")?, 107);
    assert_eq!(report.row("calls", "cuLaunchKernel")?["count"], 110);
    Ok(())
}

/// Pauses and resumes a program that hangs, which then does `rest`. Returns what cuprof prints from then
/// on, and the report.
fn resume_after_hang(rest: &str) -> Result<(String, Report)> {
    let cuprof = Cuprof::new()?;
    let script = format!("{STUCK} read {rest}");
    let (mut child, _lines) = start(&mut scripted(&cuprof, &[], &script)?)?;
    let mut notices = notices(&mut child);
    assert_contains(&notices.next().unwrap(), "is stuck or busy");
    cuprof.pause_fully()?;
    cuprof.resume(2)?;
    child.stdin.take().unwrap().write_all(b".")?;
    let printed = notices.collect::<Vec<_>>().join("\n");
    child.wait()?;
    Ok((printed, cuprof.report(&[])?))
}

#[test]
fn a_pause_does_not_end_a_hang_and_what_is_queued_later_is_not_blamed() -> Result<()> {
    let (printed, report) = resume_after_hang("queue later 0 sleep 4000 raise 9")?;
    assert!(!printed.contains("slow and not stuck"), "{printed}");
    assert_contains(&printed, "may have finished while tracing was paused");
    let [hang] = report.rows("hangs") else {
        panic!("{report}")
    };
    assert_eq!(names(&hang["suspects"]), ["stuck", "aside"]);
    assert_eq!(hang["before_pause"], true);
    // The first window saw it for 10 s, and for 5 s more as it closed. The second window adds to that.
    assert!(hang["duration_ns"].as_u64() > Some(16_000_000_000));
    Ok(())
}

#[test]
fn after_a_pause_finished_work_on_its_stream_ends_a_hang() -> Result<()> {
    let (printed, report) = resume_after_hang("launch 1 later 9")?;
    assert!(!printed.contains("stuck or busy"), "{printed}");
    assert_eq!(report.0["hangs"], json!([]));
    Ok(())
}

#[test]
fn a_comparison_starts_with_the_hangs_and_faults() -> Result<()> {
    let text = stdout_of(&mut samples::cuprof("diff stuck.cuprof bad-token.cuprof")?)?;
    let paragraphs: Vec<_> = text.split("\n\n").collect();
    assert_contains(paragraphs[1], "Before: GPU 0 of process 1663 is stuck");
    assert_contains(paragraphs[2], "After: a GPU of process");
    assert_eq!(text.matches("stuck or busy").count(), 1, "{text}");
    Ok(())
}

#[test]
fn a_short_wait_is_reported_only_if_the_process_is_killed_in_it() -> Result<()> {
    let (_, killed) = run(&[], &format!("{STUCK} sleep 5000 raise 9"))?;
    assert_eq!(names(&killed.0["hangs"][0]["suspects"]), ["stuck", "aside"]);
    let (_, exited) = run(&[], &format!("{STUCK} sleep 4000"))?;
    assert_eq!(exited.0["hangs"], json!([]));
    Ok(())
}

/// Records a rank for each script, and kills them all once cuprof has announced a hang. Returns that
/// notice and the report.
fn kill_ranks(cuprof: &Cuprof, scripts: &[&str]) -> Result<(String, Report)> {
    let rank = |(rank, script)| {
        let (program, size) = (scripted_program().display(), scripts.len());
        format!("RANK={rank} WORLD_SIZE={size} {program} init pid launch 3 gemm 9 {script} & ")
    };
    let job: String = scripts.iter().enumerate().map(rank).collect();
    let mut command = cuprof.record(&[])?;
    Fake::select_for_injection(&mut command)?;
    let (mut child, lines) = start(command.args(["sh", "-c", &(job + "wait")]))?;
    let pids: Vec<String> = lines.take(scripts.len()).collect::<Result<_, _>>()?;
    let mut notices = notices(&mut child);
    let notice = notices.find(|line| line.contains("collective")).unwrap();
    for pid in pids {
        // A rank may have ended by itself.
        let _ = send_signal("KILL", pid);
    }
    notices.for_each(drop);
    child.wait()?;
    Ok((notice, cuprof.report(&[])?))
}

#[test]
fn the_ranks_that_never_reached_a_collective_are_named() -> Result<()> {
    let waits = "queue ncclDevKernel_AllReduce 0 sleep 60000";
    let scripts = [
        waits,
        "sleep 60000",
        &format!("sleep 4000 {waits}"),
        &format!("queue endless 0 {waits}"),
        "exit 0",
        "queue guilty 0 fault 710 sleep 60000",
    ];
    let cuprof = Cuprof::new()?;
    let (notice, report) = kill_ranks(&cuprof, &scripts)?;
    assert_contains(
        &notice,
        "ranks 1, 3 to 5 never reached the collective ncclDevKernel_AllReduce, in which ranks 0, 2 wait",
    );
    let missing = report.0["stuck_collective"]["missing_ranks"]
        .as_array()
        .unwrap();
    let states: Vec<_> = missing
        .iter()
        .map(|row| json!([row["rank"], row["state"]]))
        .collect();
    assert_eq!(
        json!(states),
        json!([[1, "on_host"], [3, "hung"], [4, "ended"], [5, "faulted"]])
    );
    let text = stdout_of(&mut typed(&cuprof, "report")?)?;
    assert_contains(&text, "Rank 1's host has not launched it.");
    assert_contains(&text, "The same holds for rank 2.");
    Ok(())
}

#[test]
fn no_rank_is_blamed_if_all_wait_in_the_collective() -> Result<()> {
    let scripts = ["queue ncclDevKernel_AllReduce 0 sleep 60000"; 2];
    let (notice, report) = kill_ranks(&Cuprof::new()?, &scripts)?;
    assert_contains(&notice, "every recorded rank waits in the collective");
    assert_eq!(report.0["stuck_collective"]["missing_ranks"], json!([]));
    Ok(())
}

#[test]
fn a_fault_is_narrowed_to_its_kernel_however_the_program_ends() -> Result<()> {
    for (ending, signal) in [
        ("exit 1", None),
        ("abort", Some(6)),
        ("sleep 3000 raise 9", Some(9)),
    ] {
        let (output, report) = run(&[], &format!("{FAULTING} {ending}"))?;
        assert_eq!(output.status.signal(), signal);
        assert_contains(
            text(&output.stderr),
            "faulted, with an illegal address (error 700), in the kernel guilty on stream 0",
        );
        let fault = &report.0["gpu_faults"][0];
        assert_eq!(names(&fault["suspects"]), ["guilty"], "{ending}");
        assert_eq!(fault["call"], "cuCtxSynchronize");
        assert_eq!(report.row("kernels", "early")?["total_ns"], 900, "{ending}");
        assert_eq!(report.0["hangs"], json!([]));
    }
    Ok(())
}

#[test]
fn where_cupti_cannot_tell_a_fault_has_the_last_launches() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = scripted(&cuprof, &[], FAULTING)?;
    let output = command.env("FAKE_CONFIDENTIAL_COMPUTING", "1").output()?;
    assert_contains(text(&output.stderr), "CUPTI cannot tell in which launch");
    let fault = &cuprof.report(&[])?.0["gpu_faults"][0];
    assert_eq!(fault["narrowed"], false);
    assert!(names(&fault["suspects"]).ends_with(&["early", "guilty", "behind"]));
    Ok(())
}

#[test]
fn another_error_is_no_fault() -> Result<()> {
    let (_, report) = run(&[], "init launch 3 early 9 fault 2")?;
    report.assert_whole();
    assert_eq!(report.0["gpu_faults"], json!([]));
    Ok(())
}

/// This job shared its GPU, so each step's first kernel started about 4.5 ms after its launch.
#[test]
fn work_that_another_process_holds_up_is_not_blamed_on_the_host() -> Result<()> {
    let report = samples::report("stuck.cuprof")?;
    let worst = &report.0["steady"]["idle"][0];
    assert_eq!(worst["cause"], "queued", "{report}");
    assert_eq!(report.0["findings"], json!([]));
    assert_eq!(
        samples::report("--whole-run stuck.cuprof")?.0["findings"],
        json!([])
    );
    Ok(())
}
