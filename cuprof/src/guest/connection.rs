//! The guest's end of the [link](crate::link).

use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};

use crate::format::{Compression, Contents, NO_PROCESS, Note};
use crate::link::{Invitation, Order};

/// If `cuprof record` is stuck for this long, the program goes on without it.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub struct Connection {
    socket: UnixStream,
    /// Keeps the blocks of two threads apart.
    sending: Mutex<()>,
}

impl Connection {
    /// With the first order. `None` if nobody is recording any more.
    pub fn open(invitation: &Invitation) -> Option<(Self, Order)> {
        let socket = UnixStream::connect_addr(&invitation.address().ok()?).ok()?;
        socket.set_write_timeout(Some(PATIENCE)).ok()?;
        let sending = Mutex::new(());
        let connection = Self { socket, sending };
        connection.write(&invitation.secret.to_le_bytes());
        let order = connection.next_order(PATIENCE).ok()??;
        Some((connection, order))
    }

    /// `None` if none came in time. An error means that it is time to stop for good.
    pub fn next_order(&self, patience: Duration) -> io::Result<Option<Order>> {
        let mut byte = [0];
        self.socket.set_read_timeout(Some(patience))?;
        match (&self.socket).read_exact(&mut byte) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            read => read.map(|()| Some(byte[0].into())),
        }
    }

    pub fn send(&self, contents: Contents) {
        self.write(&contents.into_blocks(NO_PROCESS, Compression::None));
    }

    pub fn note(&self, note: Note) {
        self.send(Contents::Notes(vec![note]));
    }

    pub fn complain(&self, problem: impl Display) {
        let text = problem.to_string();
        self.note(Note::Problem { text });
    }

    /// Says that nothing is left to send.
    pub fn close(&self) {
        self.note(Note::Finished);
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// A failure ends the connection, and so the orders.
    fn write(&self, mut bytes: &[u8]) {
        let _turn = self.sending.lock();
        while !bytes.is_empty() {
            // Without the flag, a dead cuprof would take the program with it.
            match send(self.socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::EINTR) => {}
                Err(_) => return drop(self.socket.shutdown(Shutdown::Both)),
            }
        }
    }
}
