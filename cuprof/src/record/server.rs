//! Our end of the [link](cuprof_agent::protocol): one queue of what the agents say, and their orders.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nix::sys::socket::{MsgFlags, send};

use super::device_watch::{self, UVM_DEVICE};
use super::pausing::Answer;
use super::procfs;
use super::schedule::Schedule;
use super::sockets::Sockets;
use cuprof_agent::protocol::{AgentCommand, Config};
use cuprof_format::Contents;

/// If the disk is slow, agents wait here. They then drop records and count them, so that tracing
/// does not hold the program up.
const QUEUE_LENGTH: usize = 256;

/// Agents are numbered from 1, as a recording's processes are.
#[derive(Debug)]
pub enum Message {
    Arrived(u32, Agent),
    Sent(u32, Contents),
    Left(u32),
    /// The process with this id runs untraced.
    Refused(u32, Refusal),
    /// Some process on the machine may be starting CUDA.
    DeviceOpened,
    /// Something else has changed.
    Wake,
}

#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// The server was closed.
    TooLate,
    NoDescriptors,
}

#[derive(Debug)]
pub struct Server {
    queue: Receiver<Message>,
    shared: Arc<Shared>,
}

/// What the server shares with the thread that reads the [sockets](Sockets).
#[derive(Debug)]
pub struct Shared {
    pub secret: u64,
    schedule: Schedule,
    pub sender: SyncSender<Message>,
    /// The agents that have been answered, and whose last message has not come out of the queue.
    pub agents: AtomicUsize,
    /// Why the latest attempt to accept a connection failed.
    pub accept_error: Mutex<Option<io::Error>>,
    is_paused: AtomicBool,
    pub is_closed: AtomicBool,
    pub is_dropped: AtomicBool,
}

impl Server {
    pub fn start(config: &Config, schedule: Schedule, is_paused: bool) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&config.address()?)?;
        let (sender, queue) = mpsc::sync_channel(QUEUE_LENGTH);
        let shared = Arc::new(Shared {
            secret: config.secret,
            schedule,
            sender,
            agents: AtomicUsize::new(0),
            accept_error: Mutex::new(None),
            is_paused: AtomicBool::new(is_paused),
            is_closed: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
        });
        // With no such device yet, or no inotify, cuprof still looks for processes from time to time.
        let sender = shared.sender.clone();
        let on_open = move || drop(sender.send(Message::DeviceOpened));
        let _ = device_watch::start(UVM_DEVICE.as_ref(), on_open);
        let sockets = Sockets::new(listener, shared.clone())?;
        thread::Builder::new().spawn(|| sockets.serve())?;
        Ok(Self { queue, shared })
    }

    pub fn next(&self, patience: Duration) -> Option<Message> {
        let message = self.queue.recv_timeout(patience).ok()?;
        if let Message::Left(_) | Message::Refused(..) = message {
            self.shared.agents.fetch_sub(1, Ordering::SeqCst);
        }
        Some(message)
    }

    /// Later agents are sent away.
    pub fn close(&self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
    }

    pub fn has_agents(&self) -> bool {
        self.shared.agents.load(Ordering::SeqCst) > 0
    }

    /// Returns the error, if a process has connected and cannot be accepted.
    pub fn accept_error(&self) -> Option<String> {
        let error = self.shared.accept_error.lock().ok()?;
        error.as_ref().map(io::Error::to_string)
    }

    /// What agents are to do now.
    pub fn order(&self) -> AgentCommand {
        self.shared.order()
    }

    /// What `cuprof pause` and `cuprof resume` do.
    pub fn pause_switch(&self) -> impl Fn(AgentCommand) -> Answer + Send + 'static {
        let shared = self.shared.clone();
        move |order| {
            (shared.is_paused).store(order == AgentCommand::Wait, Ordering::SeqCst);
            let _ = shared.sender.try_send(Message::Wake);
            match shared.is_closed.load(Ordering::SeqCst) {
                true => Answer::IsOver,
                false => Answer::Done,
            }
        }
    }

    pub fn waker(&self) -> impl FnOnce() + Send + 'static {
        let sender = self.shared.sender.clone();
        move || drop(sender.try_send(Message::Wake))
    }
}

/// The sockets are then closed, and their agents stop tracing.
impl Drop for Server {
    fn drop(&mut self) {
        self.close();
        self.shared.is_dropped.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    pub fn order(&self) -> AgentCommand {
        match self.is_paused.load(Ordering::SeqCst) {
            true => AgentCommand::Wait,
            false => self.schedule.order_at(self.schedule.clock.now()),
        }
    }
}

/// An agent that has gone takes no orders, which is no error.
#[derive(Debug)]
pub struct Agent {
    pub pid: u32,
    socket: Arc<UnixStream>,
    last_order: Option<AgentCommand>,
}

impl Agent {
    pub fn new(pid: u32, socket: Arc<UnixStream>) -> Self {
        Self {
            pid,
            socket,
            last_order: None,
        }
    }

    /// It never waits, since a stopped process reads nothing. So repeat the order: it is sent once.
    pub fn order(&mut self, order: AgentCommand) {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        if self.last_order != Some(order)
            && send(self.socket.as_raw_fd(), &[order as u8], flags).is_ok()
        {
            self.last_order = Some(order);
        }
    }

    pub fn is_alive(&self) -> bool {
        procfs::is_alive(self.pid)
    }

    /// Has it send what it holds, and leave.
    pub fn dismiss(&self) {
        // A forked child keeps the socket of a dead parent open, so its end would never come.
        let _ = self.socket.shutdown(match self.is_alive() {
            true => Shutdown::Write,
            false => Shutdown::Both,
        });
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use anyhow::Result;

    use super::*;

    #[test]
    fn an_agent_that_reads_nothing_holds_nobody_up_and_then_gets_the_latest_order() -> Result<()> {
        for latest in [AgentCommand::Wait, AgentCommand::Trace] {
            let (ours, mut theirs) = UnixStream::pair()?;
            let mut agent = Agent::new(1, Arc::new(ours));
            for order in [AgentCommand::Wait, AgentCommand::Trace].repeat(50_000) {
                agent.order(order);
            }
            let mut orders = vec![0; 100_000];
            let count = theirs.read(&mut orders)?;
            orders.truncate(count);
            agent.order(latest);
            agent.order(latest);
            drop(agent);
            theirs.read_to_end(&mut orders)?;
            assert!(orders.ends_with(&[latest as u8]));
            assert!(orders.windows(2).all(|pair| pair[0] != pair[1]));
        }
        Ok(())
    }
}
