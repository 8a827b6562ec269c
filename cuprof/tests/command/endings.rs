//! Forks, signals and other ways to end.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, reset_signals, send_signal, stdout_of};
use serde_json::json;

use crate::{run, scripted, start, text};

#[test]
fn each_worker_is_recorded_under_its_own_id_however_it_ends() -> Result<()> {
    let endings = [
        "exit 0",
        "_exit 0",
        "_Exit 0",
        "raise 15",
        "raise 2",
        "raise 1",
        "raise 10",
        "raise 13",
        "quick_exit 0",
    ];
    let worker = |(count, end)| format!("fork pid init launch {count} a 9 {end} parent wait ");
    let workers: String = (1..).zip(endings).map(worker).collect();
    let (output, report) = run(&[], &workers)?;
    report.assert_whole();
    assert_eq!(
        report.column("gpus", "kernels"),
        json!([1, 2, 3, 4, 5, 6, 7, 8, 9])
    );
    let pids: Vec<u32> = text(&output.stdout).lines().flat_map(str::parse).collect();
    assert_eq!(report.column("processes", "pid"), json!(pids));
    Ok(())
}

#[test]
fn a_forked_child_never_sends_its_parents_records() -> Result<()> {
    let child = |end| format!("launch 1 a 9 fork {end} parent wait ");
    let children = ["exit 0", "_exit 0", "raise 15", "exec"]
        .map(child)
        .concat();
    let (output, report) = run(&[], &format!("init {children} launch 1 a 9 _exit 6"))?;
    assert_eq!(output.status.code(), Some(6));
    report.assert_whole();
    assert_eq!(report.column("gpus", "kernels"), json!([5]));
    Ok(())
}

#[test]
fn exec_loses_nothing_and_neither_does_one_of_a_missing_file() -> Result<()> {
    for (function, shell, variable) in [
        ("execv", "/bin/sh", "inherited"),
        ("execve", "/bin/sh", "given"),
        ("execvp", "sh", "inherited"),
        ("execvpe", "/bin/sh", "given"),
        ("fexecve", "/bin/sh", "given"),
        ("execveat", "/bin/sh", "given"),
        ("execl", "/bin/sh", "inherited"),
        ("execle", "/bin/sh", "given"),
        ("execlp", "sh", "inherited"),
    ] {
        // QEMU starts each program through a script, which needs the program's path.
        if function == "fexecve" && fixtures::emulator().is_some() {
            continue;
        }
        let attempt = |file| format!("launch 2 a 9 exec-with {function} {file}");
        let (output, report) = run(
            &[],
            &format!("init {} {}", attempt("missing"), attempt(shell)),
        )?;
        let printed = text(&output.stdout).lines().nth(1);
        assert_eq!(
            printed,
            Some(&*format!("a b c d e {variable}")),
            "{function}"
        );
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([4]), "{function}");
    }
    Ok(())
}

#[test]
fn an_exec_that_fails_changes_nothing() -> Result<()> {
    let record = |ending: &str| {
        let cuprof = Cuprof::new()?;
        let attempt = "launch 2 a 9 exec-empty";
        let script = format!("init push step {attempt} {attempt} launch 1 a 9 {ending}");
        let output = scripted(&cuprof, &[], &script)?.output()?;
        assert_eq!(text(&output.stdout), "Exec format error\n".repeat(2));
        cuprof.report(&[])
    };
    for ending in ["exit 0", "exec"] {
        let report = record(ending)?;
        report.assert_whole();
        assert_eq!(report.column("ranges", "count"), json!([1]), "{ending}");
        assert_eq!(report.column("ranges", "kernels"), json!([5]), "{ending}");
    }
    record("raise 9")?.assert_incomplete("it was killed or crashed");
    Ok(())
}

#[test]
fn an_exec_that_fails_leaves_running_work_with_cupti_and_one_that_succeeds_saves_it() -> Result<()>
{
    for ending in ["exec-empty expect-held", "exec"] {
        let (output, report) = run(&[], &format!("init launch 2 a 9 hold {ending}"))?;
        assert!(output.status.success(), "{ending}");
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([2]), "{ending}");
    }
    Ok(())
}

#[test]
fn records_that_were_dropped_before_an_exec_are_counted_once() -> Result<()> {
    let failure = "exec-empty";
    for ending in ["exec", "exit 0"] {
        let (_, report) = run(&[], &format!("init drop 3 {failure} drop 4 {ending}"))?;
        assert_eq!(report.0["loss"]["dropped_records"], 7, "{ending}");
    }
    Ok(())
}

