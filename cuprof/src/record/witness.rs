//! A helper process that shows which signals the program has received by itself.
//!
//! Linux does not say whether a signal was sent to one process or to many. So the witness sits
//! beside the program: in its process group, in its cgroup, and with its arguments. A signal that
//! reaches both cuprof and the witness came from the terminal, `killpg`, a job scheduler or
//! `pkill -f`, and has reached the program too.
//!
//! The witness also continues a cuprof that has stopped because the program did, if the program
//! alone is continued or killed. It ends when cuprof closes its socket, or dies.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Child, Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, iter};

use nix::libc::SIGCONT;
use nix::sys::prctl;
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::procfs;
use crate::os::signals;

/// `pkill cuprof` and `pidof cuprof` must not find the witness, or their signal would not be
/// passed on. So it has another name, and the loader is its executable.
const LOADER: &str = if cfg!(target_arch = "aarch64") {
    "/lib/ld-linux-aarch64.so.1"
} else {
    "/lib64/ld-linux-x86-64.so.2"
};
const NAME: &str = "signal-witness";
const FLAG: &str = "--witness-signals-of";

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the witness checks a stopped program.
const WATCH_PERIOD: Duration = Duration::from_millis(20);
/// The request for the witness's signals. Any other number is the id of a stopped program to watch.
const LIST_SIGNALS: u32 = 0;
/// The end of the answer, which has each signal's number and sender before it.
const END_OF_LIST: u32 = 0;

/// What two processes' copies of one signal have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SentSignal {
    pub signal: i32,
    /// The sender's process id, or 0 for the kernel.
    pub sender: u32,
}

#[derive(Debug)]
pub struct Witness {
    process: Child,
    socket: UnixStream,
}

impl Witness {
    /// Starts the witness. The calling thread has to have all signals blocked, so that the witness
    /// starts that way.
    pub fn start(program: &Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        let process = Command::new(LOADER)
            .arg0(NAME)
            .args([&format!("/proc/{}/exe", process::id()), FLAG])
            .args(iter::once(program.get_program()).chain(program.get_args()))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut witness = Self { process, socket };
        // The program does not exist yet, so it has received none of these signals.
        witness.take_signals()?;
        Ok(witness)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Returns the signals that the witness has received since the last call.
    pub fn take_signals(&mut self) -> io::Result<Vec<SentSignal>> {
        // After a SIGSTOP to the whole group, cuprof may have been continued alone.
        if procfs::is_stopped(self.pid()) {
            signals::send(self.pid() as i32, SIGCONT, None);
        }
        write_number(&self.socket, LIST_SIGNALS)?;
        let mut received = Vec::new();
        loop {
            let signal = match read_number(&self.socket)? {
                END_OF_LIST => return Ok(received),
                signal => signal as i32,
            };
            let sender = read_number(&self.socket)?;
            received.push(SentSignal { signal, sender });
        }
    }

    /// Has the witness continue cuprof whenever `program` is not stopped, until the next request.
    pub fn watch(&mut self, program: u32) -> io::Result<()> {
        write_number(&self.socket, program)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn is_this_process() -> bool {
    env::args_os().nth(1).is_some_and(|first| first == FLAG)
}

/// Runs this process as the witness.
pub fn main() -> ExitCode {
    // The witness's stdin is its socket to cuprof.
    let _ = crate::os::descriptors::release_inherited_pipes(nix::libc::STDIN_FILENO);
    match answer_requests() {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn answer_requests() -> io::Result<()> {
    prctl::set_name(&std::ffi::CString::new(NAME)?)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let source = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
    let (cuprof, mut stopped_program) = (parent_id(), None);
    loop {
        socket.set_read_timeout(stopped_program.and(Some(WATCH_PERIOD)))?;
        match read_number(&socket) {
            Ok(LIST_SIGNALS) => {
                stopped_program = None;
                while let Some(info) = source.read_signal()? {
                    write_number(&socket, info.ssi_signo)?;
                    write_number(&socket, info.ssi_pid)?;
                }
                write_number(&socket, END_OF_LIST)?;
            }
            Ok(program) => stopped_program = Some(program),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                if !stopped_program.is_some_and(procfs::is_stopped) {
                    signals::send(cuprof as i32, SIGCONT, None);
                }
            }
            Err(error) => return Err(error),
        }
    }
}

fn write_number(mut socket: &UnixStream, number: u32) -> io::Result<()> {
    socket.write_all(&number.to_ne_bytes())
}

fn read_number(mut socket: &UnixStream) -> io::Result<u32> {
    let mut bytes = [0; 4];
    socket.read_exact(&mut bytes)?;
    Ok(u32::from_ne_bytes(bytes))
}
