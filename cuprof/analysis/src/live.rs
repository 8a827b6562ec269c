//! A report that keeps up with a recording while that is being written.
//!
//! Events have to be joined in the order of time, and they reach the file late. So only those that
//! are older than a *lag* are joined. If an event or metadata comes later still, its process is
//! joined again from the start, with a longer lag. The result is always that of reading the file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use cuprof_format::{Events, MILLISECOND, Recording};

use crate::analysis::Analysis;
use crate::files::{Options, Reading};
use crate::filter::Filter;
use crate::join::Join;
use crate::model::Report;
use crate::open_hangs::{OpenHang, OpenHangs};
use crate::process::{Adder, ProcessTotals};
use crate::report::warnings;
use crate::steady::SteadyReading;
use crate::totals::Totals;
use crate::totals::graphs::ProcessKey;

/// An event is usually in the file within a second of its end.
const FIRST_LAG: u64 = 1500 * MILLISECOND;

static NO_FILTER: Filter = Filter {
    from: None,
    to: None,
    range: None,
    steps: None,
};

/// The totals of a recording that grows.
#[derive(Debug)]
pub struct LiveReport {
    recording: Recording,
    processes: BTreeMap<u32, LiveProcess>,
}

#[derive(Debug)]
struct LiveProcess {
    events: Events,
    lag: u64,
    /// Every joined event was due by this time. It is `None` until an event has been joined.
    joined_until: Option<u64>,
    /// How many GPUs the process was known to have when the join began.
    device_count: usize,
    state: State,
    /// This starts once a long run's loop has been found.
    steady: Option<SteadyReading>,
}

#[derive(Debug)]
enum State {
    Running(Box<Running>),
    /// The join's memory has been freed. A failed `exec` would change the process's last window.
    Finished {
        analysis: Box<Analysis>,
        open_hangs: OpenHangs,
        last_window: Option<(u64, u64)>,
    },
}

#[derive(Clone, Debug)]
struct Running {
    join: Join,
    totals: ProcessTotals,
}

impl LiveReport {
    pub fn new(recording: Recording) -> Self {
        let processes = BTreeMap::new();
        Self {
            recording,
            processes,
        }
    }

    /// Returns the recording as of the latest [`update`](Self::update).
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// Sets the path that the report gives for the recording.
    pub fn rename(&mut self, path: PathBuf) {
        self.recording.path = path;
    }

    /// Reads what has been appended to the file. `now` is the time on the recording's clock.
    pub fn update(&mut self, now: u64) -> Result<()> {
        self.recording.refresh()?;
        let recording = &self.recording;
        for (&number, process) in &recording.processes {
            let live = match self.processes.remove(&number) {
                Some(live) => live.update(recording, number, now)?,
                None => LiveProcess::new(recording, number, FIRST_LAG)?,
            };
            let is_over = process.is_finished || recording.end.is_some();
            let time = if is_over {
                u64::MAX
            } else {
                now.saturating_sub(live.lag)
            };
            let live = live.join_until(recording, number, time)?;
            self.processes.insert(number, live);
        }
        Ok(())
    }

    /// Returns each hang that has not been seen to end, with its process's number. This method is far
    /// quicker than [`report`](Self::report).
    pub fn open_hangs(&self) -> impl Iterator<Item = (u32, OpenHang<'_>)> {
        self.processes.iter().flat_map(|(&number, live)| {
            let open_hangs = match &live.state {
                State::Running(running) => &running.totals.open_hangs,
                State::Finished { open_hangs, .. } => open_hangs,
            };
            let hangs = open_hangs.of(&self.recording.processes[&number]);
            hangs.map(move |open| (number, open))
        })
    }

    /// Returns the report of a file that is known to be growing, so that an unfinished end needs no
    /// warning.
    pub fn report_so_far(&self) -> Result<Report> {
        let mut report = self.report()?;
        warnings::remove_for_growing(&self.recording, &mut report);
        Ok(report)
    }

