//! The summary that ends a recording. Its totals are added up while the program runs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use cuprof_agent::clock::Clock;
use cuprof_analysis::model::Report;
use cuprof_analysis::{Filter, Input, LiveReport, Options};
use cuprof_format::Recording;

use super::hang_notices::HangNotices;
use crate::report;
use crate::screen::Screen;

const UPDATE_PERIOD: Duration = Duration::from_millis(250);

/// A thread that follows the recording as it is written.
#[derive(Debug)]
pub struct Follower {
    /// The channel that takes the recording's path once the recording is finished.
    finish: Sender<PathBuf>,
    thread: JoinHandle<Result<Report>>,
}

impl Follower {
    pub fn start(file: &File, clock: Clock) -> io::Result<Self> {
        let (file, (finish, finished)) = (file.try_clone()?, mpsc::channel());
        let thread = thread::Builder::new().spawn(move || follow(file, clock, &finished))?;
        Ok(Self { finish, thread })
    }

    fn finish(self, path: &Path) -> Option<Report> {
        self.finish.send(path.into()).ok()?;
        self.thread.join().ok()?.ok()
    }
}

fn follow(file: File, clock: Clock, finished: &Receiver<PathBuf>) -> Result<Report> {
    let mut live = LiveReport::new(Recording::from_file(file, "")?);
    let mut notices = HangNotices::default();
    let path = loop {
        match finished.recv_timeout(UPDATE_PERIOD) {
            Err(RecvTimeoutError::Timeout) => {
                live.update(clock.now())?;
                notices.say_news(&live)?;
            }
            path => break path?,
        }
    };
    live.rename(path);
    live.update(u64::MAX)?;
    live.report()
}

/// Prints the summary of the finished recording at `path`. If the follower has failed, the file is
/// read anew, which gives the error if there is one.
pub fn print(path: &Path, follower: Option<Follower>) -> Result<()> {
    let report = match follower.and_then(|follower| follower.finish(path)) {
        Some(report) => report,
        None => report::read(
            &[Input::recording(path)],
            &Filter::default(),
            Options::default(),
        )?,
    };
    let text = report::text::summary(&report, Screen::stderr(report::DEFAULT_ROWS));
    crate::terminal::print_to_stderr(&format!("\n{text}"));
    Ok(())
}
