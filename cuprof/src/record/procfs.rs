//! What `/proc` says about other processes. A process that has gone, or is hidden, gives an empty
//! answer.

use std::fs;
use std::path::Path;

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