    /// Returns the report as of the latest [`update`](Self::update).
    pub fn report(&self) -> Result<Report> {
        let (recording, filter) = (&self.recording, &NO_FILTER);
        let mut analysis = Analysis::new(Totals::default());
        for (&number, live) in &self.processes {
            analysis = analysis.merge(match &live.state {
                State::Running(running) => {
                    (running.clone()).finish(recording, number, &live.events, None)?
                }
                State::Finished { analysis, .. } => (**analysis).clone(),
            });
        }
        analysis.end_recording(recording, filter);
        if analysis.totals.needs_second_reading() {
            analysis = reading(&analysis.totals.for_second_reading()).recording(0, recording)?;
        }
        analysis.finish(filter)
    }
}

impl LiveProcess {
    fn new(recording: &Recording, number: u32, lag: u64) -> Result<Self> {
        let process = &recording.processes[&number];
        let join = Join::new(recording, process, &NO_FILTER)?;
        let totals = ProcessTotals::new(recording, process, key_of(number), &Totals::default());
        Ok(Self {
            events: recording.events(process),
            lag,
            joined_until: None,
            device_count: process.devices.len(),
            state: State::Running(Box::new(Running { join, totals })),
            steady: None,
        })
    }

    /// Takes in the process's new events and metadata, or starts again if they change the past.
    fn update(mut self, recording: &Recording, number: u32, now: u64) -> Result<Self> {
        let process = &recording.processes[&number];
        let earliest_new = self.events.follow(process);
        let lag = match (&mut self.state, self.joined_until) {
            (State::Finished { last_window, .. }, _) => {
                let is_as_before = process.windows.last() == last_window.as_ref();
                if is_as_before && earliest_new.is_none() {
                    return Ok(self);
                }
                self.lag
            }
            (State::Running(_), None) => self.lag,
            (State::Running(running), Some(time)) => {
                let late_start = earliest_new.filter(|&start| start <= time);
                let has_same_devices = process.devices.len() == self.device_count;
                if late_start.is_none() && has_same_devices && running.join.update(process, time) {
                    return Ok(self);
                }
                // The lag grows by half each time, so a process starts again only a few times.
                let needed = self.lag.max(now.saturating_sub(late_start.unwrap_or(now)));
                needed.saturating_add(needed / 2)
            }
        };
        Self::new(recording, number, lag)
    }

    fn join_until(mut self, recording: &Recording, number: u32, time: u64) -> Result<Self> {
        let process = &recording.processes[&number];
        let State::Running(mut running) = self.state else {
            return Ok(self);
        };
        let Running { join, totals } = &mut *running;
        let adder = &mut Adder { process, totals };
        while let Some(event) = self.events.next_until(time) {
            join.add(process, &event, adder)?;
            self.joined_until = Some(time);
        }
        self.state = if time == u64::MAX {
            let steady = self.steady.take();
            State::Finished {
                open_hangs: running.totals.open_hangs.clone(),
                analysis: Box::new(running.finish(recording, number, &self.events, steady)?),
                last_window: process.windows.last().copied(),
            }
        } else {
            if let steps @ [_, ..] = running.totals.steps_so_far() {
                let steady = SteadyReading::of(
                    self.steady.take(),
                    &reading(&Totals::default()),
                    recording,
                    key_of(number),
                    steps,
                );
                self.steady.insert(steady).catch_up(process)?;
            }
            State::Running(running)
        };
        Ok(self)
    }
}

impl Running {
    fn finish(
        mut self,
        recording: &Recording,
        number: u32,
        events: &Events,
        steady: Option<SteadyReading>,
    ) -> Result<Analysis> {
        let empty = Totals::default();
        let reading = &reading(&empty);
        let (process, totals) = (&recording.processes[&number], &mut self.totals);
        let outcome = self.join.finish(process, &mut Adder { process, totals })?;
        let mut analysis =
            (self.totals).finish(reading, recording, process, outcome, events.damage())?;
        let steady =
            SteadyReading::of(steady, reading, recording, key_of(number), analysis.steps());
        analysis.steady = Some(Box::new(steady.finish(reading, recording, process)?));
        Ok(analysis)
    }
}

fn reading(empty: &Totals) -> Reading<'_> {
    Reading {
        filter: &NO_FILTER,
        options: Options::default(),
        empty,
        progress: &|_| {},
    }
}

fn key_of(number: u32) -> ProcessKey {
    ProcessKey {
        recording: 0,
        number,
    }
}
