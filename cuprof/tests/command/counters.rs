//! `--metrics` and `--sample`, on the fake's GPUs.

use std::process::{Command, Output};

use anyhow::Result;
use fixtures::{Cuprof, Fake, Release, Report, assert_contains, error_of};
use serde_json::json;

use crate::{recording_on_gpus, scripted_program, text};

const BLOCKS: &str = "--metrics sm__ctas_launched";

/// Returns a command that records `script`. `variables` configure the fake, and those that start
/// with `program:` are for the program alone.
pub fn command(cuprof: &Cuprof, variables: &[&str], flags: &str, script: &str) -> Result<Command> {
    let mut command = recording_on_gpus(cuprof, Release::newest(), flags)?;
    command.arg("env");
    for variable in variables {
        match variable.strip_prefix("program:") {
            Some(variable) => command.arg(variable),
            None => command.envs(variable.split_once('=')),
        };
    }
    command
        .arg(scripted_program())
        .args(script.split_whitespace());
    Ok(command)
}

pub fn run(variables: &[&str], flags: &str, script: &str) -> Result<(Output, Report)> {
    let cuprof = Cuprof::new()?;
    let output = command(&cuprof, variables, flags, script)?.output()?;
    assert!(output.status.success(), "{output:?}");
    Ok((output, cuprof.report(&[])?))
}

#[test]
fn each_kernel_gets_its_counters_its_bound_and_its_true_time() -> Result<()> {
    let flags = "--metrics fake__sass_inst_executed,sm__cycles_elapsed";
    let script = "init push step launch 5 compute 900 launch 5 memory 800 launch 1 idle 700 pop";
    let (output, report) = run(&[], flags, script)?;
    report.assert_whole();
    let column = |name| report.column("measurements", name);
    assert_eq!(column("bound"), json!(["compute", "memory", "latency"]));
    assert_eq!(column("measured"), json!([3, 3, 1]));
    assert_eq!(column("count"), json!([5, 5, 1]));
    assert_eq!(
        report.column("kernels", "total_ns"),
        json!([4500, 4000, 700])
    );
    assert_eq!(report.column("ranges", "kernels"), json!([11]));

    let metrics = Report(report.rows("measurements")[0].clone());
    let means = json!([900.0, 90.0, 20.0, 256.0, null]);
    assert_eq!(metrics.column("metrics", "mean"), means);
    assert_contains(
        text(&output.stderr),
        "sm__cycles_elapsed.sum          -    -    -",
    );
    Ok(())
}

#[test]
fn it_warns_first_and_skips_collectives_unless_told() -> Result<()> {
    let script = "init launch 1 _Z23ncclDevKernel_AllReducev 9 launch 1 _Z3addPf 8";
    for (flags, names, advice) in [
        ("", json!(["add"]), "NCCL's are skipped"),
        ("--kernel .", json!(["add"]), "Choose kernels with --kernel"),
        ("--collectives --skip All", json!(["add"]), "--skip"),
        ("--kernel ^add$", json!(["add"]), "alone and several times"),
        (r"--kernel float\*", json!(["add"]), "then hangs"),
        (
            "--collectives --kernel Reduce",
            json!(["ncclDevKernel_AllReduce"]),
            "measured too",
        ),
    ] {
        let (output, report) = run(&[], &format!("{BLOCKS} {flags}"), script)?;
        report.assert_whole();
        assert_eq!(report.column("measurements", "name"), names, "{flags}");
        assert_eq!(report.rows("kernels").len(), 2);
        assert!(text(&output.stderr).starts_with("cuprof: --metrics runs each measured kernel"));
        assert_contains(text(&output.stderr), advice);
    }
    Ok(())
}

#[test]
fn a_pattern_that_matches_nothing_is_pointed_out() -> Result<()> {
    let (_, report) = run(&[], &format!("{BLOCKS} --kernel b"), "init launch 1 a 9")?;
    assert_contains(&report.0["warnings"].to_string(), "no kernel was measured");
    Ok(())
}

