//! Making one report of several files, on several cores.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cuprof_format::{Duty, Recording};
use rayon::prelude::*;

use crate::analysis::Analysis;
use crate::filter::Filter;
use crate::input::Input;
use crate::model::Report;
use crate::readings;
use crate::threads::has_threads;
use crate::totals::Totals;
use crate::totals::graphs::ProcessKey;
use crate::totals::top_rows::MAX_TABLE_BYTES;

/// A function that is told how many more bytes of the recordings have been read.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// What a report is to have, besides what every report has.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to read a program with a loop a second time, for the totals of its steady steps.
    pub has_steady_state: bool,
    /// Whether each process keeps its times by stack.
    pub keeps_stack_times: bool,
    /// The most memory that one table may take.
    pub table_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            has_steady_state: true,
            keeps_stack_times: false,
            table_bytes: MAX_TABLE_BYTES,
        }
    }
}

pub fn report(
    files: &[Input],
    filter: &Filter,
    options: Options,
    progress: Progress,
) -> Result<Report> {
    let read = |empty: &Totals| {
        let reading = Reading {
            filter,
            options,
            empty,
            progress,
        };
        reading.files(files)
    };
    let mut analysis = read(&Totals::new(options.table_bytes))?;
    if analysis.totals.needs_second_reading() {
        analysis = read(&analysis.totals.for_second_reading())?;
    }
    analysis.finish(filter)
}

/// One reading of recordings, from start to end.
pub(crate) struct Reading<'a> {
    pub filter: &'a Filter,
    pub options: Options,
    /// Each process starts with a copy of these totals.
    pub empty: &'a Totals,
    pub progress: Progress<'a>,
}

/// What has to agree among the recordings of one report, and what has to differ.
struct Summary {
    path: PathBuf,
    fingerprint: Fingerprint,
    duty: Option<Duty>,
}

impl Reading<'_> {
    fn files(&self, files: &[Input]) -> Result<Analysis> {
        let read_file = |(index, file): (usize, &Input)| {
            let recording = file.open()?;
            let summary = Summary {
                path: file.path.clone(),
                fingerprint: Fingerprint::of(&recording)?,
                duty: recording.duty(),
            };
            Ok((vec![summary], self.recording(index, &recording)?))
        };
        let merge = |(mut summaries, analysis): (Vec<Summary>, Analysis), (more, later)| {
            summaries.extend(more);
            (summaries, analysis.merge(later))
        };
        let merged = in_order(files.iter().enumerate().collect(), read_file, merge)?;
        let (summaries, analysis) = merged.context("no recording is given")?;
        check_add_up(&summaries)?;
        Ok(analysis)
    }

    pub fn recording(&self, index: usize, recording: &Recording) -> Result<Analysis> {
        let read_process = |&number: &u32| {
            let key = ProcessKey {
                recording: index,
                number,
            };
            readings::read_process(self, recording, key)
        };
        let merged = in_order(
            recording.processes.keys().collect(),
            read_process,
            Analysis::merge,
        )?;
        let mut analysis = merged.unwrap_or_else(|| Analysis::new(self.empty.clone()));
        analysis.end_recording(recording, self.filter);
        Ok(analysis)
    }
}

/// Reads `items` side by side, and merges the results in their order. The error is the first item's
/// that has one.
fn in_order<I: Send, T: Send>(
    items: Vec<I>,
    read: impl Fn(I) -> Result<T> + Send + Sync,
    merge: impl Fn(T, T) -> T + Send + Sync,
) -> Result<Option<T>> {
    let merge = |first: Result<T>, second: Result<T>| Ok(merge(first?, second?));
    let merged = if items.len() > 1 && has_threads() {
        items.into_par_iter().map(read).reduce_with(merge)
    } else {
        items.into_iter().map(read).reduce(merge)
    };
    merged.transpose()
}

fn check_add_up(summaries: &[Summary]) -> Result<()> {
    let mut seen = HashMap::new();
    for Summary {
        path,
        fingerprint,
        duty,
        ..
    } in summaries
    {
        if let Some(earlier) = seen.insert(fingerprint, path) {
            bail!(
                "the recording {earlier:?} is given twice, the second time as {path:?}, and would count twice"
            );
        }
        ensure!(
            *duty == summaries[0].duty,
            "{path:?} and the recording before it differ in --duty, so their totals do not add up"
        );
    }
    Ok(())
}

/// What a recording has in common with its copies and links, and with no other recording.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Fingerprint {
    Run {
        host: String,
        started: u64,
        first_pid: Option<u32>,
    },
    /// This is for a recording that does not say when it started.
    File { device: u64, inode: u64 },
}

impl Fingerprint {
    fn of(recording: &Recording) -> Result<Self> {
        if let Some(run) = recording.run.as_ref().filter(|run| run.started != 0) {
            let first = recording.processes.values().next();
            return Ok(Self::Run {
                host: run.host.clone(),
                started: run.started,
                first_pid: first.map(|process| process.identity.pid),
            });
        }
        let file = recording.path.metadata()?;
        let (device, inode) = (file.dev(), file.ino());
        Ok(Self::File { device, inode })
    }
}
