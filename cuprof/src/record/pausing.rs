//! How `cuprof pause` and `cuprof resume` talk to `cuprof record`.
//!
//! The two sides meet at a socket that is named after the recording's file. An [`AgentCommand`]
//! goes one way, and a byte that stands for an [`Answer`] comes back.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cuprof_agent::protocol::AgentCommand;
use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};

const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Done,
    NotYours,
    TracesWholeGraphs,
    IsOver,
}

pub fn send(path: &Path, command: AgentCommand) -> Result<()> {
    const NO_RECORDER: &str = "no cuprof is writing it on this machine, or in this container";
    let socket = UnixStream::connect_addr(&address_of(&path.metadata()?)?);
    let (mut socket, mut answer) = (socket.ok().context(NO_RECORDER)?, [0]);
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    // This write can fail, since another user is answered before the command is read.
    let _ = socket.write_all(&[command as u8]);
    (socket.read_exact(&mut answer)).context("its cuprof does not answer")?;
    match answer[0] {
        byte if byte == Answer::Done as u8 => Ok(()),
        byte if byte == Answer::NotYours as u8 => bail!("another user is recording it"),
        byte if byte == Answer::TracesWholeGraphs as u8 => {
            bail!("it has --graphs whole, which CUPTI can start only once")
        }
        _ => bail!("the recording is over"),
    }
}

/// Passes each command for `file` to `handle`, on a thread of its own.
pub fn listen(
    file: File,
    handle: impl Fn(AgentCommand) -> Answer + Send + 'static,
) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&address_of(&file.metadata()?)?)?;
    let serve = move || {
        // While the file is open, no new file gets its inode, and with that this socket's address.
        let _file = file;
        loop {
            let served = listener
                .accept()
                .and_then(|(socket, _)| answer(socket, &handle));
            // cuprof may be out of descriptors.
            if served.is_err() {
                thread::sleep(Duration::from_millis(100));
            }
        }
    };
    thread::Builder::new().spawn(serve).map(drop)
}

fn answer(mut socket: UnixStream, handle: impl Fn(AgentCommand) -> Answer) -> io::Result<()> {
    let user = getsockopt(&socket, sockopt::PeerCredentials)?.uid();
    if user != UnixCredentials::new().uid() && user != 0 {
        return socket.write_all(&[Answer::NotYours as u8]);
    }
    let mut command = [0];
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    socket.read_exact(&mut command)?;
    socket.write_all(&[handle(command[0].into()) as u8])
}

/// Returns the socket's address, which is the same by every path to the file, and after the file is
/// renamed.
fn address_of(file: &Metadata) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("cuprof-file-{:x}-{:x}", file.dev(), file.ino()))
}
