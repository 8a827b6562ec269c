//! Finds the program's processes that use CUDA with no guest in them.
//!
//! The driver says nothing when it does not load us. But a process with a CUDA context has
//! mapped a device of the driver's, and `/proc` shows that. One that lives briefly can be missed.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use crate::clock::SECOND;
use crate::command_line::command_line;
use crate::format::Identity;

const CONTEXT_DEVICE: &str = "/nvidia-uvm";
const LONGEST_PAUSE: u64 = 5 * SECOND;

#[derive(Debug)]
pub struct Lookout {
    program: u32,
    own_file: String,
    next_look: u64,
    /// Those that have a guest, or are forked copies of one that has.
    cleared: HashSet<u32>,
    suspects: BTreeMap<u32, Identity>,
}

impl Lookout {
    pub fn new(program: u32, own_file: &Path) -> Self {
        Self {
            program,
            own_file: own_file.to_string_lossy().into_owned(),
            next_look: 0,
            cleared: HashSet::new(),
            suspects: BTreeMap::new(),
        }
    }

    /// This process has a guest.
    pub fn clear(&mut self, pid: u32) {
        self.cleared.insert(pid);
        self.suspects.remove(&pid);
    }

    /// The longer the program has run, the less often it does anything.
    pub fn look(&mut self, now: u64) {
        if now < self.next_look {
            return;
        }
        self.next_look = now + LONGEST_PAUSE.min(now / 10);
        let mut family = vec![(self.program, 0)];
        while let Some((pid, parent)) = family.pop() {
            if !self.cleared.contains(&pid) && !self.suspects.contains_key(&pid) {
                self.examine(pid, parent);
            }
            family.extend(children(pid).into_iter().map(|child| (child, pid)));
        }
    }

    fn examine(&mut self, pid: u32, parent: u32) {
        let maps = read(format!("/proc/{pid}/maps"));
        if !maps.lines().any(|line| line.ends_with(CONTEXT_DEVICE)) {
            return;
        }
        if self.cleared.contains(&parent) && maps.contains(&self.own_file) {
            self.cleared.insert(pid);
        } else {
            let words = read(format!("/proc/{pid}/cmdline"));
            let command = command_line(words.split_terminator('\0'));
            self.suspects.insert(
                pid,
                Identity {
                    pid,
                    command,
                    ..Identity::default()
                },
            );
        }
    }

    /// A guest may still be on its way, so ask at the end.
    pub fn unreached(self) -> impl Iterator<Item = Identity> {
        self.suspects.into_values()
    }
}

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists = String::from_iter(threads.map(|thread| read(thread.path().join("children"))));
    lists.split_whitespace().flat_map(str::parse).collect()
}

/// Empty for a process that has gone, or is another user's.
fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