#[test]
fn a_worker_that_outlives_the_command_is_recorded_and_runs_on() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script =
        "fork init launch 3 a 9 say ready read launch 1 a 9 say done exit 0 parent pid sleep 99000";
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], script)?)?;
    let first = [lines.next().unwrap()?, lines.next().unwrap()?];
    send_signal("USR1", first.iter().find(|line| *line != "ready").unwrap())?;
    let input = child.stdin.take();
    assert_eq!(child.wait()?.signal(), Some(10));
    let report = cuprof.report(&[])?;
    assert_eq!(report.column("gpus", "kernels"), json!([3]));
    report.assert_incomplete("still running when the command ended");
    drop(input);
    assert_eq!(lines.next().unwrap()?, "done");
    Ok(())
}

#[test]
fn a_signal_to_cuprof_or_to_its_group_ends_the_program_and_loses_nothing() -> Result<()> {
    for (name, number, prefix) in [
        ("TERM", 15, ""),
        ("INT", 2, ""),
        ("HUP", 1, ""),
        ("TERM", 15, "-"),
    ] {
        let cuprof = Cuprof::new()?;
        let mut command = scripted(&cuprof, &[], "init launch 7 a 9 say ready sleep 99000")?;
        let (mut child, mut lines) = start(command.process_group(0))?;
        lines.next().unwrap()?;
        send_signal(name, format!("{prefix}{}", child.id()))?;
        assert_eq!(child.wait()?.signal(), Some(number));
        let report = cuprof.report(&[])?;
        report.assert_incomplete(&format!("interrupted by SIG{name}"));
        assert_eq!(report.column("kernels", "count"), json!([7]));
    }
    Ok(())
}

#[test]
fn the_programs_own_handler_decides() -> Result<()> {
    for prelude in ["handle 15 init", "init handle 15"] {
        let cuprof = Cuprof::new()?;
        let script = format!("{prelude} say ready read launch 2 a 9");
        let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], &script)?)?;
        lines.next().unwrap()?;
        send_signal("TERM", child.id())?;
        assert_eq!(lines.next().unwrap()?, "handled");
        assert!(child.wait()?.success());
        let report = cuprof.report(&[])?;
        report.assert_incomplete("SIGTERM");
        assert_eq!(report.column("kernels", "count"), json!([2]));
    }
    Ok(())
}

#[test]
fn the_program_finds_no_handler_of_ours_and_still_loses_nothing() -> Result<()> {
    let script = "init expect-default 1 expect-default 2 expect-default 15 launch 7 a 9 raise 15";
    let (output, report) = run(&[], script)?;
    assert_eq!(output.status.signal(), Some(15), "{output:?}");
    assert_eq!(report.column("kernels", "count"), json!([7]));
    Ok(())
}

#[test]
fn a_handler_that_passes_the_signal_on_ends_the_program() -> Result<()> {
    for prelude in ["python init chain 15", "init chain 15", "chain 15 init"] {
        let (output, report) = run(
            &[],
            &format!("{prelude} launch 7 a 9 raise 15 say survived"),
        )?;
        assert_eq!(
            (output.status.signal(), text(&output.stdout)),
            (Some(15), "")
        );
        assert_eq!(report.column("kernels", "count"), json!([7]));
    }
    Ok(())
}

/// The signal comes while the program's thread holds the fake's lock.
#[test]
fn a_signal_that_finds_its_thread_inside_cupti_loses_nothing() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init launch 7 a 9 hold-lock-until-interrupted spin";
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], script)?)?;
    send_signal("TERM", lines.next().unwrap()?)?;
    assert_eq!(child.wait()?.signal(), Some(15));
    let report = cuprof.report(&[])?;
    assert_eq!(report.0["loss"]["dropped_records"], 0, "{report}");
    assert_eq!(report.row("kernels", "a")?["count"], 7);
    Ok(())
}

#[test]
fn a_signal_ends_the_program_whatever_that_does_while_the_last_records_are_sent() -> Result<()> {
    for then in ["exec", "ignore 15 sleep 99000", "_exit 0"] {
        let cuprof = Cuprof::new()?;
        let script = format!("init launch 7 a 9 hold hold-lock-until-interrupted {then}");
        let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], &script)?)?;
        send_signal("TERM", lines.next().unwrap()?)?;
        assert_eq!(child.wait()?.signal(), Some(15), "{then}");
    }
    Ok(())
}

#[test]
fn a_thread_that_is_to_be_cancelled_can_still_end_the_process() -> Result<()> {
    let (output, _) = run(&[], "init launch 1 a 9 thread cancel-self _exit 7 join")?;
    assert_eq!(output.status.code(), Some(7), "{output:?}");
    Ok(())
}

#[test]
fn what_exit_handlers_launch_is_recorded() -> Result<()> {
    for flags in [&[][..], &["--profiler-api"]] {
        let (_, report) = run(flags, "init launch-at-exit 10 start launch 1 a 9")?;
        report.assert_whole();
        assert_eq!(report.column("gpus", "kernels"), json!([11]), "{flags:?}");
    }
    Ok(())
}