#[test]
fn each_size_has_its_own_limit() -> Result<()> {
    let script = "init launch 9 a 90 blocks 4 launch 9 a 9";
    let (_, report) = run(&[], &format!("{BLOCKS} --launch-limit 2"), script)?;
    assert_eq!(
        report.column("measurements", "grid"),
        json!([[256, 1, 1], [4, 1, 1]])
    );
    assert_eq!(report.column("measurements", "measured"), json!([2, 2]));
    Ok(())
}

#[test]
fn a_range_has_the_counters_of_launches_before_it() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init launch 3 a 9 launch 1 b 9 push step launch 2 a 9 pop";
    command(&cuprof, &[], BLOCKS, script)?.output()?;
    let report = cuprof.report(&["--range", "step"])?;
    assert_eq!(report.column("measurements", "count"), json!([2]));
    assert_eq!(report.column("measurements", "measured"), json!([3]));
    Ok(())
}

#[test]
fn nothing_is_measured_during_a_capture_or_outside_a_window() -> Result<()> {
    let script = "init launch 1 early 9 start capture launch 1 captured 9 end-capture \
                  launch 1 first 9 stop launch 1 between 9 start launch 1 second 8 stop";
    let (_, report) = run(&[], &format!("{BLOCKS} --profiler-api"), script)?;
    report.assert_whole();
    assert_eq!(
        report.column("measurements", "name"),
        json!(["first", "second"])
    );
    Ok(())
}

#[test]
fn launches_before_the_first_measured_one_count_too() -> Result<()> {
    let script = "init capture launch 5 a 9 end-capture launch 2 a 9";
    let (_, report) = run(&[], BLOCKS, script)?;
    assert_eq!(report.column("measurements", "count"), json!([7]));
    assert_eq!(report.column("measurements", "measured"), json!([2]));
    Ok(())
}

/// The program would hang if `releaser`, chosen or not, had to wait for `waiter`'s call to return.
#[test]
fn a_launch_that_waits_for_another_threads_is_not_stuck() -> Result<()> {
    let script = "init launch-aside waiter sleep 300 launch 1 releaser 9 sleep 300 launch 1 last 9";
    for flag in ["--kernel last", "--skip waiter"] {
        let (_, report) = run(&[], &format!("{BLOCKS} {flag}"), script)?;
        assert_eq!(report.column("measurements", "name"), json!(["last"]));
        assert_eq!(report.rows("kernels").len(), 3);
    }
    Ok(())
}

#[test]
fn a_launch_that_could_not_be_measured_leaves_its_turn_to_the_next() -> Result<()> {
    let script = "init launch-aside waiter sleep 300 launch 50 a 9 launch 1 releaser 9 \
                  sleep 300 launch 5 a 9";
    let (_, report) = run(&[], &format!("{BLOCKS} --kernel ^a$"), script)?;
    assert_eq!(report.column("measurements", "measured"), json!([3]));
    Ok(())
}

/// `late` waits at the barrier while the window closes.
#[test]
fn a_window_waits_for_its_last_measurement_and_starts_no_other() -> Result<()> {
    let script = "init start launch-aside slow sleep 200 launch-aside late sleep 200 stop \
                  start sleep 300";
    let (_, report) = run(&[], &format!("{BLOCKS} --profiler-api"), script)?;
    assert_eq!(report.column("measurements", "name"), json!(["slow"]));
    assert_eq!(report.row("kernels", "slow")?["total_ns"], 9);
    Ok(())
}

#[test]
fn a_child_that_is_forked_during_a_measurement_is_not_stuck() -> Result<()> {
    let script = "init launch-aside slow sleep 300 fork launch 1 a 9 say free _exit 0 parent wait";
    let (output, _) = run(&[], BLOCKS, script)?;
    assert_contains(text(&output.stdout), "free");
    Ok(())
}

#[test]
fn a_kernel_that_hangs_in_its_measurement_is_in_the_recording() -> Result<()> {
    let (_, report) = run(&[], BLOCKS, "init launch-aside waiter sleep 500")?;
    assert_eq!(report.row("kernels", "waiter")?["untimed"], 1);
    Ok(())
}

