//! Makes cuprof's process id stand for the program's.
//!
//! A signal that reaches only cuprof is passed on. One that the [witness](super::witness) has
//! received too is not, since the program has its own copy. When the program stops, cuprof stops
//! with the same signal, so that a shell sees the job stop.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use cuprof_agent::protocol::CANNOT_CONNECT;
use nix::libc::{
    self, SI_KERNEL, SI_QUEUE, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM,
    SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, SIGXCPU, signalfd_siginfo,
};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp, getpid};

use super::procfs;
use super::witness::{SentSignal, Witness};
use crate::os::signals;

/// The signals that ask a program to end.
const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const STOPPING: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// A terminal sends these signals to its whole foreground process group.
const FROM_TERMINAL: [i32; 6] = [SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH];

/// How long a signal waits for the witness's copy. `timeout` signals its child and then the
/// group, and systemd and Slurm signal the processes of a job one by one.
const FORWARD_DELAY: Duration = Duration::from_millis(50);
/// A signal waits up to this long while its sender is runnable, and so may be about to send more.
const MAX_FORWARD_DELAY: Duration = Duration::from_millis(250);
const BUSY_POLL_MILLISECONDS: u8 = 5;
const IDLE_POLL_MILLISECONDS: u8 = 250;
/// A signal that comes this soon after the program's end was still meant for the program.
const LATE_SIGNAL_GRACE: Duration = Duration::from_secs(1);

/// The signals that cuprof now reads instead of acting on them.
#[derive(Debug)]
pub struct BlockedSignals {
    source: SignalFd,
    pub mask_before: SigSet,
}

/// Blocks all signals on this thread. SIGXFSZ is among them, so a limit on a file's size is an
/// error like a full disk.
pub fn block_signals() -> Result<BlockedSignals> {
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    Ok(BlockedSignals {
        source: SignalFd::with_flags(&SigSet::all(), flags)?,
        mask_before: SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
    })
}

/// What the relay has learnt about the program.
#[derive(Debug, Default)]
pub struct Outcome {
    pub status: OnceLock<ExitStatus>,
    pub interruption: OnceLock<i32>,
    pub unconnected: Mutex<Vec<u32>>,
}

/// A signal that cuprof has received, and may yet have to pass on.
#[derive(Debug)]
struct HeldSignal {
    sent: SentSignal,
    /// The value that `sigqueue` sent with the signal.
    value: Option<u64>,
    since: Instant,
    is_due: bool,
}

#[derive(Debug)]
pub struct Relay {
    source: SignalFd,
    witness: Option<Witness>,
    program: u32,
    outcome: Arc<Outcome>,
    held: VecDeque<HeldSignal>,
    /// The witness's signals of which cuprof has no copy yet, each with when it was reported.
    unmatched: Vec<(SentSignal, Instant)>,
}

impl Relay {
    pub fn new(
        blocked: BlockedSignals,
        witness: Option<Witness>,
        program: u32,
        outcome: Arc<Outcome>,
    ) -> Self {
        Self {
            source: blocked.source,
            witness,
            program,
            outcome,
            held: VecDeque::new(),
            unmatched: Vec::new(),
        }
    }

    pub fn run(mut self, on_end: impl FnOnce()) -> ! {
        let status = self.relay_until_the_end();
        self.witness = None;
        let _ = self.outcome.status.set(status);
        on_end();
        self.act_on_own_signals()
    }

    fn relay_until_the_end(&mut self) -> ExitStatus {
        let mut stop_signal = None;
        loop {
            if let Some(status) = signals::changed_status(self.program) {
                stop_signal = status.stopped_signal();
                if stop_signal.is_none() && !status.continued() {
                    // A pending signal may be why the program has ended.
                    self.receive();
                    return status;
                }
            }
            self.relay();
            // A held signal may be the one that continues the program.
            if self.held.is_empty()
                && let Some(signal) = stop_signal.take()
            {
                self.stop_like_the_program(signal);
            } else if self.held.is_empty() && self.unmatched.is_empty() {
                self.await_signal(IDLE_POLL_MILLISECONDS);
            } else {
                self.await_signal(BUSY_POLL_MILLISECONDS);
            }
        }
    }

    /// Passes on the signals that are due. A signal is passed on only if the witness was asked
    /// after the signal had become due.
    fn relay(&mut self) {
        self.receive();
        if let Some(oldest) = self.held.front() {
            let is_sending = procfs::is_runnable(oldest.sent.sender);
            let delay = if is_sending {
                MAX_FORWARD_DELAY
            } else {
                FORWARD_DELAY
            };
            for held in &mut self.held {
                held.is_due = held.since.elapsed() >= delay;
            }
        }
        self.ask_witness();
        // cuprof's copy of a witnessed signal may have come in the meantime.
        self.receive();
        for (sent, since) in std::mem::take(&mut self.unmatched) {
            if self.release_copies_of(sent) {
                self.forward_if_outside_the_group(sent.signal);
            } else if since.elapsed() < FORWARD_DELAY {
                self.unmatched.push((sent, since));
            }
        }
        // Copies of a signal are sent one at a time, so that the program can handle each before the
        // next could merge with it. Real-time signals never merge.
        while self.held.front().is_some_and(|held| held.is_due)
            && let Some(HeldSignal { sent, value, .. }) = self.held.pop_front()
        {
            signals::send(self.program as i32, sent.signal, value);
            if !is_real_time(sent.signal) && self.held.iter().any(|held| held.sent == sent) {
                break;
            }
        }
    }

