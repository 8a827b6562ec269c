//! The agent's end of the [link](crate::protocol).

use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};
use nix::sys::stat::fstat;

use crate::protocol::{AgentCommand, Config, frame};
use cuprof_format::{Contents, Metadata};

/// If `cuprof record` is stuck for this long, the program goes on without it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Connection {
    socket: UnixStream,
    inode: u64,
    /// Keeps the blocks of two threads apart.
    sending: Mutex<()>,
}

impl Connection {
    /// With the first order. `None` if nobody is recording any more.
    pub fn open(config: &Config) -> Option<(Self, AgentCommand)> {
        let Ok(socket) = UnixStream::connect_addr(&config.address().ok()?) else {
            config.report_failure_to_connect();
            return None;
        };
        socket.set_write_timeout(Some(PATIENCE)).ok()?;
        let sending = Mutex::new(());
        let inode = fstat(&socket).ok()?.st_ino;
        let connection = Self {
            socket,
            inode,
            sending,
        };
        connection.write(&config.secret.to_le_bytes());
        let order = connection.next_order(PATIENCE).ok()??;
        Some((connection, order))
    }

    /// The latest, since a process that was stopped finds many. `None` if none came in time. An
    /// error means that it is time to stop for good.
    pub fn next_order(&self, patience: Duration) -> io::Result<Option<AgentCommand>> {
        let (mut socket, mut orders) = (self.socket().ok_or(ErrorKind::NotConnected)?, [0; 1024]);
        socket.set_read_timeout(Some(patience))?;
        loop {
            return match socket.read(&mut orders) {
                Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => Ok(Some(orders[count - 1].into())),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
                Err(error) => Err(error),
            };
        }
    }

    pub fn send(&self, contents: Contents) {
        self.write(&frame::encode(&contents));
    }

    pub fn note(&self, note: Metadata) {
        self.send(Contents::Metadata(vec![note]));
    }

    pub fn complain(&self, problem: impl Display) {
        let text = problem.to_string();
        self.note(Metadata::Problem { text });
    }

    /// Says that nothing is left to send.
    pub fn close(&self) {
        self.note(Metadata::Finished);
        self.shut(Shutdown::Both);
    }

    /// It wakes whoever waits for one. A signal's handler may call this.
    pub fn end_orders(&self) {
        self.shut(Shutdown::Read);
    }

    fn shut(&self, how: Shutdown) {
        let _ = self.socket().map(|socket| socket.shutdown(how));
    }

    /// `None` if the program has closed our descriptor. Its number may be the program's by now.
    fn socket(&self) -> Option<&UnixStream> {
        let is_ours = fstat(&self.socket).is_ok_and(|it| it.st_ino == self.inode);
        is_ours.then_some(&self.socket)
    }

    /// A failure ends the connection, and so the orders.
    fn write(&self, mut bytes: &[u8]) {
        let _turn = self.sending.lock();
        while !bytes.is_empty()
            && let Some(socket) = self.socket()
        {
            // Without the flag, a dead cuprof would take the program with it.
            match send(socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::EINTR) => {}
                Err(_) => return self.shut(Shutdown::Both),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_of_the_waiting_orders_counts() -> anyhow::Result<()> {
        let (socket, mut theirs) = UnixStream::pair()?;
        let connection = Connection {
            inode: fstat(&socket)?.st_ino,
            socket,
            sending: Mutex::new(()),
        };
        let next = || connection.next_order(Duration::from_millis(1));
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
