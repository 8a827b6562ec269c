//! Tracing stops while another thread launches graphs. The fake aborts where CUPTI 12 can deadlock,
//! and where CUPTI 13 overwrites the times of running kernels.

use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, Release, stdout_of};
use serde_json::json;

use crate::{recording_on_gpus, scripted_program, start};

const UNSAFE: Release = Release::new(12, 9);

fn command(cuprof: &Cuprof, release: Release, flags: &str, script: &str) -> Result<Command> {
    let mut command = recording_on_gpus(cuprof, release, flags)?;
    command
        .arg(scripted_program())
        .args(script.split_whitespace());
    Ok(command)
}

/// Each launch takes longer than a launch monitor that began only at the stop would wait.
#[test]
fn a_stop_that_flags_foresee_waits_for_the_launch() -> Result<()> {
    for (flags, steps) in [
        ("--profiler-api", "start launch 1 a 9 stop"),
        ("--duty 50%", "launch 1 a 9 sleep 2500"),
        ("--duration 3", "sleep 3500"),
    ] {
        let cuprof = Cuprof::new()?;
        let script = format!("init replay 2000 {steps} end-replay");
        stdout_of(&mut command(&cuprof, UNSAFE, flags, &script)?)?;
        let windows = cuprof.report(&[])?.column("processes", "windows");
        assert!(windows[0].as_u64() >= Some(1), "{flags:?}: {windows}");
    }
    Ok(())
}

#[test]
fn a_first_pause_waits_for_the_launch() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init launch 3 a 9 replay 2000 say ready read end-replay";
    let (child, mut lines) = start(&mut command(&cuprof, UNSAFE, "", script)?)?;
    lines.next();
    cuprof.pause_fully()?;
    assert!(child.wait_with_output()?.status.success());
    assert_eq!(cuprof.report(&[])?.column("kernels", "count"), json!([3]));
    Ok(())
}

#[test]
fn graphs_wait_until_the_kernels_of_a_stopped_trace_have_their_times() -> Result<()> {
    let script = "init queue running 0 replay 1 say ready read sleep 1000 finish 9000 end-replay";
    for release in [Release::new(13, 0), Release::new(13, 5)] {
        let cuprof = Cuprof::new()?;
        let (child, mut lines) = start(&mut command(&cuprof, release, "", script)?)?;
        lines.next();
        cuprof.pause()?;
        assert!(child.wait_with_output()?.status.success(), "{release}");
        assert_eq!(
            cuprof.report(&[])?.row("kernels", "running")?["total_ns"],
            9000
        );
    }
    Ok(())
}

#[test]
fn an_exit_while_graphs_are_held_back_loses_nothing() -> Result<()> {
    // The first stop waits for a kernel that never ends, and the second for a launch.
    for waits_for in ["queue running 0 replay 1", "replay 60000"] {
        let cuprof = Cuprof::new()?;
        let script = format!("init launch 3 a 9 {waits_for} say ready read sleep 500 _exit 0");
        let (child, mut lines) = start(&mut command(&cuprof, Release::new(13, 5), "", &script)?)?;
        lines.next();
        cuprof.pause()?;
        assert!(child.wait_with_output()?.status.success());
        let report = cuprof.report(&[])?;
        assert_eq!(report.0["complete"], true, "{waits_for}: {report}");
        assert_eq!(report.row("kernels", "a")?["count"], 3);
    }
    Ok(())
}

#[test]
fn an_exit_during_a_launch_loses_nothing() -> Result<()> {
    for flags in ["", "--duration 600"] {
        let (cuprof, script) = (Cuprof::new()?, "init launch 3 a 9 replay 60000 _exit 0");
        stdout_of(&mut command(&cuprof, UNSAFE, flags, script)?)?;
        cuprof.report(&[])?.assert_whole();
    }
    Ok(())
}

#[test]
fn the_subscription_ends_with_the_duration() -> Result<()> {
    for release in [UNSAFE, Release::new(13, 5)] {
        let cuprof = Cuprof::new()?;
        let script = "init expect-subscriber 1 read expect-subscriber 0";
        let (child, _) = start(&mut command(&cuprof, release, "--duration 3", script)?)?;
        cuprof.await_report(|report| report.0["complete"] == true)?;
        assert!(child.wait_with_output()?.status.success(), "{release}");
    }
    Ok(())
}
