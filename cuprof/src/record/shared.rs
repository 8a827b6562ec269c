//! What passes between the [server](super::server) and the thread that reads the
//! [sockets](super::sockets).

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;

use cuprof_agent::protocol::AgentCommand;
use cuprof_format::Contents;

use super::agent::Agent;
use super::schedule::Schedule;

/// A message for the collector. Agents are numbered from 1, as a recording's processes are.
#[derive(Debug)]
pub enum Message {
    Connected(u32, Agent),
    Sent(u32, Contents),
    Disconnected(u32),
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

/// The state that the server shares with the thread that reads the sockets.
#[derive(Debug)]
pub struct Shared {
    pub secret: u64,
    pub schedule: Schedule,
    pub sender: SyncSender<Message>,
    /// How many agents have been answered, and have a last message yet to come out of the queue.
    pub agents: AtomicUsize,
    /// Why the latest attempt to accept a connection failed.
    pub accept_error: Mutex<Option<io::Error>>,
    pub is_paused: AtomicBool,
    pub is_closed: AtomicBool,
    pub is_dropped: AtomicBool,
}

impl Shared {
    /// Returns what agents are to do now.
    pub fn command(&self) -> AgentCommand {
        if self.is_paused.load(Ordering::SeqCst) {
            AgentCommand::Wait
        } else {
            self.schedule.command_at(self.schedule.clock.now())
        }
    }
}
