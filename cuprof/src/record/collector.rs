//! The one writer of the file. It tells agents when to trace, and appends what they send.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use super::program::Program;
use super::sampling::GpuSampler;
use super::schedule::Schedule;
use super::server::{Agent, Message, Refusal, Server};
use super::uninjected::{UninjectedScan, identity_of};
use crate::terminal::say;
use cuprof_agent::command_line::without_arguments;
use cuprof_format::{Contents, End, Identity, Metadata, NO_PROCESS, Run, Writer};
use cuprof_format::{MILLISECOND, SECOND};

/// Agents flush twice a second. With this, a record is in the file within one.
const WRITE_PERIOD: u64 = 250 * MILLISECOND;
const SAMPLING_PERIOD: u64 = 50 * MILLISECOND;
/// How long agents that were told to leave may be silent.
const PATIENCE: u64 = 5 * SECOND;
/// How long the command's other processes get to end after it. Python's helpers take a moment.
const SURVIVOR_TIMEOUT: u64 = 2 * SECOND;
const SURVIVOR_POLL_PERIOD: Duration = Duration::from_millis(20);

const OUTLIVED: &str = "it was still running when the command ended, and ran on untraced";
const UNREACHED: &str = "injection failed: it used CUDA, but the driver did not bring cuprof in\n\
    Something on the way, such as sudo, env -i or a container, dropped the environment or hides \
    cuprof's file or network. Start cuprof inside that.";
const UNCONNECTED: &str = "it started CUDA, but could not connect to cuprof, and ran untraced\n\
    It may have a network namespace of its own, as in a sandbox. Start cuprof inside that.";
const TOO_LATE: &str = "it started CUDA after the command had ended, and ran untraced";
const NO_DESCRIPTORS: &str = "it ran untraced, since cuprof had no file descriptor left for it\n\
    cuprof needs one for each process. Raise the hard limit of `ulimit -n`.";

#[derive(Debug)]
pub struct Collector<'a> {
    writer: Writer<&'a File>,
    /// The command line that the user gave.
    command: String,
    keeps_child_arguments: bool,
    schedule: Schedule,
    program: &'a Program,
    uninjected_scan: UninjectedScan,
    agents: BTreeMap<u32, Agent>,
    /// The processes that used CUDA and were not traced, each with the reason.
    untraced: BTreeMap<u32, (Identity, &'static str)>,
    /// The problems that the user has been told of.
    told: HashSet<String>,
}

