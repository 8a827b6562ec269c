//! What cuprof says when it cannot do its work. The program runs regardless.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixStream};

use anyhow::Result;
use fixtures::{Cuprof, Libcuda, Release, assert_contains, wheel};
use serde_json::{Value, json};

use crate::{run, scripted, start, text};

#[test]
fn another_profiler_takes_the_records() -> Result<()> {
    // The other profiler starts long before the end, or just before it. If CUDA starts on another
    // thread, cuprof's exit handler runs late.
    for script in [
        "init launch 1 a 9 take-over sleep 1200 launch 5 a 9",
        "init-on-a-thread sleep 1200 take-over sleep 1200 launch 5 a 9",
        "init-on-a-thread take-over launch 500 a 9",
    ] {
        let (output, report) = run(&[], script)?;
        assert!(output.status.success());
        report.assert_incomplete("another profiler in the program took");
    }
    Ok(())
}

#[test]
fn cupti_drops_records() -> Result<()> {
    let (_, report) = run(&[], "init launch 1 a 9 drop 17")?;
    report.assert_incomplete("17 records were dropped");
    assert_eq!(report.0["loss"]["dropped_records"], 17);
    Ok(())
}

#[test]
fn the_programs_cupti_is_too_old() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = scripted(&cuprof, &[], "push a init pop say done")?;
    let output = command
        .env("LD_PRELOAD", wheel("too-old")?.join("lib/libcupti.so.11.7"))
        .output()?;
    assert_eq!(
        (output.status.code(), text(&output.stdout)),
        (Some(0), "done\n")
    );
    assert_contains(
        text(&output.stderr),
        "cuprof: the recording will be incomplete",
    );
    cuprof
        .report(&[])?
        .assert_incomplete("is older than CUPTI 11.8");
    Ok(())
}

#[test]
fn injection_fails() -> Result<()> {
    let (output, report) = run(&[], "map nvidia-uvm pid sleep 2000")?;
    let pid = text(&output.stdout).trim();
    report.assert_incomplete(&format!("process {pid}: injection failed"));

    let (_, report) = run(
        &[],
        "map nvidia-uvm sleep 600 init launch 1 a 9 fork sleep 1000 exit 0 parent wait",
    )?;
    report.assert_whole();
    Ok(())
}

#[test]
fn srun_belongs_outside() -> Result<()> {
    let cuprof = Cuprof::new()?;
    symlink("/bin/echo", cuprof.folder().join("srun"))?;
    let output = cuprof.record(&[])?.args(["./srun", "ran"]).output()?;
    assert_eq!(text(&output.stdout), "ran\n");
    assert_contains(text(&output.stderr), "srun cuprof -- COMMAND");
    Ok(())
}

#[test]
fn a_command_that_cannot_run_has_a_shells_status_and_leaves_no_file() -> Result<()> {
    let cuprof = Cuprof::new()?;
    for (command, status) in [("no-such-command", 127), ("/dev/null", 126)] {
        let output = cuprof.record(&[])?.arg(command).output()?;
        assert_eq!(output.status.code(), Some(status));
        assert_contains(text(&output.stderr), &format!("cannot run {command:?}"));
        assert_eq!(fs::read_dir(cuprof.folder())?.count(), 0);
    }
    Ok(())
}

#[test]
fn a_script_that_is_not_executable_gets_a_tip() -> Result<()> {
    let cuprof = Cuprof::new()?;
    fs::write(cuprof.folder().join("train.py"), "")?;
    let output = cuprof.record(&[])?.arg("./train.py").output()?;
    assert_eq!(output.status.code(), Some(126));
    assert_contains(text(&output.stderr), "cuprof python ./train.py");
    Ok(())
}

#[test]
fn the_doctor_names_the_cupti_that_counters_need() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.command()?;
    Libcuda::Absent.select(command.env("CUPTI_PATH", Release::new(12, 4).folder()?))?;
    let output = command.arg("doctor").output()?;
    assert_contains(text(&output.stdout), "counters   no   needs CUPTI 12.6");
    Ok(())
}

#[test]
fn a_stranger_gets_no_answer() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.record(&[])?;
    let (child, mut lines) = start(command.args(["sh", "-c", "echo $CUPROF_CONFIG; cat"]))?;
    let config: Value = serde_json::from_str(&lines.next().unwrap()?)?;
    let number = |name: &str| config[name].as_u64().unwrap();
    let address = SocketAddr::from_abstract_name(format!("cuprof-{:016x}", number("socket")))?;
    for (secret, answer) in [(number("secret") ^ 1, 0), (number("secret"), 1)] {
        let mut socket = UnixStream::connect_addr(&address)?;
        socket.write_all(&secret.to_le_bytes())?;
        assert_eq!(socket.read(&mut [0])?, answer);
    }
    assert!(child.wait_with_output()?.status.success());
    Ok(())
}

#[test]
fn the_doctor_says_what_a_machine_with_no_gpu_can_do() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.command()?;
    Libcuda::Absent.select(command.env("CUPTI_PATH", Release::DEFAULT.folder()?))?;
    let output = command.args(["doctor", "--json"]).output()?;
    assert_eq!(output.status.code(), Some(1));
    let checks = fixtures::Report(serde_json::from_slice(&output.stdout)?);
    let working = checks
        .rows("checks")
        .iter()
        .filter(|check| check["works"] == true);
    assert_eq!(
        working
            .map(|check| check["name"].clone())
            .collect::<Value>(),
        json!(["cupti", "injection", "report"])
    );
    assert_contains(&checks.row("checks", "driver")?.to_string(), "--gpus all");
    Ok(())
}

#[test]
fn the_doctor_still_has_its_output_after_it_has_tried_a_recording() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.command()?;
    fixtures::Fake::select_for_measuring(Release::DEFAULT, &mut command)?;
    // The fake driver loads no tool.
    let output = command.arg("doctor").output()?;
    assert_contains(text(&output.stdout), "the driver did not load cuprof");
    Ok(())
}

#[test]
fn exec_makes_the_checks_of_a_windows_end_and_each_problem_is_given_once() -> Result<()> {
    for (trouble, problem) in [
        ("unhook launch 2000 a 9", "none of their calls"),
        (
            "take-over launch 3 a 9 sleep 600",
            "another profiler in the program took",
        ),
    ] {
        for ending in ["exec", "exec-empty exec", "exec-empty"] {
            let (_, report) = run(&[], &format!("init {trouble} {ending}"))?;
            report.assert_incomplete(problem);
            let warnings = report.0["warnings"].to_string();
            assert_eq!(warnings.matches(problem).count(), 1, "{ending}: {warnings}");
        }
    }
    Ok(())
}
