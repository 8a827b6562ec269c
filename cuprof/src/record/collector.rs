//! The one writer of the file. It tells guests when to trace, and appends what they send.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use super::lookout::Lookout;
use super::program::Program;
use super::sampling::GpuSampler;
use super::schedule::Schedule;
use super::server::{Guest, Message, Server};
use crate::clock::{MILLISECOND, SECOND};
use crate::format::{Contents, End, Identity, NO_PROCESS, Note, Run, Writer};
use crate::terminal::say;

/// Guests flush twice a second. With this, a record is in the file within one.
const WRITE_PERIOD: u64 = 250 * MILLISECOND;
const SAMPLING_PERIOD: u64 = 50 * MILLISECOND;
/// How long guests that were told to leave may be silent.
const PATIENCE: u64 = 5 * SECOND;

const OUTLIVED: &str = "it was still running when the command ended, and ran on untraced";
const UNREACHED: &str = "injection failed: it used CUDA, but the driver did not bring cuprof in\n\
    Something on the way, such as sudo, env -i or a container, dropped the environment or hides \
    cuprof's file or network. Start cuprof inside that.";

#[derive(Debug)]
pub struct Collector<'a> {
    writer: Writer<File>,
    schedule: Schedule,
    program: &'a Program,
    lookout: Lookout,
    guests: BTreeMap<u32, Guest>,
    /// The problems that the user has been told of.
    told: HashSet<String>,
}

impl<'a> Collector<'a> {
    pub fn new(
        file: File,
        run: Run,
        schedule: Schedule,
        program: &'a Program,
        own_file: &Path,
    ) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::new(file, run)?,
            schedule,
            program,
            lookout: Lookout::new(program.pid, own_file),
            guests: BTreeMap::new(),
            told: HashSet::new(),
        })
    }

    /// After an error too, guests find their sockets closed, and stop tracing.
    pub fn run(mut self, server: Server, mut samplers: Vec<GpuSampler>) -> io::Result<()> {
        self.collect(&server, &mut samplers)?;
        let time = self.schedule.clock.now();
        for sampler in samplers {
            for contents in sampler.finish(self.schedule) {
                self.add(NO_PROCESS, contents)?;
            }
        }
        self.dismiss_guests(&server)?;

        // They get the numbers from the top, which no guest has.
        for (number, identity) in (0..=u32::MAX).rev().zip(self.lookout.unreached()) {
            let problem = Note::Problem {
                text: UNREACHED.into(),
            };
            let notes = vec![Note::Process(identity), problem, Note::Finished];
            self.writer.add(number, Contents::Notes(notes))?;
        }
        self.writer.flush()?;
        let status = self.program.status();
        let end = Note::End(End {
            time,
            status: status.and_then(|it| it.code()),
            signal: status
                .and_then(|it| it.signal())
                .or(self.program.interruption()),
        });
        self.writer.add(NO_PROCESS, Contents::Notes(vec![end]))?;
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
            self.guests.values_mut().for_each(|it| it.order(order));
            if now >= next_read {
                for sampler in &mut *samplers {
                    for contents in sampler.read(self.schedule) {
                        self.add(NO_PROCESS, contents)?;
                    }
                }
                // However long that took, the guests get their turn.
                next_read = clock.now() + SAMPLING_PERIOD;
            }
            if now >= next_write {
                self.writer.flush()?;
                self.lookout.look(now);
                next_write = now + WRITE_PERIOD;
            }
            let next_task = self
                .schedule
                .next_change(now)
                .min(next_write)
                .min(next_read);
            if let Some(message) = server.next(Duration::from_nanos(next_task - now)) {
                self.handle(message)?;
            }
        }
    }

    fn dismiss_guests(&mut self, server: &Server) -> io::Result<()> {
        let (clock, has_program_ended) = (self.schedule.clock, self.program.has_ended());
        server.close();
        self.guests.values().for_each(Guest::dismiss);
        let mut last_heard = clock.now();
        while server.has_guests() && clock.now() < last_heard + PATIENCE {
            let Some(message) = server.next(Duration::from_nanos(WRITE_PERIOD)) else {
                self.writer.flush()?;
                continue;
            };
            match &message {
                Message::Arrived(_, late) => late.dismiss(),
                Message::Left(number) if has_program_ended && self.guests[number].is_alive() => {
                    let problem = Note::Problem {
                        text: OUTLIVED.into(),
                    };
                    self.writer.add(*number, Contents::Notes(vec![problem]))?;
                }
                _ => {}
            }
            self.handle(message)?;
            last_heard = clock.now();
        }
        Ok(())
    }

    fn handle(&mut self, message: Message) -> io::Result<()> {
        match message {
            Message::Arrived(number, guest) => {
                self.lookout.clear(guest.pid);
                // It says more about itself, unless it has given up waiting for us.
                let identity = Identity {
                    pid: guest.pid,
                    ..Identity::default()
                };
                self.guests.insert(number, guest);
                self.writer
                    .add(number, Contents::Notes(vec![Note::Process(identity)]))?;
            }
            Message::Sent(number, contents) => self.add(number, contents)?,
            Message::Left(number) => drop(self.guests.remove(&number)),
            Message::Wake => {}
        }
        Ok(())
    }

    /// It tells the user of a problem at once. The summary has that in full, but may be hours away.
    fn add(&mut self, number: u32, contents: Contents) -> io::Result<()> {
        if let Contents::Notes(notes) = &contents
            && let [Note::Problem { text }] = &notes[..]
            && self.told.insert(text.clone())
        {
            let problem = text.lines().next().unwrap_or_default();
            say(format_args!("the recording will be incomplete: {problem}"));
        }
        self.writer.add(number, contents)
    }
}
