//! Running other programs, and watching them.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::time::ClockId;
use nix::unistd::Pid;

/// The start and the end of a process are timed to within this period.
pub const POLLING_PERIOD: Duration = Duration::from_millis(10);
/// This many of a failed process's last lines are shown. A program's own messages come before
/// cuprof's summary, which can fill a hundred lines.
const LOG_LINES: usize = 200;

/// Runs a command that has to succeed, and returns what it printed.
pub fn stdout_of(command: &mut Command) -> Result<Vec<u8>> {
    let name = command.get_program().to_owned();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name:?}"))?;
    let (status, messages) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(status.success(), "{name:?} ended with {status}: {messages}");
    Ok(output.stdout)
}

/// Polls until `has_reached` says that a process is in `state`, such as "ended".
pub fn wait_until(
    state: &str,
    limit: Duration,
    mut has_reached: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !has_reached()? {
        ensure!(
            start.elapsed() < limit,
            "it had not {state} after {limit:?}"
        );
        thread::sleep(POLLING_PERIOD);
    }
    Ok(())
}

pub fn id_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Kills `child` with all that it has started, unless it has ended. A workload that lived on would
/// share the GPU with every later run. A process group would be simpler to kill, but Ctrl-C would
/// not reach it.
pub fn kill_family(child: &mut Child) {
    if matches!(child.try_wait(), Ok(None)) {
        for id in with_descendants(id_of(child)) {
            let _ = kill(id, Signal::SIGKILL);
        }
        let _ = child.wait();
    }
}

fn with_descendants(id: Pid) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<_> = (ids.map(Pid::from_raw))
        .filter_map(|id| Some((id, Pid::from_raw(number_of(id, "PPid")? as i32))))
        .collect();
    let (mut family, mut next) = (vec![id], 0);
    while let Some(&parent) = family.get(next) {
        let children = (parents.iter()).filter(|(_, its_parent)| *its_parent == parent);
        family.extend(children.map(|(child, _)| child));
        next += 1;
    }
    family
}

/// Returns the most memory that the process has had, without its children's.
pub fn peak_kib(id: Pid) -> Option<u64> {
    number_of(id, "VmHWM")
}

/// Returns the CPU time of all the process's threads so far.
pub fn cpu_time(id: Pid) -> Option<Duration> {
    Some(ClockId::pid_cpu_clock_id(id).ok()?.now().ok()?.into())
}

fn number_of(id: Pid, name: &str) -> Option<u64> {
    number_in(format!("/proc/{id}/status"), name)
}

/// Reads a number from one of the kernel's files of `name: value` lines. A size is in KiB.
pub fn number_in(file: impl AsRef<Path>, name: &str) -> Option<u64> {
    let field = field_in(&fs::read_to_string(file).ok()?, name)?;
    field.trim_end_matches(" kB").parse().ok()
}

/// Finds a field among `name: value` lines.
pub fn field_in(text: &str, name: &str) -> Option<String> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}

/// Returns the last lines of a log, each indented on a line of its own.
pub fn last_lines(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let skipped = text.lines().count().saturating_sub(LOG_LINES);
    let lines = text.lines().skip(skipped);
    lines.flat_map(|line| ["\n    ", line]).collect()
}
