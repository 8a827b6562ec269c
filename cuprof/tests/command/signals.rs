//! The program gets each signal once, and stops and continues as it would alone.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use fixtures::{Cuprof, eventually, reset_signals, send_signal, stdout_of, workspace};
use nix::libc::{SIGKILL, SIGRTMAX, SIGRTMIN, SIGSTOP};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

const LINE_TIMEOUT: Duration = Duration::from_secs(30);

static SIGNAL_LOG: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = workspace().join("target/fixtures/signal_log");
    fixtures::compile(include_str!("../programs/signal_log.cpp"), &[], &path).unwrap();
    path
});

/// A process that leads a process group, and the lines that it prints.
struct Job {
    leader: Child,
    lines: Receiver<String>,
}

impl Job {
    fn start(command: &mut Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut leader = command.stderr(Stdio::null()).process_group(0).spawn()?;
        let mut output = BufReader::new(leader.stdout.take().unwrap()).lines();
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.try_for_each(|line| sender.send(line.ok()?).ok()));
        Ok(Self { leader, lines })
    }

    /// Returns the job and the id of its `signal_log`.
    fn of_signal_log(cuprof: &Cuprof, mode: &str) -> Result<(Self, u32)> {
        let job = Self::start(cuprof.record(&[])?.arg(&*SIGNAL_LOG).arg(mode))?;
        let program = job.text_after("ready ")?.parse()?;
        Ok((job, program))
    }

    fn line(&self) -> Result<String> {
        let line = self.lines.recv_timeout(LINE_TIMEOUT);
        line.context("no line came")
    }

    /// Skips to the line that has `marker`, and returns the rest of that line.
    fn text_after(&self, marker: &str) -> Result<String> {
        loop {
            if let Some((_, rest)) = self.line().context(marker.to_owned())?.split_once(marker) {
                return Ok(rest.trim().into());
            }
        }
    }

    fn type_in(&mut self, text: &str) -> Result<()> {
        let input = self.leader.stdin.as_mut().unwrap();
        Ok(input.write_all(text.as_bytes())?)
    }

    fn group(&self) -> String {
        format!("-{}", self.leader.id())
    }

    /// Returns the lines up to a last signal, which cuprof passes on after all that it holds.
    fn remaining_signals(&self, cuprof: u32) -> Result<Vec<String>> {
        let (last, mut lines) = (SIGRTMAX().to_string(), Vec::new());
        send_signal(&last, cuprof)?;
        loop {
            match self.line()? {
                line if line == last => return Ok(lines),
                line => lines.push(line),
            }
        }
    }

    /// Waits for the leader to stop or continue, as a shell does.
    fn next_change(&self, kind: WaitPidFlag) -> Result<WaitStatus> {
        let leader = Pid::from_raw(self.leader.id() as i32);
        eventually(|| {
            let status = waitpid(leader, Some(kind | WaitPidFlag::WNOHANG)).ok();
            status.filter(|&status| status != WaitStatus::StillAlive)
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Ok(None) = self.leader.try_wait() {
            let _ = send_signal("KILL", self.group());
            let _ = self.leader.wait();
        }
    }
}

fn catchable_signals() -> impl Iterator<Item = String> {
    let signals = (1..32).chain([SIGRTMIN(), SIGRTMAX() - 1]);
    let catchable = signals.filter(|signal| ![SIGKILL, SIGSTOP].contains(signal));
    catchable.map(|signal| signal.to_string())
}

fn children_of(pid: u32) -> Result<Vec<u32>> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    Ok(list.split_whitespace().flat_map(str::parse).collect())
}

/// Returns the letter of the process's state, or `None` if the process has gone.
fn state_of(pid: u32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

fn bash(script: &str) -> Result<()> {
    stdout_of(Command::new("bash").args(["-c", script])).map(drop)
}

#[test]
fn every_signal_arrives_once_whether_sent_to_cuprof_or_to_the_group() -> Result<()> {
    for (mode, is_to_group) in [("", false), ("", true), ("own-group", true)] {
        let cuprof = Cuprof::new()?;
        let (mut job, _) = Job::of_signal_log(&cuprof, mode)?;
        let target = if is_to_group {
            job.group()
        } else {
            job.leader.id().to_string()
        };
        for signal in catchable_signals() {
            send_signal(&signal, &target)?;
            assert_eq!(job.line()?, signal, "sent to {target} {mode}");
        }
        assert_eq!(job.remaining_signals(job.leader.id())?, [""; 0]);
        assert_eq!(job.leader.wait()?.code(), Some(7));
    }
    Ok(())
}

#[test]
fn real_time_signals_keep_their_count_and_their_values() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (job, _) = Job::of_signal_log(&cuprof, "")?;
    let pid = job.leader.id();
    bash(&format!("for _ in 1 2 3; do kill -40 {pid} -{pid}; done"))?;
    assert_eq!(job.remaining_signals(pid)?, ["40"; 6]);
    bash(&format!("env kill --queue 123 -s 41 {pid}"))?;
    assert_eq!(job.remaining_signals(pid)?, ["41 with 123"]);
    Ok(())
}

