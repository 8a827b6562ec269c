//! The one thread that accepts agents and reads their sockets, however many there are.
//!
//! This thread never waits for the disk, since a process that is starting CUDA waits for its first
//! command.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::TrySendError;
use std::time::{Duration, Instant};
use std::{fs, iter, mem, thread};

use cuprof_agent::protocol::frame;
use cuprof_format::{Contents, Metadata};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::{MsgFlags, getsockopt, recv, sockopt};

use super::agent::Agent;
use super::shared::{Message, Refusal, Shared};

/// How long a peer has to send the secret after it connects.
const SECRET_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_POLL_MILLISECONDS: u8 = 100;
/// How soon to try again when the queue is full, or a system call has failed.
const RETRY_MILLISECONDS: u8 = 2;
/// How many descriptors are kept for connections that are yet to be answered, and for the rest of
/// cuprof's work.
const SPARE_DESCRIPTORS: usize = 12;
const READ_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct Sockets {
    listener: UnixListener,
    shared: Arc<Shared>,
    peers: Vec<Peer>,
    /// How many agents the limit on open files leaves room for.
    capacity: usize,
    last_number: u32,
    /// The messages for which the queue has had no room. No agent is read while there are any.
    outbox: VecDeque<Message>,
    scratch: Vec<u8>,
}

#[derive(Debug)]
struct Peer {
    socket: Arc<UnixStream>,
    connected: Instant,
    /// The agent's number, or `None` until the peer has sent the secret.
    number: Option<u32>,
    /// The start of the secret, or of a frame.
    unparsed: Vec<u8>,
}

impl Sockets {
    pub fn new(listener: UnixListener, shared: Arc<Shared>) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let in_use = fs::read_dir("/proc/self/fd")?.count();
        Ok(Self {
            listener,
            shared,
            peers: Vec::new(),
            capacity: (limit as usize).saturating_sub(in_use + SPARE_DESCRIPTORS),
            last_number: 0,
            outbox: VecDeque::new(),
            scratch: vec![0; READ_BYTES],
        })
    }

    pub fn serve(mut self) {
        while !self.shared.is_dropped.load(Ordering::SeqCst) {
            let readable = self.await_input();
            let mut agents = self.peers.iter().flat_map(|peer| peer.number).count();
            for (mut peer, is_readable) in mem::take(&mut self.peers).into_iter().zip(readable) {
                let is_open = !is_readable || self.read(&mut peer);
                let stays = match peer.number {
                    Some(number) => self.parse_frames(&mut peer, number) && is_open,
                    None => self.authenticate(&mut peer, &mut agents) && is_open,
                };
                if stays {
                    self.peers.push(peer);
                } else if let Some(number) = peer.number {
                    self.outbox.push_back(Message::Disconnected(number));
                }
            }
            self.accept();
            self.fill_queue();
        }
    }

    /// Returns, for each peer, whether to read it now.
    fn await_input(&self) -> Vec<bool> {
        let is_wanted = |peer: &Peer| self.outbox.is_empty() || peer.number.is_none();
        let wanted = self.peers.iter().filter(|peer| is_wanted(peer));
        let sockets = wanted.map(|peer| peer.socket.as_fd());
        let mut polled: Vec<_> = iter::once(self.listener.as_fd())
            .chain(sockets)
            .map(|socket| PollFd::new(socket, PollFlags::POLLIN))
            .collect();
        let timeout = if self.outbox.is_empty() {
            IDLE_POLL_MILLISECONDS
        } else {
            RETRY_MILLISECONDS
        };
        // No read blocks, so trying every socket after a failed poll does no harm.
        let has_failed = poll(&mut polled, timeout).is_err();
        let mut results = polled[1..].iter().map(|result| result.any() != Some(false));
        (self.peers.iter())
            .map(|peer| is_wanted(peer) && (results.next() == Some(true) || has_failed))
            .collect()
    }

    /// A connection that cannot be accepted stays in the listener's backlog for the next attempt.
    fn accept(&mut self) {
        let error = match self.listener.accept() {
            Ok((socket, _)) => {
                self.peers.push(Peer {
                    socket: Arc::new(socket),
                    connected: Instant::now(),
                    number: None,
                    unparsed: Vec::new(),
                });
                None
            }
            // With no descriptor left, `accept` fails even if nobody is waiting.
            Err(error) if error.kind() != ErrorKind::WouldBlock && self.has_backlog() => {
                thread::sleep(Duration::from_millis(RETRY_MILLISECONDS.into()));
                Some(error)
            }
            Err(_) => None,
        };
        if let Ok(mut latest) = self.shared.accept_error.lock() {
            *latest = error;
        }
    }

    fn has_backlog(&self) -> bool {
        let listener = PollFd::new(self.listener.as_fd(), PollFlags::POLLIN);
        poll(&mut [listener], 0u8) != Ok(0)
    }

    /// Returns whether the socket is still open.
    fn read(&mut self, peer: &mut Peer) -> bool {
        let socket = peer.socket.as_raw_fd();
        match recv(socket, &mut self.scratch, MsgFlags::MSG_DONTWAIT) {
            Ok(count @ 1..) => peer.unparsed.extend(&self.scratch[..count]),
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            Ok(0) | Err(_) => return false,
        }
        true
    }

    /// Answers a peer once it has sent the secret. Returns whether to keep the connection.
    fn authenticate(&mut self, peer: &mut Peer, agents: &mut usize) -> bool {
        let secret = self.shared.secret.to_le_bytes();
        if peer.unparsed.len() < secret.len() {
            return peer.connected.elapsed() < SECRET_TIMEOUT;
        }
        if !peer.unparsed.drain(..secret.len()).eq(secret) {
            return false;
        }
        let credentials = getsockopt(&peer.socket, sockopt::PeerCredentials);
        let pid = credentials.map_or(0, |credentials| credentials.pid() as u32);
        self.shared.agents.fetch_add(1, Ordering::SeqCst);
        let message = if self.shared.is_closed.load(Ordering::SeqCst) {
            Message::Refused(pid, Refusal::TooLate)
        } else if *agents >= self.capacity {
            Message::Refused(pid, Refusal::NoDescriptors)
        } else {
            *agents += 1;
            self.last_number += 1;
            peer.number = Some(self.last_number);
            let mut agent = Agent::new(pid, peer.socket.clone());
            agent.send_command(self.shared.command());
            Message::Connected(self.last_number, agent)
        };
        self.outbox.push_back(message);
        peer.number.is_some()
    }

    /// Passes on an agent's whole frames. Returns false if the next frame cannot be found.
    fn parse_frames(&mut self, peer: &mut Peer, number: u32) -> bool {
        let mut rest = &peer.unparsed[..];
        loop {
            match frame::decode(&mut rest) {
                Ok(Some(contents)) => self.outbox.push_back(Message::Sent(number, contents)),
                Ok(None) => break,
                Err(error) => {
                    let text = format!("cuprof could not read some of what it sent: {error}");
                    let problem = Contents::Metadata(vec![Metadata::Problem { text }]);
                    self.outbox.push_back(Message::Sent(number, problem));
                    return false;
                }
            }
        }
        peer.unparsed.drain(..peer.unparsed.len() - rest.len());
        true
    }

    fn fill_queue(&mut self) {
        while let Some(message) = self.outbox.pop_front() {
            if let Err(TrySendError::Full(message)) = self.shared.sender.try_send(message) {
                return self.outbox.push_front(message);
            }
        }
    }
}
