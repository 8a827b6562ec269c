//! Running other programs, and watching them.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// This is how exactly the end of a process is timed.
const POLLING_PERIOD: Duration = Duration::from_millis(5);
/// Time for a profiler to pass a signal on to its program.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Ending {
    pub status: ExitStatus,
    /// The most memory that it was seen to have had, without its children's.
    pub peak_kib: u64,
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

/// Waits for `child`, and ends it if it takes longer than `limit`.
pub fn watch(mut child: Child, limit: Duration) -> Result<Ending> {
    if let Some(ending) = wait(&mut child, limit)? {
        return Ok(ending);
    }
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM)?;
    if wait(&mut child, GRACE)?.is_none() {
        child.kill()?;
        child.wait()?;
    }
    bail!("it was ended after {limit:?}, which --seconds sets")
}

fn wait(child: &mut Child, limit: Duration) -> Result<Option<Ending>> {
    let (start, mut peak_kib) = (Instant::now(), 0);
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(Ending { status, peak_kib }));
        }
        let peak = field_of(format!("/proc/{}/status", child.id()), "VmHWM");
        let peak = peak.and_then(|it| it.strip_suffix(" kB")?.parse().ok());
        peak_kib = peak.unwrap_or(peak_kib);
        thread::sleep(POLLING_PERIOD);
    }
    Ok(None)
}

/// From one of the kernel's files of `name: value` lines.
pub fn field_of(file: impl AsRef<Path>, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|field| field.0.trim() == name)?;
    Some(value.trim().to_owned())
}
