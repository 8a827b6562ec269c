//! The agent's end of the [protocol](crate::protocol).

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use cuprof_format::{Contents, Metadata};
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};
use nix::sys::stat::fstat;

use crate::lock::lock;
use crate::protocol::{AgentCommand, Config, frame};

/// If `cuprof record` is stuck for this long, the program goes on without it.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a starting agent waits for its first command.
const FIRST_COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Connection {
    socket: UnixStream,
    inode: u64,
    /// This lock keeps the frames of two threads apart.
    sending: Mutex<()>,
    sent_problems: Mutex<HashSet<String>>,
}

impl Connection {
    /// Connects, and waits for the first command. Returns `None` if nobody is recording any more.
    pub fn open(config: &Config) -> Option<(Self, AgentCommand)> {
        let Ok(socket) = UnixStream::connect_addr(&config.address().ok()?) else {
            config.report_failure_to_connect();
            return None;
        };
        socket.set_write_timeout(Some(SEND_TIMEOUT)).ok()?;
        let sending = Mutex::new(());
        let inode = fstat(&socket).ok()?.st_ino;
        let connection = Self {
            socket,
            inode,
            sending,
            sent_problems: Mutex::default(),
        };
        connection.write(&config.secret.to_le_bytes());
        let command = connection.next_command(FIRST_COMMAND_TIMEOUT).ok()??;
        Some((connection, command))
    }

    /// Returns the latest command, since a process that was stopped finds many, or `None` if none came
    /// in time. An error means that the agent has to stop for good.
    pub fn next_command(&self, timeout: Duration) -> io::Result<Option<AgentCommand>> {
        let (mut socket, mut commands) = (self.socket().ok_or(ErrorKind::NotConnected)?, [0; 1024]);
        socket.set_read_timeout(Some(timeout))?;
        loop {
            return match socket.read(&mut commands) {
                Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => Ok(Some(commands[count - 1].into())),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
                Err(error) => Err(error),
            };
        }
    }

    pub fn send(&self, contents: Contents) {
        self.write(&frame::encode(&contents));
    }

    pub fn send_metadata(&self, metadata: Metadata) {
        self.send(Contents::Metadata(vec![metadata]));
    }

    /// Sends a problem, unless it has been sent before. The checks before an `exec` that fails are
    /// made again later.
    pub fn send_problem(&self, problem: impl Display) {
        let text = problem.to_string();
        let is_new = lock(&self.sent_problems).insert(text.clone());
        if is_new {
            self.send_metadata(Metadata::Problem { text });
        }
    }

    /// Tells `cuprof record` that nothing is left to send, and shuts the socket.
    pub fn close(&self) {
        self.send_metadata(Metadata::Finished);
        self.shut();
    }

    fn shut(&self) {
        if let Some(socket) = self.socket() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Returns `None` if the program has closed the descriptor, whose number may be the program's by now.
    fn socket(&self) -> Option<&UnixStream> {
        let is_ours = fstat(&self.socket).is_ok_and(|status| status.st_ino == self.inode);
        is_ours.then_some(&self.socket)
    }

    /// Writes all of `bytes`. A failure ends the connection, and so the commands.
    fn write(&self, mut bytes: &[u8]) {
        let _turn = self.sending.lock();
        while !bytes.is_empty()
            && let Some(socket) = self.socket()
        {
            // Without the flag, a dead cuprof would take the program with it.
            match send(socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::EINTR) => {}
                Err(_) => return self.shut(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_of_the_waiting_commands_counts() -> anyhow::Result<()> {
        let (socket, mut theirs) = UnixStream::pair()?;
        let connection = Connection {
            inode: fstat(&socket)?.st_ino,
            socket,
            sending: Mutex::new(()),
            sent_problems: Mutex::default(),
        };
        let next = || connection.next_command(Duration::from_millis(1));
        io::Write::write_all(
            &mut theirs,
            &[AgentCommand::Trace as u8, AgentCommand::Wait as u8].repeat(200),
        )?;
        assert_eq!([next()?, next()?], [Some(AgentCommand::Wait), None]);
        drop(theirs);
        assert!(next().is_err());
        Ok(())
    }
}
