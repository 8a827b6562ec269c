//! The command under cuprof. It gets the signals that are sent to us.

use std::ffi::OsString;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use anyhow::Result;
use nix::libc::SI_KERNEL;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, SigmaskHow, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::os::signals;

/// Those that ask a program to end.
const ENDING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// Job schedulers send these to ask for a checkpoint, or to warn of a limit.
const OTHERS: [Signal; 4] = [SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];
/// A signal that comes this soon after the program's end was still meant for the program.
const GRACE: Duration = Duration::from_secs(1);

/// The signals that we now read instead of dying of them.
#[derive(Debug)]
pub struct HeldSignals {
    source: SignalFd,
    mask_before: SigSet,
}

pub fn hold_signals() -> Result<HeldSignals> {
    let passed_on = SigSet::from_iter(ENDING.into_iter().chain(OTHERS));
    Ok(HeldSignals {
        source: SignalFd::with_flags(&passed_on, SfdFlags::SFD_CLOEXEC)?,
        // Without SIGXFSZ, a limit on the file's size is an error like a full disk.
        mask_before: (passed_on | SIGXFSZ).thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
    })
}

#[derive(Debug)]
pub struct Program {
    pub pid: u32,
    fate: Arc<Fate>,
}

#[derive(Debug, Default)]
struct Fate {
    ended: OnceLock<(ExitStatus, Instant)>,
    interruption: OnceLock<Signal>,
}

impl Program {
    pub fn start(
        mut command: Command,
        held: HeldSignals,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        signals::start_as_we_did(&mut command, held.mask_before);
        let mut child = command.spawn().map_err(|cause| CannotRun {
            program: command.get_program().to_owned(),
            cause,
        })?;
        let (pid, fate) = (child.id(), Arc::new(Fate::default()));
        let (for_waiter, for_signals) = (fate.clone(), fate.clone());
        thread::spawn(move || {
            let status = child.wait().expect("nothing else waits for it");
            let _ = for_waiter.ended.set((status, Instant::now()));
            on_end();
        });
        thread::spawn(move || pass_on_signals(&held.source, pid, &for_signals));
        Ok(Self { pid, fate })
    }

    pub fn has_ended(&self) -> bool {
        self.fate.ended.get().is_some()
    }

    pub fn status(&self) -> Option<ExitStatus> {
        Some(self.fate.ended.get()?.0)
    }

    /// The first signal that asked it to end, whatever it did about that.
    pub fn interruption(&self) -> Option<i32> {
        self.fate.interruption.get().map(|&signal| signal as i32)
    }

    pub fn wait(&self) -> ExitStatus {
        self.fate.ended.wait().0
    }
}

fn pass_on_signals(source: &SignalFd, program: u32, fate: &Fate) {
    while let Ok(Some(info)) = source.read_signal()
        && let Ok(signal) = Signal::try_from(info.ssi_signo as i32)
    {
        // A terminal sends Ctrl-C to the program as well, and a second would cut its cleaning up short.
        let is_typed = info.ssi_code == SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
        let is_ending = ENDING.contains(&signal);
        // Under nohup, a hang-up ends nothing.
        if is_ending && signal != SIGHUP {
            let _ = fate.interruption.set(signal);
        }
        match fate.ended.get() {
            None if is_typed || info.ssi_pid == program => {}
            None => drop(kill(Pid::from_raw(program as i32), signal)),
            Some((_, when)) if is_ending && when.elapsed() > GRACE => {
                signals::die_of(signal as i32)
            }
            Some(_) => {}
        }
    }
}

#[derive(Debug)]
pub struct CannotRun {
    program: OsString,
    cause: io::Error,
}

impl CannotRun {
    /// What a shell would give.
    pub fn status(&self) -> ExitCode {
        match self.cause.kind() {
            io::ErrorKind::NotFound => 127.into(),
            _ => 126.into(),
        }
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {:?}: {}", self.program, self.cause)
    }
}

impl std::error::Error for CannotRun {}
