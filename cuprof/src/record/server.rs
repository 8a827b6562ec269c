//! Our end of the [link](crate::link): a thread for each guest, and one queue of what they say.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::socket::{getsockopt, sockopt};

use crate::format::{Block, Contents};
use crate::link::{Invitation, Order};

/// If the disk is slow, guests wait here. They then drop records and count them, and the
/// program is not held up.
const QUEUE_LENGTH: usize = 256;
/// For a stranger who connects and says nothing.
const SECRET_PATIENCE: Duration = Duration::from_secs(10);

/// Guests are numbered from 1, as a recording's processes are.
#[derive(Debug)]
pub enum Message {
    Arrived(u32, Guest),
    Sent(u32, Contents),
    Left(u32),
    /// Something else has changed.
    Wake,
}

#[derive(Debug)]
pub struct Server {
    queue: Receiver<Message>,
    sender: SyncSender<Message>,
}

impl Server {
    pub fn start(invitation: &Invitation) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&invitation.address()?)?;
        let (sender, queue) = mpsc::sync_channel(QUEUE_LENGTH);
        let (secret, for_guests) = (invitation.secret, sender.clone());
        thread::Builder::new().spawn(move || {
            for (number, socket) in (1..).zip(listener.incoming()) {
                let sender = for_guests.clone();
                match socket {
                    Ok(socket) => drop(
                        thread::Builder::new()
                            .spawn(move || serve(number, socket, secret, &sender)),
                    ),
                    // Out of descriptors, until a guest leaves.
                    Err(_) => thread::sleep(Duration::from_millis(100)),
                }
            }
        })?;
        Ok(Self { queue, sender })
    }

    pub fn next(&self, patience: Duration) -> Option<Message> {
        self.queue.recv_timeout(patience).ok()
    }

    pub fn waker(&self) -> impl FnOnce() + Send + 'static {
        let sender = self.sender.clone();
        move || drop(sender.try_send(Message::Wake))
    }
}

/// Once the server is dropped, this closes the socket, and the guest stops tracing.
fn serve(number: u32, socket: UnixStream, secret: u64, sender: &SyncSender<Message>) -> Result<()> {
    let mut given = [0; 8];
    socket.set_read_timeout(Some(SECRET_PATIENCE))?;
    (&socket).read_exact(&mut given)?;
    socket.set_read_timeout(None)?;
    ensure!(given == secret.to_le_bytes(), "it is a stranger");

    let socket = Arc::new(socket);
    let guest = Guest {
        pid: getsockopt(&socket, sockopt::PeerCredentials)?.pid() as u32,
        socket: socket.clone(),
    };
    sender.send(Message::Arrived(number, guest))?;
    let mut source = BufReader::new(&*socket);
    while let Ok(contents) = Block::read(&mut source).and_then(|block| block.contents()) {
        sender.send(Message::Sent(number, contents))?;
    }
    Ok(sender.send(Message::Left(number))?)
}

/// A guest that has gone takes no orders, which is no error.
#[derive(Debug)]
pub struct Guest {
    pub pid: u32,
    socket: Arc<UnixStream>,
}

impl Guest {
    pub fn order(&self, order: Order) {
        let _ = (&*self.socket).write_all(&[order as u8]);
    }

    /// Has it send what it holds, and leave.
    pub fn dismiss(&self) {
        // A forked child keeps the socket of a dead parent open, so its end would never come.
        let is_alive = std::path::Path::new(&format!("/proc/{}", self.pid)).exists();
        let _ = self.socket.shutdown(if is_alive {
            Shutdown::Write
        } else {
            Shutdown::Both
        });
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
