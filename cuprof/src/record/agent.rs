//! Sending commands to one agent.

use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use cuprof_agent::protocol::AgentCommand;
use nix::sys::socket::{MsgFlags, send};

use super::procfs;

/// The connection to the agent in one process. Sending to an agent that has gone is no error.
#[derive(Debug)]
pub struct Agent {
    pub pid: u32,
    socket: Arc<UnixStream>,
    last_command: Option<AgentCommand>,
}

impl Agent {
    pub fn new(pid: u32, socket: Arc<UnixStream>) -> Self {
        Self {
            pid,
            socket,
            last_command: None,
        }
    }

    /// Sends `command`, unless it was the last one sent. This never blocks, since a stopped process
    /// reads nothing. So a send can fail, and the caller has to keep repeating the call.
    pub fn send_command(&mut self, command: AgentCommand) {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        if self.last_command != Some(command)
            && send(self.socket.as_raw_fd(), &[command as u8], flags).is_ok()
        {
            self.last_command = Some(command);
        }
    }

    pub fn is_alive(&self) -> bool {
        procfs::is_alive(self.pid)
    }

    /// Tells the agent to send what it holds, and to disconnect.
    pub fn dismiss(&self) {
        // A forked child keeps the socket of a dead parent open, so the stream would never end.
        let how = if self.is_alive() {
            Shutdown::Write
        } else {
            Shutdown::Both
        };
        let _ = self.socket.shutdown(how);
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
    fn an_agent_that_reads_nothing_holds_nobody_up_and_then_gets_the_latest_command() -> Result<()>
    {
        for latest in [AgentCommand::Wait, AgentCommand::Trace] {
            let (ours, mut theirs) = UnixStream::pair()?;
            let mut agent = Agent::new(1, Arc::new(ours));
            for command in [AgentCommand::Wait, AgentCommand::Trace].repeat(50_000) {
                agent.send_command(command);
            }
            let mut commands = vec![0; 100_000];
            let count = theirs.read(&mut commands)?;
            commands.truncate(count);
            agent.send_command(latest);
            agent.send_command(latest);
            drop(agent);
            theirs.read_to_end(&mut commands)?;
            assert!(commands.ends_with(&[latest as u8]));
            assert!(commands.windows(2).all(|pair| pair[0] != pair[1]));
        }
        Ok(())
    }
}
