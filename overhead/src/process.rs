//! Running other programs, and watching them.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The end of a process is timed to within this period.
const POLLING_PERIOD: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub struct Ending {
    pub status: ExitStatus,
    /// The most memory that the process was seen to have, without its children's.
    pub peak_kib: Option<u64>,
}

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

/// Waits for `child`. If it takes longer than `limit`, it is ended with all that it has started.
pub fn watch(mut child: Child, limit: Duration) -> Result<Ending> {
    let (start, mut peak_kib) = (Instant::now(), None);
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Ending { status, peak_kib });
        }
        peak_kib = number_of(child.id(), "VmHWM").or(peak_kib);
        thread::sleep(POLLING_PERIOD);
    }
    // A workload that lived on would share the GPU with every later run. A process group would be
    // simpler to end, but Ctrl-C would not reach it.
    for id in with_descendants(child.id())? {
        let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
    }
    child.wait()?;
    bail!("it was ended after {limit:?}, which --timeout sets")
}

fn with_descendants(id: u32) -> Result<Vec<u32>> {
    let entries = fs::read_dir("/proc")?.flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<_> = ids.map(|id| (id, number_of(id, "PPid"))).collect();
    let (mut family, mut next) = (vec![id], 0);
    while let Some(&parent) = family.get(next) {
        let children = parents
            .iter()
            .filter(|(_, its_parent)| *its_parent == Some(parent.into()));
        family.extend(children.map(|(child, _)| child));
        next += 1;
    }
    Ok(family)
}

/// Reads a number from the status of the process with this id.
fn number_of(id: u32, name: &str) -> Option<u64> {
    let field = field_of(format!("/proc/{id}/status"), name)?;
    field.trim_end_matches(" kB").parse().ok()
}

/// Reads a field from one of the kernel's files of `name: value` lines.
pub fn field_of(file: impl AsRef<Path>, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}
