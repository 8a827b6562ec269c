//! Finds the program's processes whose GPU work a recording lacks, or may lack.
//!
//! The driver says nothing when it does not load cuprof. But a process with a CUDA context has
//! mapped a device of the driver's, and `/proc` shows that. A small program has its context for
//! only some 20 ms, so scans are frequent while a process is starting CUDA.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, process};

use cuprof_agent::command_line::command_line;
use cuprof_agent::protocol::Config;
use cuprof_format::Identity;

use super::procfs::{self, Stat};

const UVM_FILE_NAME: &str = "nvidia-uvm";
const USUAL_PACE: Pace = Pace {
    pause_factor: 50,
    min_pause: Duration::from_millis(250),
};
const PACE_WHILE_CUDA_STARTS: Pace = Pace {
    pause_factor: 5,
    min_pause: Duration::from_millis(10),
};
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// A process that has had the device open for longer, and has no context, only asks about the GPUs.
const CUDA_START_TIMEOUT: Duration = Duration::from_secs(5);
/// These programs have a daemon or another machine start their command.
const REMOTE_LAUNCHERS: [&str; 6] = ["docker", "kubectl", "nerdctl", "pdsh", "srun", "ssh"];
/// A process that ends sooner has run no CUDA program, here or elsewhere.
const MIN_CUDA_RUN: Duration = Duration::from_secs(1);
/// On a busy machine, each listing of the processes has new ones.
const MAX_LISTINGS: usize = 5;

#[derive(Clone, Copy, Debug)]
struct Pace {
    /// The pause after a scan is this many times as long as the scan took.
    pause_factor: u32,
    min_pause: Duration,
}

#[derive(Debug)]
pub struct UninjectedScan {
    program: u32,
    own_file: String,
    /// Text that is in the environment of this recording's processes, and of no others.
    config_marker: String,
    next_scan: Instant,
    last_scan_took: Duration,
    /// The program and its living descendants, including those whose parent has ended.
    family: HashMap<u32, Member>,
    /// The processes that have used CUDA with no agent so far.
    suspects: BTreeMap<u32, Identity>,
    /// The names of processes that cannot be examined.
    hidden: BTreeSet<String>,
    remote_launchers: BTreeSet<String>,
}

#[derive(Debug)]
struct Member {
    start_time: u64,
    first_seen: Instant,
    status: Status,
    /// Whether the process has cuprof loaded and no agent, so that nothing would tell of an `exec`.
    is_watched_for_exec: bool,
    /// When the process was first seen with the driver's device open.
    opened_device: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    /// The recording knows nothing of the process.
    Unknown,
    /// The process has an agent, or is a forked copy of one that has, or is known to be untraced.
    Accounted,
    /// The process had cuprof loaded and then called `exec`. Its new program is not accounted for.
    Executed,
}

impl UninjectedScan {
    pub fn new(program: u32, own_file: &Path, config: &Config) -> Self {
        let mut scan = Self {
            program,
            own_file: own_file.to_string_lossy().into_owned(),
            config_marker: format!("\"socket\":{},", config.socket),
            next_scan: Instant::now(),
            last_scan_took: Duration::ZERO,
            family: HashMap::new(),
            suspects: BTreeMap::new(),
            hidden: BTreeSet::new(),
            remote_launchers: BTreeSet::new(),
        };
        scan.member(program);
        scan
    }

    /// Marks a process as one that the recording accounts for.
    pub fn mark_accounted(&mut self, pid: u32) {
        if let Some(member) = self.member(pid) {
            member.status = Status::Accounted;
        }
        self.suspects.remove(&pid);
    }

    pub fn watch_for_exec(&mut self, pid: u32) {
        if let Some(member) = self.family.get_mut(&pid) {
            member.is_watched_for_exec = true;
        }
    }

    /// Scans the processes if a scan is due. Returns the time until the next scan.
    pub fn scan_if_due(&mut self) -> Duration {
        let start = Instant::now();
        if start >= self.next_scan {
            self.scan();
            self.last_scan_took = start.elapsed();
            let pace = if self.is_cuda_starting() {
                PACE_WHILE_CUDA_STARTS
            } else {
                USUAL_PACE
            };
            self.next_scan = start + self.pause(pace);
        }
        self.next_scan.saturating_duration_since(start)
    }

    pub fn scan_soon(&mut self) {
        let soon = Instant::now() + self.pause(PACE_WHILE_CUDA_STARTS);
        self.next_scan = self.next_scan.min(soon);
    }

    fn pause(&self, pace: Pace) -> Duration {
        (self.last_scan_took * pace.pause_factor).clamp(pace.min_pause, MAX_PAUSE)
    }

    fn is_cuda_starting(&self) -> bool {
        self.family.iter().any(|(&pid, member)| {
            let is_recent = |opened: Instant| opened.elapsed() < CUDA_START_TIMEOUT;
            member.opened_device.is_some_and(is_recent) && self.is_unaccounted(pid)
        })
    }

    /// Describes the living processes that the recording does not account for.
    pub fn survivors(&mut self) -> Vec<String> {
        // A process whose parent ended between two scans is known only by its environment.
        let start_time = |pid| Stat::of(pid).map(|stat| stat.start_time);
        let own_start = start_time(process::id());
        let mut listed = BTreeSet::new();
        // A daemon can fork and end between a listing and the look at it, so the listing is repeated.
        for _ in 0..MAX_LISTINGS {
            let new: Vec<u32> = procfs::all_pids()
                .filter(|&pid| listed.insert(pid))
                .collect();
            if new.is_empty() {
                break;
            }
            for pid in new {
                if start_time(pid) >= own_start && self.has_config(pid) {
                    self.member(pid);
                }
            }
        }
        self.scan();
        let mut pids: Vec<u32> = (self.family.keys().copied())
            .filter(|&pid| self.is_unaccounted(pid))
            .collect();
        pids.sort_unstable();
        let describe = |pid| Some(format!("{pid} ({})", Stat::of(pid)?.name));
        pids.into_iter().filter_map(describe).collect()
    }