impl<'a> Collector<'a> {
    pub fn new(
        file: &'a File,
        run: Run,
        schedule: Schedule,
        program: &'a Program,
        uninjected_scan: UninjectedScan,
        keeps_child_arguments: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            command: run.command.clone(),
            keeps_child_arguments,
            writer: Writer::new(file, run)?,
            schedule,
            program,
            uninjected_scan,
            agents: BTreeMap::new(),
            untraced: BTreeMap::new(),
            told: HashSet::new(),
        })
    }

    /// After an error too, agents find their sockets closed, and stop tracing.
    pub fn run(mut self, server: Server, mut samplers: Vec<GpuSampler>) -> io::Result<()> {
        self.collect(&server, &mut samplers)?;
        let time = self.schedule.clock.now();
        for sampler in samplers {
            for contents in sampler.finish(self.schedule) {
                self.add(NO_PROCESS, contents)?;
            }
        }
        let has_program_ended = self.program.has_ended();
        self.dismiss_agents(&server, has_program_ended)?;
        if has_program_ended {
            self.await_survivors(&server)?;
        }
        self.write_absences(&server)?;
        self.writer.flush()?;
        let status = self.program.status();
        let end = Metadata::End(End {
            time,
            status: status.and_then(|it| it.code()),
            signal: status
                .and_then(|it| it.signal())
                .or(self.program.interruption()),
        });
        self.writer.add(NO_PROCESS, Contents::Metadata(vec![end]))?;
        self.writer.flush()
    }

    /// Until the program ends, or the time is up.
    fn collect(&mut self, server: &Server, samplers: &mut [GpuSampler]) -> io::Result<()> {
        let Schedule { clock, end, .. } = self.schedule;
        let (mut next_write, mut next_read) = (0, if samplers.is_empty() { u64::MAX } else { 0 });
        loop {
            let now = clock.now();
            if now >= end || self.program.has_ended() {
                return Ok(());
            }
            let order = server.order();
            self.agents.values_mut().for_each(|it| it.order(order));
            if now >= next_read {
                for sampler in &mut *samplers {
                    for contents in sampler.read(self.schedule) {
                        self.add(NO_PROCESS, contents)?;
                    }
                }
                // However long that took, the agents get their turn.
                next_read = clock.now() + SAMPLING_PERIOD;
            }
            if now >= next_write {
                self.writer.flush()?;
                self.note_unconnected();
                next_write = now + WRITE_PERIOD;
            }
            let until_next_look = self.uninjected_scan.look_if_due();
            let next_task = self
                .schedule
                .next_change(now)
                .min(next_write)
                .min(next_read);
            if let Some(message) =
                server.next(Duration::from_nanos(next_task - now).min(until_next_look))
            {
                self.handle(message)?;
            }
        }
    }

    fn dismiss_agents(&mut self, server: &Server, has_program_ended: bool) -> io::Result<()> {
        let clock = self.schedule.clock;
        server.close();
        self.agents.values().for_each(Agent::dismiss);
        let mut last_heard = clock.now();
        while server.has_agents() && clock.now() < last_heard + PATIENCE {
            let Some(message) = server.next(Duration::from_nanos(WRITE_PERIOD)) else {
                self.writer.flush()?;
                continue;
            };
            match &message {
                Message::Arrived(_, late) => late.dismiss(),
                // Other jobs on the machine must not keep cuprof waiting.
                Message::DeviceOpened => continue,
                Message::Left(number) if has_program_ended && self.agents[number].is_alive() => {
                    self.writer.add(*number, problem(OUTLIVED))?;
                }
                _ => {}
            }
            self.handle(message)?;
            last_heard = clock.now();
        }
        Ok(())
    }

    /// Gives the processes that the command has left behind a moment to end. One that runs on
    /// may use CUDA later.
    fn await_survivors(&mut self, server: &Server) -> io::Result<()> {
        self.writer.flush()?;
        let deadline = self.schedule.clock.now() + SURVIVOR_TIMEOUT;
        let mut survivors = self.uninjected_scan.survivors();
        while !survivors.is_empty() && self.schedule.clock.now() < deadline {
            if let Some(message) = server.next(SURVIVOR_POLL_PERIOD) {
                self.handle(message)?;
            }
            survivors = self.uninjected_scan.survivors();
        }
        // A process that has just ended may have been refused first.
        let deadline = self.schedule.clock.now() + SURVIVOR_TIMEOUT;
        while server.has_agents()
            && self.schedule.clock.now() < deadline
            && let Some(message) = server.next(Duration::from_nanos(WRITE_PERIOD))
        {
            self.handle(message)?;
        }
        if !survivors.is_empty() {
            let text = format!(
                "the command left processes running, and any later GPU work of theirs is missing: {}\n\
                 Have the command wait for them.",
                survivors.join(", ")
            );
            self.writer.add(NO_PROCESS, problem(text))?;
        }
        Ok(())
    }

    fn note_unconnected(&mut self) {
        for pid in self.program.take_unconnected() {
            self.note_untraced(pid, UNCONNECTED);
        }
    }

    fn note_untraced(&mut self, pid: u32, reason: &'static str) {
        self.uninjected_scan.clear(pid);
        self.untraced.insert(pid, (identity_of(pid), reason));
        self.tell(reason);
    }

    /// Writes down each process that is missing from the recording, or may be.
    fn write_absences(&mut self, server: &Server) -> io::Result<()> {
        self.note_unconnected();
        let unreached = self
            .uninjected_scan
            .unreached()
            .map(|found| (found, UNREACHED));
        let absent: Vec<_> = unreached.chain(self.untraced.values().cloned()).collect();
        // Absent processes get the numbers from the top, which no agent has.
        for (number, (identity, reason)) in (0..=u32::MAX).rev().zip(absent) {
            let reason = Metadata::Problem {
                text: reason.into(),
            };
            let notes = vec![Metadata::Process(identity), reason, Metadata::Finished];
            self.add(number, Contents::Metadata(notes))?;
        }
        let unaccepted = server.accept_error().map(|error| {
            format!("a process ran untraced, since cuprof could not accept its connection: {error}")
        });
        for text in self
            .uninjected_scan
            .blind_spots()
            .into_iter()
            .chain(unaccepted)
        {
            self.writer.add(NO_PROCESS, problem(text))?;
        }
        Ok(())
    }

    fn handle(&mut self, message: Message) -> io::Result<()> {
        match message {
            Message::Arrived(number, agent) => {
                self.uninjected_scan.clear(agent.pid);
                // It says more about itself, unless it has given up waiting for us.
                let mut identity = Identity::default();
                identity.pid = agent.pid;
                self.agents.insert(number, agent);
                self.writer.add(
                    number,
                    Contents::Metadata(vec![Metadata::Process(identity)]),
                )?;
            }
            Message::Sent(number, contents) => {
                // After `exec`, a forked child may keep the socket open for long.
                if let Contents::Metadata(notes) = &contents
                    && let [Metadata::Exec { .. }] = notes[..]
                    && let Some(agent) = self.agents.get(&number)
                {
                    self.uninjected_scan.watch_for_exec(agent.pid);
                }
                self.add(number, contents)?;
            }
            Message::Left(number) => {
                if let Some(agent) = self.agents.remove(&number) {
                    self.uninjected_scan.watch_for_exec(agent.pid);
                }
            }
            Message::Refused(pid, Refusal::NoDescriptors) => {
                self.note_untraced(pid, NO_DESCRIPTORS);
            }
            Message::Refused(pid, Refusal::TooLate) if self.program.has_ended() => {
                self.note_untraced(pid, TOO_LATE);
            }
            // It came after --duration was over.
            Message::Refused(pid, Refusal::TooLate) => self.uninjected_scan.clear(pid),
            Message::DeviceOpened => self.uninjected_scan.look_soon(),
            Message::Wake => {}
        }
        Ok(())
    }

    fn add(&mut self, number: u32, mut contents: Contents) -> io::Result<()> {
        if let Contents::Metadata(notes) = &mut contents {
            notes
                .iter_mut()
                .for_each(|note| self.drop_unseen_arguments(note));
        }
        if let Contents::Metadata(notes) = &contents
            && let [Metadata::Problem { text }] = &notes[..]
        {
            self.tell(text);
        }
        self.writer.add(number, contents)
    }

    /// The user has seen only the command's own arguments, and cannot know what others reveal.
    fn drop_unseen_arguments(&self, note: &mut Metadata) {
        if let Metadata::Process(identity) = note
            && !self.keeps_child_arguments
            && identity.command != self.command
        {
            identity.command = without_arguments(&identity.command);
        }
    }

    /// Tells the user of a problem at once. The summary has it in full, but may be hours away.
    fn tell(&mut self, problem: &str) {
        if self.told.insert(problem.into()) {
            let problem = problem.lines().next().unwrap_or_default();
            say(format_args!("the recording will be incomplete: {problem}"));
        }
    }
}

fn problem(text: impl Into<String>) -> Contents {
    Contents::Metadata(vec![Metadata::Problem { text: text.into() }])
}
