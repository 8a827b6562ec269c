//! Tells the user of a hang or a fault while the program runs. The summary may never come.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use cuprof_analysis::{LiveReport, OpenHang};
use cuprof_format::Hang;

use crate::terminal::say;

#[derive(Debug, Default)]
pub struct HangNotices {
    /// The hangs that the user has been told of, and that have not ended.
    hangs: BTreeSet<HangKey>,
    /// The numbers of the processes whose faults the user has been told of.
    faults: BTreeSet<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct HangKey {
    process: u32,
    device: u8,
    since: u64,
}

impl HangNotices {
    /// Call this method after each update of the report.
    pub fn say_news(&mut self, live: &LiveReport) -> Result<()> {
        let recording = live.recording();
        let hangs = hangs_of(live);
        let has_ended = |hang: &HangKey| {
            let process = &recording.processes[&hang.process];
            // A process with a problem has lost its tracing, and so says nothing about its GPU.
            process.gpu_fault.is_none() && process.problems.is_empty() && !hangs.contains_key(hang)
        };
        if !self.hangs.is_empty() && self.hangs.iter().all(has_ended) {
            self.hangs.clear();
            say("the GPU has gone on, so that work was slow and not stuck");
        }

        // The summary is about to say what a process that has ended had to say.
        let running = (recording.processes.iter()).filter(|(_, process)| !process.is_finished);
        let faults = running.filter(|(_, process)| process.gpu_fault.is_some());
        let faults: BTreeSet<u32> = faults.map(|(&number, _)| number).collect();
        let is_new = |(key, duration): (&HangKey, &u64)| {
            *duration >= Hang::TIMEOUT && !self.hangs.contains(key)
        };
        if !hangs.iter().any(is_new) && faults.is_subset(&self.faults) {
            return Ok(());
        }
        let report = live.report()?;
        let (sentences, _) = report.split_warnings();
        sentences.iter().for_each(say);
        // The sentences also cover the ranks that began to wait in a collective a little later.
        self.hangs.extend(report.hangs.iter().map(|hang| HangKey {
            process: report.processes[hang.process].number,
            device: hang.device,
            since: hang.start_ns,
        }));
        self.faults.extend(faults);
        Ok(())
    }
}

/// Returns each open hang with its duration.
fn hangs_of(live: &LiveReport) -> BTreeMap<HangKey, u64> {
    let entry = |(process, open): (u32, OpenHang)| {
        let key = HangKey {
            process,
            device: open.hang.device,
            since: open.hang.since,
        };
        (key, open.duration)
    };
    live.open_hangs().map(entry).collect()
}