#[test]
fn what_cannot_work_is_said_before_the_program_starts() -> Result<()> {
    let forbidden = "FAKE_FAIL=cuptiPmSamplingSetConfig 35";
    for (variable, flags, why) in [
        (forbidden, BLOCKS, "NVreg_RestrictProfilingToAdminUsers=0"),
        (forbidden, "--sample sm__ctas_launched", "CAP_SYS_ADMIN"),
        ("FAKE_FAIL=cuptiProfilerInitialize 35", BLOCKS, "permission"),
        (
            "FAKE_FAIL=cuptiPmSamplingSetConfig 26",
            "--sample sm__ctas_launched",
            "DCGM",
        ),
        ("", "--metrics sm__ctas_lunched", "sm__ctas_launched"),
        ("", "--sample sm__ctas_lunched", "sm__ctas_launched"),
        (
            "",
            "--sample sm__ctas_launched --sample-interval 2",
            "from 1µs to 1s",
        ),
    ] {
        let cuprof = Cuprof::new()?;
        let error = error_of(&mut command(&cuprof, &[variable], flags, "map ran")?)?;
        assert_contains(&error, "the command was not started");
        assert_contains(&error, why);
        assert_eq!(cuprof.folder().read_dir()?.count(), 0);
    }
    for (flags, why) in [
        ("--kernel a", "--metrics <LIST>"),
        ("--metrics a --kernel (", "--kernel <REGEX>"),
        ("--metrics a --launch-limit 0", "--launch-limit"),
        ("--sample ,", "name a metric or a set"),
        ("--metrics a --sample b", "cannot be used with"),
    ] {
        let cuprof = Cuprof::new()?;
        let output = command(&cuprof, &[], flags, "")?.output()?;
        assert_eq!(output.status.code(), Some(2));
        assert_contains(text(&output.stderr), why);
    }
    Ok(())
}

#[test]
fn counters_that_fail_later_leave_the_trace() -> Result<()> {
    for function in ["cuptiRangeProfilerStart", "cuptiRangeProfilerDecodeData"] {
        let busy = format!("program:FAKE_FAIL={function} 26");
        let (output, report) = run(&[&busy], BLOCKS, "init launch 5 a 9")?;
        report.assert_incomplete("GPU 0 is not measured from here on");
        assert!(!report.to_string().contains("--kernel"), "{report}");
        assert_eq!(report.column("kernels", "count"), json!([5]));
        assert_contains(text(&output.stderr), "the recording will be incomplete");
    }
    Ok(())
}

#[test]
fn each_gpu_is_sampled_for_as_long_as_a_process_is_traced() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let flags = "--sample sm__ctas_launched,sm__cycles_elapsed --sample-interval 10ms";
    let script = "sleep 200 init push a launch 1 a 9 sleep 300 pop sleep 200";
    command(&cuprof, &["FAKE_GPUS=2"], flags, script)?.output()?;
    let report = cuprof.report(&["--range", "a"])?;
    report.assert_whole();
    assert_eq!(report.column("samples", "device"), json!([0, 0, 1, 1]));
    assert_eq!(
        report.column("samples", "mean"),
        json!([1.0, null, 1.0, null])
    );
    let intervals = report.row("ranges", "a")?["host_ns"].as_u64().unwrap() / 10_000_000;
    let count = report.rows("samples")[0]["count"].as_u64().unwrap();
    assert!((intervals..=intervals + 2).contains(&count), "{report}");
    Ok(())
}

#[test]
fn lost_samples_are_owned_up_to() -> Result<()> {
    // The fake's memory holds 65 ms of these, and the program stops cuprof for longer.
    let cuprof = Cuprof::new()?;
    let mut record = cuprof.record(&["--sample=sm__ctas_launched", "--sample-interval=1us"])?;
    Fake::select_for_measuring(Release::newest(), &mut record)?;
    record
        .args(["sh", "-c", "kill -STOP $PPID; sleep 0.3; kill -CONT $PPID"])
        .output()?;
    cuprof
        .report(&[])?
        .assert_incomplete("of samples, which came faster");
    Ok(())
}