    fn receive(&mut self) {
        while let Ok(Some(info)) = self.source.read_signal() {
            let sent = SentSignal {
                signal: info.ssi_signo as i32,
                sender: info.ssi_pid,
            };
            // Under nohup, a hang-up ends nothing.
            if ENDING.contains(&sent.signal) && sent.signal != SIGHUP {
                let _ = self.outcome.interruption.set(sent.signal);
            }
            if !self.record_if_unconnected(&info) && self.is_for_the_program(&info) {
                self.held.push_back(HeldSignal {
                    sent,
                    value: (info.ssi_code == SI_QUEUE).then_some(info.ssi_ptr),
                    since: Instant::now(),
                    is_due: false,
                });
            }
        }
    }

    /// Records the sender if the signal is from an agent that cannot connect. Returns whether it
    /// is.
    fn record_if_unconnected(&self, info: &signalfd_siginfo) -> bool {
        let is_unconnected = (info.ssi_signo as i32, info.ssi_ptr) == CANNOT_CONNECT;
        if is_unconnected && let Ok(mut pids) = self.outcome.unconnected.lock() {
            pids.push(info.ssi_pid);
        }
        is_unconnected
    }

    fn is_for_the_program(&self, info: &signalfd_siginfo) -> bool {
        let (signal, sender) = (info.ssi_signo as i32, info.ssi_pid);
        let witness = self.witness.as_ref().map(Witness::pid);
        // The kernel's codes are positive. The kernel sends these two signals about cuprof's own
        // children and limits.
        let is_about_cuprof = info.ssi_code > 0 && matches!(signal, SIGCHLD | SIGXCPU);
        let is_internal =
            [Some(self.program), Some(process::id()), witness].contains(&Some(sender));
        let is_from_terminal = info.ssi_code == SI_KERNEL && FROM_TERMINAL.contains(&signal);
        !(is_about_cuprof || is_internal || is_from_terminal && witness.is_none())
    }

    fn ask_witness(&mut self) {
        match self.witness.as_mut().map(Witness::take_signals) {
            Some(Ok(witnessed)) => {
                let now = Instant::now();
                (self.unmatched).extend(witnessed.into_iter().map(|sent| (sent, now)));
            }
            Some(Err(_)) => self.witness = None,
            None => {}
        }
    }

    /// Forgets the held signals that the program's own copy of `sent` stands for, by the kernel's
    /// rules for pending signals. Returns whether there were any.
    fn release_copies_of(&mut self, sent: SentSignal) -> bool {
        let Some(last) = self.held.iter().rposition(|held| held.sent == sent) else {
            return false;
        };
        self.held.remove(last);
        if !is_real_time(sent.signal) {
            let is_cancelled = |earlier: SentSignal| match sent.signal {
                SIGCONT => STOPPING.contains(&earlier.signal),
                signal => STOPPING.contains(&signal) && earlier.signal == SIGCONT,
            };
            let later = self.held.split_off(last);
            (self.held).retain(|held| held.sent != sent && !is_cancelled(held.sent));
            self.held.extend(later);
        }
        true
    }

    /// A program that has made a process group of its own gets no signals with cuprof's group.
    fn forward_if_outside_the_group(&self, signal: i32) {
        let program = Pid::from_raw(self.program as i32);
        match getpgid(Some(program)) {
            Ok(group) if group == getpgrp() => {}
            // Without cuprof, the program would lead the group that was signalled.
            Ok(group) if group == program && getpgrp() == getpid() => {
                signals::send(-group.as_raw(), signal, None);
            }
            _ => signals::send(program.as_raw(), signal, None),
        }
    }

    fn stop_like_the_program(&mut self, signal: i32) {
        let watching = self
            .witness
            .as_mut()
            .map(|witness| witness.watch(self.program));
        // Whoever sends SIGSTOP to the program is likely to continue only the program.
        if matches!(watching, Some(Ok(()))) || signal != SIGSTOP {
            signals::stop_with(signal);
        }
    }

    /// Lets the user stop or end a cuprof that is still summarizing after the program has ended.
    fn act_on_own_signals(&self) -> ! {
        let ended = Instant::now();
        loop {
            self.await_signal(PollTimeout::NONE);
            while let Ok(Some(info)) = self.source.read_signal() {
                self.record_if_unconnected(&info);
                let signal = info.ssi_signo as i32;
                if signals::is_ignored(signal) {
                    continue;
                }
                if STOPPING.contains(&signal) {
                    signals::stop_with(signal);
                } else if ENDING.contains(&signal) && ended.elapsed() > LATE_SIGNAL_GRACE {
                    signals::die_of(signal);
                }
            }
        }
    }

    fn await_signal(&self, timeout: impl Into<PollTimeout>) {
        let _ = poll(
            &mut [PollFd::new(self.source.as_fd(), PollFlags::POLLIN)],
            timeout,
        );
    }
}

fn is_real_time(signal: i32) -> bool {
    signal >= libc::SIGRTMIN()
}
