//! How `cuprof pause` and `cuprof resume` talk to `cuprof record`.
//!
//! They meet at a socket that is named after the recording's file. An [`AgentCommand`] goes one way, and
//! a byte that stands for an [`Answer`] comes back.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};

use cuprof_agent::protocol::AgentCommand;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Done,
    NotYours,
    TracesWholeGraphs,
    IsOver,
}

pub fn send(path: &Path, order: AgentCommand) -> Result<()> {
    const NOBODY: &str = "no cuprof is writing it on this machine, or in this container";
    let socket = UnixStream::connect_addr(&address_of(&path.metadata()?)?);
    let (mut socket, mut answer) = (socket.ok().context(NOBODY)?, [0]);
    socket.set_read_timeout(Some(PATIENCE))?;
    // A stranger gets the answer without being heard.
    let _ = socket.write_all(&[order as u8]);
    (socket.read_exact(&mut answer)).context("its cuprof does not answer")?;
    match answer[0] {
        it if it == Answer::Done as u8 => Ok(()),
        it if it == Answer::NotYours as u8 => bail!("another user is recording it"),
        it if it == Answer::TracesWholeGraphs as u8 => {
            bail!("it has --graphs whole, which CUPTI can start only once")
        }
        _ => bail!("the recording is over"),
    }
}

/// Hands each order for `file` to `obey`, on a thread of its own.
pub fn listen(
    file: File,
    obey: impl Fn(AgentCommand) -> Answer + Send + 'static,
) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&address_of(&file.metadata()?)?)?;
    let serve = move || {
        // While it is open, no new file gets its inode, and with it our address.
        let _file = file;
        loop {
            let served = listener.accept().and_then(|(it, _)| answer(it, &obey));
            // It may be out of descriptors.
            if served.is_err() {
                thread::sleep(Duration::from_millis(100));
            }
        }
    };
    thread::Builder::new().spawn(serve).map(drop)
}

fn answer(mut socket: UnixStream, obey: impl Fn(AgentCommand) -> Answer) -> io::Result<()> {
    let user = getsockopt(&socket, sockopt::PeerCredentials)?.uid();
    if user != UnixCredentials::new().uid() && user != 0 {
        return socket.write_all(&[Answer::NotYours as u8]);
    }
    let mut order = [0];
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.read_exact(&mut order)?;
    socket.write_all(&[obey(order[0].into()) as u8])
}

/// It is the same by every path to the file, and after the file is renamed.
fn address_of(file: &Metadata) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("cuprof-file-{:x}-{:x}", file.dev(), file.ino()))
}