    /// Returns the processes that used CUDA with no agent. An agent may still be connecting, so
    /// call this at the end.
    pub fn uninjected(&self) -> impl Iterator<Item = Identity> {
        self.suspects.values().cloned()
    }

    /// Describes where the program may have used CUDA unseen.
    pub fn blind_spots(&self) -> Vec<String> {
        let hidden = self.hidden.iter().map(|name| {
            format!(
                "{name} ran with other privileges, so cuprof cannot tell whether it used CUDA\n\
                 If it did, start cuprof inside sudo or the like."
            )
        });
        let remote = self.remote_launchers.iter().map(|name| {
            format!(
                "cuprof cannot follow {name}, so any GPU work that {name} started is missing\n\
                 Start cuprof inside {name}."
            )
        });
        hidden.chain(remote).collect()
    }

    /// Adds the process to the family if it is new. Returns `None` if it has ended.
    fn member(&mut self, pid: u32) -> Option<&mut Member> {
        let start_time = Stat::of(pid).filter(Stat::is_alive)?.start_time;
        let new = || Member {
            start_time,
            first_seen: Instant::now(),
            status: Status::Unknown,
            is_watched_for_exec: false,
            opened_device: None,
        };
        let member = self.family.entry(pid).or_insert_with(new);
        if member.start_time != start_time {
            *member = new();
        }
        Some(member)
    }

    fn is_accounted(&self, pid: u32) -> bool {
        (self.family.get(&pid)).is_some_and(|member| member.status == Status::Accounted)
    }

    fn is_unaccounted(&self, pid: u32) -> bool {
        !self.is_accounted(pid) && !self.suspects.contains_key(&pid)
    }

    fn scan(&mut self) {
        self.family.retain(|&pid, member| {
            Stat::of(pid).is_some_and(|now| now.is_alive() && now.start_time == member.start_time)
        });
        let mut unvisited: Vec<u32> = self.family.keys().copied().collect();
        while let Some(pid) = unvisited.pop() {
            self.follow_exec(pid);
            if self.is_unaccounted(pid) {
                self.examine(pid);
            }
            for child in procfs::children(pid) {
                if !self.family.contains_key(&child) && self.member(child).is_some() {
                    unvisited.push(child);
                }
            }
        }
    }

    /// Detects an `exec` in a watched process, whose new program needs an agent of its own.
    fn follow_exec(&mut self, pid: u32) {
        if let Some(member) = self
            .family
            .get_mut(&pid)
            .filter(|member| member.is_watched_for_exec)
        {
            // A process that is ending has no mappings.
            let maps = procfs::read(format!("/proc/{pid}/maps"));
            if !maps.is_empty() && !maps.contains(&self.own_file) {
                member.status = Status::Executed;
                member.is_watched_for_exec = false;
                member.opened_device = None;
            }
        }
    }

    fn has_config(&self, pid: u32) -> bool {
        procfs::has_in_environment(pid, &self.config_marker)
    }

    /// Returns whether the process has called `cuInit` with no way to load cuprof. NVML opens the
    /// same device, so a process that has loaded NVML is judged by its context alone.
    fn is_starting_cuda_without_config(&mut self, pid: u32, maps: &str) -> bool {
        if !maps.contains("/libcuda.so") || !procfs::has_open(pid, UVM_FILE_NAME) {
            return false;
        }
        if let Some(member) = self.family.get_mut(&pid) {
            member.opened_device.get_or_insert_with(Instant::now);
        }
        !maps.contains("/libnvidia-ml.so") && !self.has_config(pid)
    }

    fn examine(&mut self, pid: u32) {
        let Some(stat) = Stat::of(pid) else {
            return;
        };
        let has_lasted = self.family[&pid].first_seen.elapsed() >= MIN_CUDA_RUN;
        if has_lasted && REMOTE_LAUNCHERS.contains(&&*stat.name) {
            self.remote_launchers.insert(stat.name);
            return;
        }
        let maps = match fs::read(format!("/proc/{pid}/maps")) {
            Ok(maps) => String::from_utf8_lossy(&maps).into_owned(),
            Err(error) => {
                if has_lasted && error.kind() == ErrorKind::PermissionDenied {
                    self.hidden.insert(stat.name);
                }
                return;
            }
        };
        let has_context = maps
            .lines()
            .any(|line| Path::new(line).ends_with(UVM_FILE_NAME));
        if !has_context && !self.is_starting_cuda_without_config(pid, &maps) {
            return;
        }
        // A forked child inherits the mappings, and cannot use its parent's CUDA. By the time
        // that it is found, its parent may have ended or called `exec`.
        let is_forked_copy = match self.family.get(&stat.parent) {
            Some(parent) => parent.status != Status::Unknown,
            None => pid != self.program,
        };
        if maps.contains(&self.own_file) && is_forked_copy {
            self.mark_accounted(pid);
            self.watch_for_exec(pid);
        } else {
            self.suspects.insert(pid, identity_of(pid));
        }
    }
}

/// Returns what `/proc` says of a process that has no agent to describe it.
pub fn identity_of(pid: u32) -> Identity {
    let words = procfs::read(format!("/proc/{pid}/cmdline"));
    let mut identity = Identity::default();
    identity.pid = pid;
    identity.command = command_line(words.split_terminator('\0'));
    identity
}