#[test]
fn a_forked_child_may_stop_the_profiler() -> Result<()> {
    let script = "init start launch 5 a 9 fork stop say child _exit 0 parent wait";
    let (output, report) = run(&["--profiler-api"], script)?;
    assert_eq!(text(&output.stdout), "child\n");
    assert!(!text(&output.stderr).contains("panicked"), "{output:?}");
    report.assert_whole();
    assert_eq!(report.column("kernels", "count"), json!([5]));
    Ok(())
}

#[test]
fn a_descriptor_that_the_program_has_taken_over_is_left_alone() -> Result<()> {
    let (output, report) = run(&[], "init launch 1 a 9 reuse-descriptors")?;
    assert!(output.status.success(), "{output:?}");
    report.assert_incomplete("its last records");
    Ok(())
}

/// `script` gives cuprof a terminal, and types what it reads.
#[test]
fn ctrl_c_reaches_the_program_once() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let inner = scripted(
        &cuprof,
        &[],
        "handle 2 init say ready until-handled sleep 500 launch 2 a 9",
    )?;
    let mut terminal = Command::new("script");
    terminal.envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())));
    let words = [inner.get_program()].into_iter().chain(inner.get_args());
    let line: String = words.map(|word| format!(" '{}'", word.display())).collect();
    terminal
        .current_dir(cuprof.folder())
        .args(["-qec", &format!("exec{line}"), "/dev/null"]);

    let (mut child, mut lines) = start(reset_signals(&mut terminal))?;
    lines.next().unwrap()?;
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"\x03")?;
    let rest = lines.collect::<Result<String, _>>()?;
    assert!(child.wait()?.success());
    let (programs, _summary) = rest.split_once("test.cuprof").unwrap();
    assert_eq!(programs.matches("handled").count(), 1, "{rest}");
    assert_contains(&rest, "exit status 0 after SIGINT");
    assert_contains(&rest, "interrupted by SIGINT");
    Ok(())
}

#[test]
fn the_program_starts_with_the_signals_as_they_were() -> Result<()> {
    let cuprof = Cuprof::new()?;
    // The signals from 32 on are left out, since glibc uses the first of them itself.
    let show = [
        "sed",
        "-nE",
        r"s/^(SigBlk|SigIgn):.{9}[08]/\1/p",
        "/proc/self/status",
    ];
    for flags in [
        &[][..],
        &["--ignore-signal=HUP,PIPE,CHLD", "--block-signal=USR1"],
    ] {
        let (mut alone, mut inside) = (Command::new("env"), Command::new("env"));
        inside
            .current_dir(cuprof.folder())
            .args(flags)
            .arg(cuprof.command()?.get_program());
        let expected = stdout_of(alone.args(flags).args(show))?;
        assert_eq!(stdout_of(inside.arg("--").args(show))?, expected);
    }
    Ok(())
}

#[test]
fn what_a_killed_program_had_sent_is_kept() -> Result<()> {
    let cuprof = Cuprof::new()?;
    // The killed program's child keeps the socket open.
    let script = "init launch 7 a 9 fork read _exit 0 parent pid sleep 99000";
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], script)?)?;
    cuprof.await_report(|report| !report.rows("kernels").is_empty())?;
    send_signal("KILL", lines.next().unwrap()?)?;
    let _input = child.stdin.take();
    assert_eq!(child.wait()?.signal(), Some(9));
    let report = cuprof.report(&[])?;
    report.assert_incomplete("killed or crashed");
    assert_eq!(report.column("kernels", "count"), json!([7]));
    assert_eq!(report.0["loss"]["dropped_records"], json!(null));
    Ok(())
}

#[test]
fn a_killed_cuprof_leaves_a_file_and_a_running_program() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init launch 7 a 9 read launch 100000 a 9 say done";
    let (mut child, mut lines) = start(&mut scripted(&cuprof, &[], script)?)?;
    cuprof.await_report(|report| !report.rows("kernels").is_empty())?;
    child.kill()?;
    let input = child.stdin.take();
    child.wait()?;
    drop(input);
    assert_eq!(lines.next().unwrap()?, "done");
    let report = cuprof.report(&[])?;
    report.assert_incomplete("it has no end");
    assert_eq!(report.column("kernels", "count"), json!([7]));
    Ok(())
}

#[test]
fn a_handler_that_ends_the_program_inside_an_nvtx_call_loses_no_kernel() -> Result<()> {
    for function in ["push", "start"] {
        for ending in ["_exit", "exit", "exec"] {
            let script = format!("init launch 7 a 9 end-inside-nvtx {function} {ending}");
            let (output, report) = run(&[], &script)?;
            assert!(output.status.success(), "{script}: {output:?}");
            assert_eq!(report.column("gpus", "kernels"), json!([7]), "{script}");
            report.assert_incomplete("some NVTX ranges and marks are missing");
        }
    }
    Ok(())
}
