//! cuprof's end of the [protocol](cuprof_agent::protocol). The server queues what all agents send,
//! and knows their current command.

use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use cuprof_agent::protocol::{AgentCommand, Config};

use super::device_watch::{self, UVM_DEVICE};
use super::pausing::Answer;
use super::schedule::Schedule;
use super::shared::{Message, Shared};
use super::sockets::Sockets;

/// How many messages the queue holds. If the disk is slow, the queue fills and agents wait. They
/// then drop records and count them, so that tracing does not hold the program up.
const QUEUE_LENGTH: usize = 256;

#[derive(Debug)]
pub struct Server {
    queue: Receiver<Message>,
    shared: Arc<Shared>,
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
        // With no such device yet, or no inotify, cuprof still scans for processes from time to
        // time.
        let sender = shared.sender.clone();
        let on_open = move || drop(sender.send(Message::DeviceOpened));
        let _ = device_watch::start(UVM_DEVICE.as_ref(), on_open);
        let sockets = Sockets::new(listener, shared.clone())?;
        thread::Builder::new().spawn(|| sockets.serve())?;
        Ok(Self { queue, shared })
    }

    pub fn next(&self, timeout: Duration) -> Option<Message> {
        let message = self.queue.recv_timeout(timeout).ok()?;
        if let Message::Disconnected(_) | Message::Refused(..) = message {
            self.shared.agents.fetch_sub(1, Ordering::SeqCst);
        }
        Some(message)
    }

    /// Makes the server refuse agents that connect from now on.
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

    /// Returns what agents are to do now.
    pub fn command(&self) -> AgentCommand {
        self.shared.command()
    }

    /// Returns the handler for `cuprof pause` and `cuprof resume`.
    pub fn pause_switch(&self) -> impl Fn(AgentCommand) -> Answer + Send + 'static {
        let shared = self.shared.clone();
        move |command| {
            (shared.is_paused).store(command == AgentCommand::Wait, Ordering::SeqCst);
            let _ = shared.sender.try_send(Message::Wake);
            if shared.is_closed.load(Ordering::SeqCst) {
                Answer::IsOver
            } else {
                Answer::Done
            }
        }
    }

    pub fn waker(&self) -> impl FnOnce() + Send + 'static {
        let sender = self.shared.sender.clone();
        move || drop(sender.try_send(Message::Wake))
    }
}

/// Dropping the server closes the sockets, and their agents stop tracing.
impl Drop for Server {
    fn drop(&mut self) {
        self.close();
        self.shared.is_dropped.store(true, Ordering::SeqCst);
    }
}