#[test]
fn the_two_signals_of_timeout_arrive_as_one() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let inner = cuprof.record(&[])?;
    let mut timeout = Command::new("timeout");
    timeout.arg("1h").arg(inner.get_program());
    timeout.args(inner.get_args()).arg(&*SIGNAL_LOG);
    let job = Job::start(timeout.current_dir(cuprof.folder()))?;
    job.text_after("ready")?;
    // This tells `timeout` that the time is up. It follows its SIGTERM with a SIGCONT.
    send_signal("ALRM", job.leader.id())?;
    let mut signals = [job.line()?, job.line()?];
    signals.sort();
    assert_eq!(signals, ["15", "18"]);
    let pid = children_of(job.leader.id())?[0];
    assert_eq!(job.remaining_signals(pid)?, [""; 0]);
    Ok(())
}

#[test]
fn a_signal_to_each_process_that_matches_arrives_once() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (job, _) = Job::of_signal_log(&cuprof, "an-argument")?;
    let pid = job.leader.id();
    // These tests choose processes as systemd, `pkill -f`, `pkill` and `pidof` do, but among this
    // job's processes only.
    for test in [
        "true",
        "grep -q an-argument /proc/$pid/cmdline",
        "grep -q cuprof /proc/$pid/comm",
        "[[ $(readlink /proc/$pid/exe) = */cuprof ]]",
    ] {
        let all = format!("{pid} $(cat /proc/{pid}/task/*/children)");
        bash(&format!(
            "kill -USR1 $(for pid in {all}; do {test} && echo $pid; done)"
        ))?;
        assert_eq!(job.remaining_signals(pid)?, ["10"], "{test}");
    }
    Ok(())
}

#[test]
fn cuprof_stops_and_continues_with_the_program() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (mut job, program) = Job::of_signal_log(&cuprof, "stoppable")?;
    let leader = Pid::from_raw(job.leader.id() as i32);
    for (signal, target) in [
        (Signal::SIGTSTP, leader.to_string()),
        (Signal::SIGTTIN, leader.to_string()),
        (Signal::SIGTSTP, job.group()),
        (Signal::SIGTTOU, program.to_string()),
        (Signal::SIGSTOP, program.to_string()),
    ] {
        send_signal(signal.as_str(), &target)?;
        let stop = job.next_change(WaitPidFlag::WUNTRACED)?;
        assert_eq!(stop, WaitStatus::Stopped(leader, signal));
        assert_eq!(state_of(program), Some('T'), "{signal} to {target}");

        send_signal("CONT", &target)?;
        job.next_change(WaitPidFlag::WCONTINUED)?;
        job.type_in("on\n")?;
        assert_eq!(job.line()?, "read on");
        assert_eq!(job.remaining_signals(job.leader.id())?, [""; 0]);
    }

    send_signal("STOP", program)?;
    job.next_change(WaitPidFlag::WUNTRACED)?;
    send_signal("KILL", program)?;
    let status = eventually(|| job.leader.try_wait().ok()?)?;
    assert_eq!(status.signal(), Some(SIGKILL));
    Ok(())
}

#[test]
fn a_real_time_signal_that_kills_the_program_is_cuprofs_status_too() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.record(&[])?;
    let mut job = Job::start(command.args(["sh", "-c", "echo ready; exec sleep 99"]))?;
    job.text_after("ready")?;
    send_signal("40", job.leader.id())?;
    assert_eq!(job.leader.wait()?.signal(), Some(40));
    cuprof.report(&[])?.assert_incomplete("by signal 40");
    Ok(())
}

#[test]
fn a_killed_cuprof_leaves_only_the_program_running() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (mut job, program) = Job::of_signal_log(&cuprof, "")?;
    let children = children_of(job.leader.id())?;
    job.leader.kill()?;
    for helper in children.into_iter().filter(|&child| child != program) {
        eventually(|| matches!(state_of(helper), None | Some('Z')).then_some(()))?;
    }
    job.type_in("on\n")?;
    assert_eq!(job.line()?, "read on");
    Ok(())
}

/// `script` gives an interactive shell a terminal, and types what it reads.
#[test]
fn a_pipeline_keeps_its_terminal_through_ctrl_z_and_ctrl_c() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut terminal = Command::new("script");
    terminal.args(["-qec", "bash --norc +o history -i", "/dev/null"]);
    terminal.env("CUPROF", cuprof.command()?.get_program());
    terminal.env("LOG", &*SIGNAL_LOG).env("LC_ALL", "C");
    let mut shell = Job::start(reset_signals(terminal.current_dir(cuprof.folder())))?;

    shell.type_in("\"$CUPROF\" -- \"$LOG\" stoppable | (trap '' INT; sed -u 's/^/<</')\n")?;
    let program = shell.text_after("<<ready ")?.parse()?;
    shell.type_in("\x1a")?;
    shell.text_after("Stopped")?;
    assert_eq!(state_of(program), Some('T'));
    shell.type_in("fg\n")?;
    eventually(|| (state_of(program)? != 'T').then_some(()))?;
    shell.type_in("typed\n")?;
    assert_eq!(shell.text_after("<<read ")?, "typed");
    shell.type_in("\x03")?;
    assert_eq!(shell.text_after("<<")?, "2");
    shell.type_in("\x04")?;
    shell.text_after("exit status 7 after SIGINT")?;
    Ok(())
}
