//! Which CPU cores launch, and which do everything else.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use crate::process::{field_in, stdout_of};

#[derive(Debug, PartialEq)]
pub struct Cores {
    /// The core of each thread that launches.
    pub launching: Vec<usize>,
    /// The cores of profilers' threads and processes, and of `overhead` itself.
    background: Vec<usize>,
}

/// Returns the cores of `chosen`, or else all that we may use, as a list such as `0-3,8`.
pub fn list(chosen: Option<&str>) -> Result<String> {
    let status = match chosen {
        None => fs::read_to_string("/proc/self/status")?,
        Some(chosen) => {
            let mut taskset = Command::new("taskset");
            taskset.args(["--cpu-list", "--", chosen, "cat", "/proc/self/status"]);
            let status = stdout_of(&mut taskset)
                .with_context(|| format!("cannot run on the cores {chosen:?}"))?;
            String::from_utf8(status)?
        }
    };
    field_in(&status, "Cpus_allowed_list").context("the system does not list our cores")
}

impl Cores {
    pub fn divide(list: &str, threads: usize) -> Result<Self> {
        let cores = parse(list).with_context(|| format!("{list:?} is not a list of cores"))?;
        Ok(Self::with_siblings(&cores, threads, siblings_of))
    }

    /// Gives the last cores to the threads that launch, since the first take most of the system's
    /// own work. A hyperthread that shares its core with a launching thread stays idle, if possible.
    fn with_siblings(cores: &[usize], threads: usize, siblings: fn(usize) -> Vec<usize>) -> Self {
        let (mut launching, mut background) = (Vec::new(), cores.to_vec());
        while launching.len() < threads
            && let [_, .., last] = background[..]
        {
            launching.push(last);
            background.pop();
            let shared = siblings(last);
            if background.iter().any(|core| !shared.contains(core)) {
                background.retain(|core| !shared.contains(core));
            }
        }
        if launching.is_empty() {
            launching.clone_from(&background);
        }
        Self {
            launching: launching.into_iter().cycle().take(threads).collect(),
            background,
        }
    }

    /// Moves this thread to the background cores. The processes that it starts inherit them.
    pub fn move_to_background(&self) -> Result<()> {
        let mut set = CpuSet::new();
        self.background.iter().try_for_each(|&core| set.set(core))?;
        Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
    }
}

fn siblings_of(core: usize) -> Vec<usize> {
    let file = format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list");
    parse(&fs::read_to_string(file).unwrap_or_default()).unwrap_or_default()
}

fn parse(list: &str) -> Option<Vec<usize>> {
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launching_threads_get_whole_cores_while_there_are_enough() {
        for (list, threads, launching, background) in [
            ("0-7", 1, vec![7], vec![0, 1, 2, 3, 4, 5]),
            ("0-2,4-7", 2, vec![7, 5], vec![0, 1, 2]),
            ("0-3", 4, vec![3, 1, 3, 1], vec![0]),
            ("5", 2, vec![5, 5], vec![5]),
        ] {
            let cores = Cores::with_siblings(&parse(list).unwrap(), threads, |core| vec![core ^ 1]);
            let expected = Cores {
                launching,
                background,
            };
            assert_eq!(cores, expected, "{list}");
        }
    }
}
