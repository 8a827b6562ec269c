//! The command under cuprof. It stays in cuprof's process group, and so keeps the terminal.

use std::ffi::OsString;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::{Arc, mpsc};
use std::{fmt, io, thread};

use anyhow::{Context, Result};

use super::relay::{BlockedSignals, Outcome, Relay};
use super::witness::Witness;
use crate::os::signals;
use crate::terminal::say;

#[derive(Debug)]
pub struct Program {
    pub pid: u32,
    outcome: Arc<Outcome>,
}

impl Program {
    pub fn start(
        mut command: Command,
        blocked: BlockedSignals,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        // The thread starts first, since nothing may fail once the program is running.
        let (sender, receiver) = mpsc::channel::<Relay>();
        let run_relay = move || receiver.recv().map(|relay| relay.run(on_end));
        (thread::Builder::new().spawn(run_relay)).context("cannot start a thread")?;

        signals::restore_inherited_state(&mut command, blocked.mask_before);
        let witness = Witness::start(&command).inspect_err(|error| {
            say(format_args!(
                "a signal to the process group may reach the program twice, \
                 since a helper process cannot start: {error}"
            ));
        });
        let child = command.spawn().map_err(|cause| CannotRun {
            program: command.get_program().to_owned(),
            cause,
        })?;
        let (pid, outcome) = (child.id(), Arc::new(Outcome::default()));
        let relay = Relay::new(blocked, witness.ok(), pid, outcome.clone());
        sender.send(relay).expect("the thread waits for the relay");
        Ok(Self { pid, outcome })
    }

    pub fn has_ended(&self) -> bool {
        self.status().is_some()
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.outcome.status.get().copied()
    }

    /// Returns the first signal that asked the program to end, whether or not the program did.
    pub fn interruption(&self) -> Option<i32> {
        self.outcome.interruption.get().copied()
    }

    /// Returns the processes that have signalled that they cannot connect, and forgets them.
    pub fn take_unconnected(&self) -> Vec<u32> {
        match self.outcome.unconnected.lock() {
            Ok(mut pids) => std::mem::take(&mut pids),
            Err(_) => Vec::new(),
        }
    }

    pub fn wait(&self) -> ExitStatus {
        *self.outcome.status.wait()
    }
}

#[derive(Debug)]
pub struct CannotRun {
    program: OsString,
    cause: io::Error,
}

impl CannotRun {
    /// Returns the exit status that a shell would give.
    pub fn status(&self) -> ExitCode {
        ExitCode::from(if self.is_missing() { 127 } else { 126 })
    }

    pub fn is_missing(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {:?}: {}", self.program, self.cause)
    }
}

impl std::error::Error for CannotRun {}
