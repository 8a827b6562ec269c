//! The one writer of the recording. It tells agents when to trace, and appends what they send.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use cuprof_agent::command_line::without_arguments;
use cuprof_format::{
    Contents, End, Identity, MILLISECOND, Metadata, NO_PROCESS, Run, SECOND, Writer,
};

use super::agent::Agent;
use super::program::Program;
use super::sampling::GpuSampler;
use super::schedule::Schedule;
use super::server::Server;
use super::shared::{Message, Refusal};
use super::uninjected::{UninjectedScan, identity_of};
use crate::terminal::say;

/// Agents flush twice a second. With this period, a record is in the file within a second.
const WRITE_PERIOD: u64 = 250 * MILLISECOND;
const SAMPLING_PERIOD: u64 = 50 * MILLISECOND;
/// How long dismissed agents may all be silent before cuprof stops waiting for their last records.
const DRAIN_TIMEOUT: u64 = 5 * SECOND;
/// How long the command's other processes get to end after it. Python's helpers take a moment.
const SURVIVOR_TIMEOUT: u64 = 2 * SECOND;
const SURVIVOR_POLL_PERIOD: Duration = Duration::from_millis(20);

const OUTLIVED: &str = "it was still running when the command ended, and ran on untraced";
const UNINJECTED: &str = "injection failed: it used CUDA, but the driver did not bring cuprof in\n\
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
    announced: HashSet<String>,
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
            announced: HashSet::new(),
        })
    }

    /// Records until the program ends or the time is up, and then finishes the file. After an error
    /// too, agents find their sockets closed, and stop tracing.
    pub fn run(mut self, server: Server, mut samplers: Vec<GpuSampler>) -> io::Result<()> {
        self.collect(&server, &mut samplers)?;
        let time = self.schedule.clock.now();
        for sampler in samplers {
            for contents in sampler.finish(self.schedule) {
                self.add(NO_PROCESS, contents)?;
            }
        }
        let has_program_ended = self.program.has_ended();
        self.drain_agents(&server, has_program_ended)?;
        if has_program_ended {
            self.await_survivors(&server)?;
        }
        self.write_missing_processes(&server)?;
        self.writer.flush()?;
        let status = self.program.status();
        let code = status.and_then(|status| status.code());
        let signal = (status.and_then(|status| status.signal())).or(self.program.interruption());
        let end = Metadata::End(End::new(time, code, signal));
        self.writer.add(NO_PROCESS, Contents::Metadata(vec![end]))?;
        self.writer.flush()
    }

    /// Writes what agents and samplers send, until the program ends or the time is up.
    fn collect(&mut self, server: &Server, samplers: &mut [GpuSampler]) -> io::Result<()> {
        let Schedule { clock, end, .. } = self.schedule;
        let mut next_write = 0;
        let mut next_read = if samplers.is_empty() { u64::MAX } else { 0 };
        loop {
            let now = clock.now();
            if now >= end || self.program.has_ended() {
                return Ok(());
            }
            let command = server.command();
            for agent in self.agents.values_mut() {
                agent.send_command(command);
            }
            if now >= next_read {
                for sampler in &mut *samplers {
                    for contents in sampler.read(self.schedule) {
                        self.add(NO_PROCESS, contents)?;
                    }
                }
                // However long the samplers took, the agents get their turn.
                next_read = clock.now() + SAMPLING_PERIOD;
            }
            if now >= next_write {
                self.writer.flush()?;
                self.mark_unconnected();
                next_write = now + WRITE_PERIOD;
            }
            let until_next_scan = self.uninjected_scan.scan_if_due();
            let next_task = self
                .schedule
                .next_change(now)
                .min(next_write)
                .min(next_read);
            if let Some(message) =
                server.next(Duration::from_nanos(next_task - now).min(until_next_scan))
            {
                self.handle(message)?;
            }
        }
    }

    /// Dismisses the agents, and writes what they still had to send.
    fn drain_agents(&mut self, server: &Server, has_program_ended: bool) -> io::Result<()> {
        let clock = self.schedule.clock;
        server.close();
        self.agents.values().for_each(Agent::dismiss);
        let mut last_heard = clock.now();
        while server.has_agents() && clock.now() < last_heard + DRAIN_TIMEOUT {
            let Some(message) = server.next(Duration::from_nanos(WRITE_PERIOD)) else {
                self.writer.flush()?;
                continue;
            };
            match &message {
                Message::Connected(_, late) => late.dismiss(),
                // Other jobs on the machine must not keep cuprof waiting.
                Message::DeviceOpened => continue,
                Message::Disconnected(number)
                    if has_program_ended && self.agents[number].is_alive() =>
                {
                    self.writer.add(*number, problem(OUTLIVED))?;
                }
                _ => {}
            }
            self.handle(message)?;
            last_heard = clock.now();
        }
        Ok(())
    }

    /// Gives the processes that the command has left behind a moment to end. A process that runs on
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

    fn mark_unconnected(&mut self) {
        for pid in self.program.take_unconnected() {
            self.mark_untraced(pid, UNCONNECTED);
        }
    }

    fn mark_untraced(&mut self, pid: u32, reason: &'static str) {
        self.uninjected_scan.mark_accounted(pid);
        self.untraced.insert(pid, (identity_of(pid), reason));
        self.announce(reason);
    }

    /// Writes down each process that is missing from the recording, or may be.
    fn write_missing_processes(&mut self, server: &Server) -> io::Result<()> {
        self.mark_unconnected();
        let uninjected = self
            .uninjected_scan
            .uninjected()
            .map(|found| (found, UNINJECTED));
        let missing: Vec<_> = uninjected.chain(self.untraced.values().cloned()).collect();
        // Missing processes are numbered from the top, where no agent's number is.
        for (number, (identity, reason)) in (0..=u32::MAX).rev().zip(missing) {
            let reason = Metadata::Problem {
                text: reason.into(),
            };
            let metadata = vec![Metadata::Process(identity), reason, Metadata::Finished];
            self.add(number, Contents::Metadata(metadata))?;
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
            Message::Connected(number, agent) => {
                self.uninjected_scan.mark_accounted(agent.pid);
                // The agent sends a fuller identity, unless it has given up waiting for cuprof.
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
                if let Contents::Metadata(metadata) = &contents
                    && let [Metadata::Exec { .. }] = metadata[..]
                    && let Some(agent) = self.agents.get(&number)
                {
                    self.uninjected_scan.watch_for_exec(agent.pid);
                }
                self.add(number, contents)?;
            }
            Message::Disconnected(number) => {
                if let Some(agent) = self.agents.remove(&number) {
                    self.uninjected_scan.watch_for_exec(agent.pid);
                }
            }
            Message::Refused(pid, Refusal::NoDescriptors) => {
                self.mark_untraced(pid, NO_DESCRIPTORS);
            }
            Message::Refused(pid, Refusal::TooLate) if self.program.has_ended() => {
                self.mark_untraced(pid, TOO_LATE);
            }
            // The process connected after --duration was over.
            Message::Refused(pid, Refusal::TooLate) => self.uninjected_scan.mark_accounted(pid),
            Message::DeviceOpened => self.uninjected_scan.scan_soon(),
            Message::Wake => {}
        }
        Ok(())
    }

    fn add(&mut self, number: u32, mut contents: Contents) -> io::Result<()> {
        if let Contents::Metadata(metadata) = &mut contents {
            for entry in metadata {
                self.drop_unseen_arguments(entry);
            }
        }
        if let Contents::Metadata(metadata) = &contents
            && let [Metadata::Problem { text }] = &metadata[..]
        {
            self.announce(text);
        }
        match self.writer.add(number, contents) {
            // One process's oversized item must not end the others' recording.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                let text = format!("some of what it sent is left out: {error}");
                self.writer.add(number, problem(text))
            }
            result => result,
        }
    }

    /// Removes a child process's arguments. The user has seen only the command's own arguments, and
    /// cannot know what others reveal.
    fn drop_unseen_arguments(&self, metadata: &mut Metadata) {
        if let Metadata::Process(identity) = metadata
            && !self.keeps_child_arguments
            && identity.command != self.command
        {
            identity.command = without_arguments(&identity.command);
        }
    }

    /// Tells the user of a problem at once. The summary has it in full, but may be hours away.
    fn announce(&mut self, problem: &str) {
        if self.announced.insert(problem.into()) {
            let problem = problem.lines().next().unwrap_or_default();
            say(format_args!("the recording will be incomplete: {problem}"));
        }
    }
}

fn problem(text: impl Into<String>) -> Contents {
    Contents::Metadata(vec![Metadata::Problem { text: text.into() }])
}
