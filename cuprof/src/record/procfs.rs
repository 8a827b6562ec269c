//! What `/proc` says about other processes. A process that has gone, or is hidden, gives an empty
//! answer.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// A process that takes longer over an `exec` is taken to have no environment.
const EXEC_TIMEOUT: Duration = Duration::from_secs(1);
/// An `exec` can end between a reading of the environment and the check for an `exec`, so one reading
/// is not final.
const ENVIRONMENT_READINGS: u32 = 4;

/// The fields that cuprof uses of `/proc/PID/stat`.
#[derive(Clone, Debug)]
pub struct Stat {
    /// The start of the executable's name.
    pub name: String,
    state: char,
    pub parent: u32,
    /// The start time, which tells the process from a later one that has the same id.
    pub start_time: u64,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        let line = read(format!("/proc/{pid}/stat"));
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_whitespace();
        Some(Self {
            name: name.into(),
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
            start_time: fields.nth(17)?.parse().ok()?,
        })
    }

    /// Returns whether the process has not ended. A zombie has ended.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X')
    }
}

pub fn is_alive(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.is_alive())
}

pub fn is_stopped(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| matches!(stat.state, 'T' | 't'))
}

/// Returns whether the process's main thread is on a CPU, or is waiting for one.
pub fn is_runnable(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.state == 'R')
}

/// Returns whether the process's environment has `text`. During an `exec` the environment reads as cut
/// short or empty, so this function waits for the `exec` to end.
pub fn has_in_environment(pid: u32, text: &str) -> bool {
    let deadline = Instant::now() + EXEC_TIMEOUT;
    let is_in_exec = || {
        read(format!("/proc/{pid}/cmdline")).is_empty()
            && Stat::of(pid).is_some_and(|stat| matches!(stat.state, 'R' | 'D'))
    };
    let mut readings_left = ENVIRONMENT_READINGS;
    while readings_left > 0 && Instant::now() < deadline {
        if read(format!("/proc/{pid}/environ")).contains(text) {
            return true;
        } else if is_in_exec() {
            thread::sleep(Duration::from_millis(1));
        } else {
            readings_left -= 1;
        }
    }
    false
}

pub fn all_pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"));
    let threads = threads.into_iter().flatten().flatten();
    let lists: String = threads
        .map(|thread| read(thread.path().join("children")))
        .collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}

/// Returns whether the process has a descriptor of a file with this name.
pub fn has_open(pid: u32, file_name: &str) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"));
    let descriptors = descriptors.into_iter().flatten().flatten();
    descriptors
        .flat_map(|descriptor| fs::read_link(descriptor.path()))
        .any(|file| file.ends_with(file_name))
}

pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_keeps_its_environment_through_an_exec() -> std::io::Result<()> {
        let mut misses = 0;
        for _ in 0..30 {
            let mut command = Command::new("env");
            command.args(["env", "env", "sleep", "60"]).env("MARK", "1");
            let mut child = command.spawn()?;
            while Stat::of(child.id()).is_some_and(|stat| stat.name != "sleep") {
                misses += usize::from(!has_in_environment(child.id(), "MARK=1"));
            }
            child.kill()?;
            child.wait()?;
        }
        assert_eq!(misses, 0);
        Ok(())
    }
}
