//! A process is in the recording, or the report says that it is missing.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, Fake, Report, stdout_of};
use serde_json::{Value, json};

use crate::{scripted_program, start};

/// Runs `setup` in a shell, and then cuprof around the shell script `job`, whose `$0` is `scripted`.
fn shell_job(cuprof: &Cuprof, setup: &str, job: &str) -> Result<Command> {
    let (inner, mut command) = (cuprof.record(&[])?, Command::new("bash"));
    Fake::select_for_injection(command.current_dir(cuprof.folder()))?;
    command.args(["-c", &format!("{setup}\nexec \"$@\""), "bash"]);
    command.arg(inner.get_program()).args(inner.get_args());
    command.args(["sh", "-c", job]).arg(scripted_program());
    Ok(command)
}

fn report_of(job: &str) -> Result<Report> {
    let cuprof = Cuprof::new()?;
    stdout_of(&mut shell_job(&cuprof, "", job)?)?;
    cuprof.report(&[])
}

/// Records 64 processes that each launch 10 kernels, and are all alive at one moment.
fn report_of_many_processes(limits: &str) -> Result<Report> {
    let cuprof = Cuprof::new()?;
    let job = r#"exec 3<&0
        for _ in $(seq 64); do "$0" init launch 10 k 500 say ready read <&3 & done; wait"#;
    let (mut child, lines) = start(&mut shell_job(&cuprof, limits, job)?)?;
    assert_eq!(lines.take(64).count(), 64);
    assert!(child.wait()?.success());
    cuprof.report(&[])
}

#[test]
fn many_processes_fit_in_little_memory_and_under_a_soft_limit_on_files() -> Result<()> {
    for limits in ["ulimit -v 1000000", "ulimit -Sn 40"] {
        let report = report_of_many_processes(limits)?;
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([640]), "{limits}");
    }
    Ok(())
}

#[test]
fn the_program_keeps_its_own_limit_on_files() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = shell_job(&cuprof, "ulimit -Sn 40", "ulimit -Sn")?;
    assert_eq!(stdout_of(&mut command)?, "40\n");
    Ok(())
}

#[test]
fn each_process_beyond_a_hard_limit_on_files_is_named() -> Result<()> {
    let report = report_of_many_processes("ulimit -n 40")?;
    report.assert_incomplete("no file descriptor left");
    assert_eq!(report.rows("processes").len(), 64);
    assert_eq!(report.rows("warnings").len(), 1, "{report}");
    Ok(())
}

#[test]
fn a_connection_that_cannot_be_accepted_is_reported() -> Result<()> {
    let cuprof = Cuprof::new()?;
    // The limit leaves cuprof no new descriptor, and the process gives up waiting.
    let job = r#"prlimit --pid $PPID --nofile=3:; timeout -s KILL 2 "$0" init; true"#;
    stdout_of(&mut shell_job(&cuprof, "", job)?)?;
    let report = cuprof.report(&[])?;
    report.assert_incomplete("could not accept its connection: Too many open files");
    Ok(())
}

#[test]
fn a_damaged_block_is_reported() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = shell_job(&cuprof, "", "echo $CUPROF_CONFIG; cat")?;
    let (child, mut lines) = start(&mut command)?;
    let config: Value = serde_json::from_str(&lines.next().unwrap()?)?;
    let number = |name: &str| config[name].as_u64().unwrap();
    let address = SocketAddr::from_abstract_name(format!("cuprof-{:016x}", number("socket")))?;
    let mut socket = UnixStream::connect_addr(&address)?;
    socket.write_all(&number("secret").to_le_bytes())?;
    socket.read_exact(&mut [0])?;
    socket.write_all(&[7; 100])?;
    assert_eq!(socket.read(&mut [0])?, 0);
    assert!(child.wait_with_output()?.status.success());
    let report = cuprof.report(&[])?;
    report.assert_incomplete("could not read some of what it sent: a header is damaged");
    Ok(())
}

#[test]
fn a_brief_process_that_cannot_connect_is_reported() -> Result<()> {
    // In a network namespace of its own, a process finds no socket of the given name either.
    let report = report_of(
        r#""$0" init launch 1 a 9
        CUPROF_CONFIG=$(echo "$CUPROF_CONFIG" | sed 's/"socket":[0-9]*/"socket":1/') "$0" init"#,
    )?;
    report.assert_incomplete("could not connect to cuprof");
    assert_eq!(report.rows("processes").len(), 2);
    Ok(())
}

#[test]
fn a_process_that_is_left_behind_before_it_starts_cuda_is_reported() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let job = r#""$0" init launch 1 a 9; exec 3<&0; (setsid "$0" pid read init <&3 &)"#;
    let (mut child, mut lines) = start(&mut shell_job(&cuprof, "", job)?)?;
    let (pid, _input) = (lines.next().unwrap()?, child.stdin.take());
    assert!(child.wait()?.success());
    let report = cuprof.report(&[])?;
    report.assert_incomplete(&format!("GPU work of theirs is missing: {pid} (scripted)"));
    Ok(())
}

#[test]
fn a_process_that_starts_cuda_just_after_the_command_is_reported() -> Result<()> {
    let after_the_end = "while kill -0 $$; do sleep 0.05; done; sleep 0.3";
    let report = report_of(&format!(r#"({after_the_end}; "$0" init) &"#))?;
    // On a busy machine, cuprof may have stopped waiting for it.
    report.assert_incomplete("the command");
    Ok(())
}

#[test]
fn a_helper_that_ends_with_the_command_is_no_loss() -> Result<()> {
    let job = r#""$0" init launch 1 a 9; while kill -0 $$; do sleep 0.05; done &"#;
    report_of(job)?.assert_whole();
    Ok(())
}

#[test]
fn an_orphan_that_lost_its_environment_is_reported() -> Result<()> {
    let report = report_of(
        r#"(env -i "$0" sleep 2500 map nvidia-uvm sleep 2500 map done & sleep 2)
        until test -e done; do sleep 0.1; done"#,
    )?;
    report.assert_incomplete("injection failed");
    Ok(())
}

#[test]
fn a_process_that_lost_its_environment_is_reported_before_it_has_a_context() -> Result<()> {
    let start_cuda = "map libcuda.so.1 open nvidia-uvm sleep 2500";
    for job in [
        format!(r#"env -i "$0" {start_cuda}"#),
        format!(r#""$0" init launch 1 a 9 exec-self-bare {start_cuda}"#),
        // The child keeps the socket of its parent's agent open.
        format!(r#""$0" init fork sleep 3000 _exit 0 parent exec-self-bare {start_cuda} wait"#),
        format!(
            r#""$0" init map nvidia-uvm fork sleep 1000 exec-self-bare {start_cuda} _exit 0 parent wait"#
        ),
    ] {
        report_of(&job)?.assert_incomplete("injection failed");
    }
    let nvml = format!(r#""$0" init launch 1 a 9; env -i "$0" map libnvidia-ml.so.1 {start_cuda}"#);
    report_of(&nvml)?.assert_whole();
    Ok(())
}

#[test]
fn a_launcher_that_cuprof_cannot_follow_is_reported() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let stand_in = cuprof.folder().join("srun");
    symlink(fs::canonicalize(scripted_program())?, stand_in)?;
    let job = r#""$0" init launch 1 a 9; ./srun sleep 5000"#;
    stdout_of(&mut shell_job(&cuprof, "", job)?)?;
    cuprof.report(&[])?.assert_incomplete("cannot follow srun");
    Ok(())
}
