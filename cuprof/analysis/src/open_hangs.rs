//! Finds the hangs whose work was never seen to finish.
//!
//! The agent says when a hang ends, but it cannot see that from a later window. A stream runs its
//! work in order, so such a hang is over once later work on its stream has finished.

use std::collections::BTreeMap;

use cuprof_format::{Event, Hang, Process};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default)]
pub struct OpenHangs {
    /// When the latest finished work started, on each stream that hung as a window ended.
    latest_starts: FxHashMap<u32, u64>,
    /// How many of the process's earlier hangs have their streams in `latest_starts`.
    followed: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenHang<'a> {
    pub hang: &'a Hang,
    /// The time from the hang's start until its stream was last found stuck.
    pub duration: u64,
    /// Whether the hang is of an earlier window than the last, so that it may have ended unseen.
    pub is_before_pause: bool,
}

impl OpenHangs {
    /// Takes each GPU activity of the process, selected or not.
    pub fn add_work(&mut self, process: &Process, event: &Event, stream: u32) {
        for hang in &process.hangs_before_pauses[self.followed..] {
            if let Some(stream) = stream_of(hang) {
                self.latest_starts.entry(stream).or_default();
            }
        }
        self.followed = process.hangs_before_pauses.len();
        if let Some(latest) = self.latest_starts.get_mut(&stream)
            && event.duration.is_some()
        {
            *latest = event.start;
        }
    }

    /// Returns the earliest open hang of each stream. A later one only shows that it has gone on.
    pub fn of<'a>(&self, process: &'a Process) -> impl Iterator<Item = OpenHang<'a>> + use<'a> {
        let has_ended = |hang: &Hang| {
            let latest = stream_of(hang).and_then(|stream| self.latest_starts.get(&stream));
            latest.is_some_and(|&latest| latest > hang.until)
        };
        let before_pauses = process.hangs_before_pauses.iter();
        let before_pauses = before_pauses.filter(|hang| !has_ended(hang));
        let all = (before_pauses.map(|hang| (hang, true)))
            .chain(process.hangs.values().map(|hang| (hang, false)));

        let mut by_stream = BTreeMap::new();
        for (hang, is_before_pause) in all {
            // Records that another profiler has taken cannot be read either, and are no sign of a hang.
            if hang.progress.is_narrowed || process.problems.is_empty() {
                let first = by_stream.entry((hang.device, stream_of(hang)));
                let first = first.or_insert(OpenHang {
                    hang,
                    duration: 0,
                    is_before_pause,
                });
                first.duration = hang.until.saturating_sub(first.hang.since);
            }
        }
        by_stream.into_values()
    }
}

fn stream_of(hang: &Hang) -> Option<u32> {
    hang.progress.suspects.first().map(|work| work.stream)
}
