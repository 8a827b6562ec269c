//! A batch: the workers of several rounds, all alive at once. A worker that fails is reported and
//! killed, and the others go on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Error, Result, bail};

use crate::kit::Kit;
use crate::process::{POLLING_PERIOD, wait_until};
use crate::program::Program;
use crate::results::Round;
use crate::tool::Tool;
use crate::worker::Worker;

/// A short turn is taken to hang after this long. So is a worker that is still starting or ending
/// this long after the last of the others.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(20);
/// This is time for a tool to pause or resume, and for a period of `--duty`.
const SWITCH_TIME: Duration = Duration::from_secs(1);
const SUSTAINED_TURNS: usize = 10;

#[derive(Debug)]
pub struct Batch<'a> {
    program: &'a Program,
    kit: &'a Kit,
    timeout: Duration,
    workers: Vec<Worker<'a>>,
    rounds: BTreeMap<u64, Round>,
}

impl<'a> Batch<'a> {
    /// Starts a worker for each tool in each of `rounds`, and waits until all are ready.
    pub fn start(
        program: &'a Program,
        tools: &[Tool],
        rounds: usize,
        kit: &'a Kit,
        timeout: Duration,
    ) -> Self {
        let mut batch = Self {
            program,
            kit,
            timeout,
            workers: Vec::new(),
            rounds: BTreeMap::new(),
        };
        let mut places = Vec::new();
        for _ in 0..rounds {
            let round = Round::new(program.workload, kit);
            places.extend(tools.iter().map(|&tool| (tool, round.id)));
            batch.rounds.insert(round.id, round);
        }
        // The order of starting decides where a process's memory is, on the host and on the GPU.
        fastrand::shuffle(&mut places);
        for (tool, round) in places {
            match Worker::start(program, tool, round, kit) {
                Ok(worker) => batch.workers.push(worker),
                Err(error) => batch.note_failure(tool, round, &error, ""),
            }
        }
        batch.wait_for_all("started", Worker::poll_ready);
        batch
    }

    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    /// Gives each worker an untimed turn. A tool that is to be paused then traces one more.
    pub fn warm_up(&mut self) {
        let (kit, limit) = (self.kit, self.short_timeout());
        self.for_each(|worker| worker.take_turn(limit).map(drop));
        if (self.workers.iter()).all(|worker| worker.tool.traces_throughout()) {
            return;
        }
        self.for_each_paused(|worker| worker.tell_tool("resume", kit));
        thread::sleep(SWITCH_TIME);
        self.for_each_paused(|worker| worker.take_turn(limit).map(drop));
        self.for_each_paused(|worker| worker.tell_tool("pause", kit));
        thread::sleep(SWITCH_TIME);
    }

    /// Gives each worker one timed turn, in a random order.
    pub fn take_turns(&mut self) {
        let limit = self.short_timeout();
        fastrand::shuffle(&mut self.workers);
        self.for_each(|worker| worker.take_timed_turn(limit));
    }

    /// Has each worker in turn take all its turns, and end before the next one begins.
    pub fn sustain_each(&mut self) {
        let limit = self.timeout;
        fastrand::shuffle(&mut self.workers);
        self.for_each(|worker| {
            worker.iterate(&[1], limit)?;
            (0..SUSTAINED_TURNS).try_for_each(|_| worker.take_timed_turn(limit))?;
            worker.tell_to_end();
            wait_until("ended", limit, || worker.poll_ended())
        });
    }

    /// Has all the workers end at the same time.
    pub fn end_together(&mut self) {
        self.workers.iter_mut().for_each(Worker::tell_to_end);
        self.wait_for_all("ended", Worker::poll_ended);
    }

    /// Reads what the tools saw, in parallel. The workers have to have ended.
    pub fn into_rounds(mut self) -> Vec<Round> {
        let (workers, kit) = (mem::take(&mut self.workers), self.kit);
        thread::scope(|scope| {
            let readers: Vec<_> = (workers.iter())
                .map(|worker| scope.spawn(|| worker.finished_run(kit)))
                .collect();
            for (worker, reader) in workers.iter().zip(readers) {
                match reader.join().expect("reading does not panic") {
                    Ok(run) => drop(self.round(worker.round).runs.insert(worker.tool, run)),
                    Err(error) => self.fail(worker, &error),
                }
            }
        });
        self.rounds.into_values().collect()
    }

    fn short_timeout(&self) -> Duration {
        self.timeout.min(STRAGGLER_TIMEOUT)
    }

    fn wait_for_all(&mut self, state: &str, poll: fn(&mut Worker<'a>) -> Result<bool>) {
        let start = Instant::now();
        let (mut deadline, mut done_before) = (start + self.timeout, 0);
        loop {
            let (is_late, mut done) = (Instant::now() > deadline, 0);
            self.for_each(|worker| {
                if poll(worker)? {
                    done += 1;
                } else if is_late {
                    let seconds = start.elapsed().as_secs();
                    bail!("it had not {state} after {seconds} s");
                }
                Ok(())
            });
            if done == self.workers.len() {
                return;
            }
            if done > mem::replace(&mut done_before, done) {
                deadline = Instant::now() + self.short_timeout();
            }
            thread::sleep(POLLING_PERIOD);
        }
    }

    fn for_each(&mut self, mut action: impl FnMut(&mut Worker<'a>) -> Result<()>) {
        for mut worker in mem::take(&mut self.workers) {
            match action(&mut worker) {
                Ok(()) => self.workers.push(worker),
                Err(error) => self.fail(&worker, &error),
            }
        }
    }

    fn for_each_paused(&mut self, action: impl Fn(&mut Worker<'a>) -> Result<()>) {
        self.for_each(|worker| {
            if worker.tool.is_paused() {
                action(worker)?;
            }
            Ok(())
        });
    }

    fn fail(&mut self, worker: &Worker, error: &Error) {
        let (unit, scale) = self.program.workload.unit();
        let mut details = match worker.seconds_each() {
            Some(seconds) => format!(" (its turns took {:.3} {unit})", seconds * scale),
            None => String::new(),
        };
        // A tool's other workers would mostly repeat the messages of its first.
        if !(self.rounds.values()).any(|round| round.failed.contains(&worker.tool)) {
            details += &worker.last_messages();
        }
        self.note_failure(worker.tool, worker.round, error, &details);
    }

    fn note_failure(&mut self, tool: Tool, round: u64, error: &Error, details: &str) {
        let workload = self.program.workload.name();
        eprintln!("{workload}, {} failed: {error:#}{details}", tool.name());
        self.round(round).failed.insert(tool);
    }

    fn round(&mut self, id: u64) -> &mut Round {
        (self.rounds.get_mut(&id)).expect("each worker is in a round of its batch")
    }
}
