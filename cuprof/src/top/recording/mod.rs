//! `cuprof top FILE`: follows a recording while it is written.

mod pace;
mod page;

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cuprof_analysis::model::Report;
use cuprof_analysis::{LiveReport, steps};
use cuprof_format::Recording;
use ratatui::text::Line;
use serde::Serialize;

use super::{Source, unix_time_ns};
use crate::import;
use pace::Pace;

/// A file that no cuprof has locked is abandoned once it has not changed for this long. The lock of
/// another machine's cuprof does not show on every file system.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
/// After making a report, `top` rests this many times as long before it makes the next. A long
/// recording's report can take longer than an interval.
const REST_FACTOR: u32 = 10;

#[derive(Debug)]
pub struct FollowedRecording {
    file: File,
    live: LiveReport,
    next_report: Instant,
    latest: Snapshot,
}

/// The fields are those of `--json`, which scripts rely on: add, but never rename.
#[derive(Debug, Serialize)]
struct Snapshot {
    time_unix_ns: u64,
    state: State,
    #[serde(flatten)]
    pace: Pace,
    #[serde(skip)]
    can_have_steps: bool,
    report: Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Recording,
    Finished,
    /// The file has no end, and nothing writes it.
    Abandoned,
}

impl FollowedRecording {
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(
            !path.is_dir(),
            "{path:?} is a folder, and `cuprof top` follows one file: name a recording in it"
        );
        ensure!(
            !import::is_json_trace(path),
            "{path:?} is a trace of torch.profiler, which `cuprof top` cannot follow: read it with `cuprof report`"
        );
        let mut live = LiveReport::new(Recording::open(path)?);
        let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
        let latest = snapshot(&mut live, &file)?;
        Ok(Self {
            file,
            live,
            next_report: Instant::now(),
            latest,
        })
    }
}

impl Source for FollowedRecording {
    fn update(&mut self) -> Result<()> {
        let start = Instant::now();
        if !self.is_over() && start >= self.next_report {
            self.latest = snapshot(&mut self.live, &self.file)?;
            self.next_report = Instant::now() + REST_FACTOR * start.elapsed();
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.latest.state != State::Recording
    }

    fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&self.latest)
    }

    fn page(&self, width: usize) -> Vec<Line<'static>> {
        page::of(&self.latest, width)
    }
}

fn snapshot(live: &mut LiveReport, file: &File) -> Result<Snapshot> {
    // This check comes before the reading, or a recording that ends between the two would look
    // abandoned.
    let has_writer = has_writer(file);
    let time_unix_ns = unix_time_ns();
    let started = live.recording().run.as_ref().map(|run| run.started);
    let now = started.map_or(0, |started| time_unix_ns.saturating_sub(started));
    live.update(if has_writer { now } else { u64::MAX })?;

    let state = match (live.recording().end, has_writer) {
        (Some(_), _) => State::Finished,
        (None, true) => State::Recording,
        (None, false) => State::Abandoned,
    };
    let report = if state == State::Recording {
        live.report_so_far()?
    } else {
        live.report()?
    };
    Ok(Snapshot {
        time_unix_ns,
        state,
        pace: Pace::of(&report, (state == State::Recording).then_some(now)),
        can_have_steps: steps::can_be_found(live.recording()),
        report,
    })
}

/// Returns whether a cuprof may still be writing the file, which it keeps locked until it ends.
fn has_writer(file: &File) -> bool {
    if let Err(TryLockError::WouldBlock | TryLockError::Error(_)) = file.try_lock_shared() {
        return true;
    }
    let _ = file.unlock();
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    let age = modified.ok().and_then(|time| time.elapsed().ok());
    age.is_none_or(|age| age < ABANDONED_AFTER)
}
