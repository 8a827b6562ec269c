//! How `top` takes the counters, yields them and gives them back.

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Child;
use std::thread;

use anyhow::Result;
use fixtures::{FakeMachine, RunningTop, send_signal, stdout_of};
use nix::libc;

use crate::explaining::fake_metrics;
use crate::start;

const SAMPLE: &str = "--sample sm__ctas_launched";

/// Starts a run whose program has launched a kernel, and waits until its input is closed.
fn start_recorder(machine: &FakeMachine, flags: &str) -> Result<Child> {
    let script = "init launch 1 kernel 900 say launched read";
    let (child, mut lines) = start(&mut machine.recorder(flags, script)?)?;
    assert_eq!(lines.next().transpose()?.as_deref(), Some("launched"));
    Ok(child)
}

#[test]
fn it_takes_the_counters_once_another_tool_has_released_them() -> Result<()> {
    let machine = FakeMachine::new()?;
    let other_tool = File::create(machine.counters_file())?;
    other_tool.lock()?;
    let mut top = machine.start_top("busy")?;
    other_tool.unlock()?;
    assert!(top.await_counters("held")?["sm_percent"].is_f64());
    Ok(())
}

#[test]
fn it_yields_for_the_length_of_a_run_that_needs_counters() -> Result<()> {
    let machine = FakeMachine::new()?;
    let mut top = machine.start_top("held")?;
    for (flags, table) in [
        (SAMPLE, "samples"),
        ("--metrics sm__ctas_launched", "measurements"),
    ] {
        let mut run = start_recorder(&machine, flags)?;
        top.await_counters("yielded")?;
        for _ in 0..3 {
            assert_eq!(top.next_gpu()?["counters"]["state"], "yielded");
        }
        assert!(run.wait()?.success());
        let report = machine.cuprof().report(&[])?;
        report.assert_whole();
        assert!(!report.rows(table).is_empty(), "{report}");
        top.await_counters("held")?;
    }
    Ok(())
}

#[test]
fn it_yields_to_explain_and_to_the_doctor_and_not_to_a_plain_run() -> Result<()> {
    let machine = FakeMachine::new()?;
    let mut top = machine.start_top("held")?;
    stdout_of(&mut machine.recorder("", "init launch 1 kernel 900")?)?;
    assert_eq!(machine.counter_log(), "+");

    let mut explain = machine.recorder("--explain", "say ran")?;
    explain.envs(fake_metrics().split_once('='));
    assert_eq!(stdout_of(&mut explain)?, "ran\n");
    machine.await_counter_log("+-+-+")?;
    top.await_counters("held")?;
    let checks = String::from_utf8(machine.command("doctor")?.output()?.stdout)?;
    fixtures::assert_contains(&checks, "counters   yes");
    Ok(())
}

#[test]
fn every_top_stays_away_from_a_run_until_the_run_is_killed() -> Result<()> {
    let machine = FakeMachine::new()?;
    let mut holding = machine.start_top("held")?;
    let mut waiting = machine.start_top("busy")?;
    let mut run = start_recorder(&machine, "--metrics sm__ctas_launched")?;
    let mut later = machine.start_top("yielded")?;
    holding.await_counters("yielded")?;
    waiting.await_counters("yielded")?;
    drop((holding, waiting));
    run.kill()?;
    run.wait()?;
    later.await_counters("held").map(drop)
}

#[test]
fn each_signal_that_ends_it_gives_the_counters_back_first() -> Result<()> {
    for (name, number) in [
        ("TERM", libc::SIGTERM),
        ("INT", libc::SIGINT),
        ("HUP", libc::SIGHUP),
    ] {
        let machine = FakeMachine::new()?;
        assert_eq!(
            machine.start_top("held")?.end_with(name)?.signal(),
            Some(number)
        );
        assert_eq!(machine.counter_log(), "+-");
    }
    Ok(())
}

#[test]
fn a_stopped_top_holds_no_counters_and_holds_no_run_up() -> Result<()> {
    let machine = FakeMachine::new()?;
    // The kernel does not stop a process whose group has no parent outside it.
    let mut top = RunningTop::start(machine.top("--json")?.process_group(0))?;
    top.await_counters("held")?;
    send_signal("TSTP", top.id())?;
    machine.await_counter_log("+-")?;
    stdout_of(&mut machine.recorder(SAMPLE, "init")?)?;
    send_signal("CONT", top.id())?;
    machine.await_counter_log("+-+-+")
}

#[test]
fn a_top_that_nobody_reads_still_yields_and_ends() -> Result<()> {
    let machine = FakeMachine::new()?;
    // The line of so many GPUs is more than a pipe holds.
    let mut top = machine.top("--json")?;
    let (mut top, _unread) = start(top.env("FAKE_NVML_GPUS", "100"))?;
    machine.await_counter_log("+")?;
    thread::sleep(std::time::Duration::from_millis(500));
    stdout_of(&mut machine.recorder(SAMPLE, "init")?)?;
    send_signal("TERM", top.id())?;
    assert_eq!(top.wait()?.signal(), Some(libc::SIGTERM));
    Ok(())
}
