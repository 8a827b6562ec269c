//! How `cuprof top` yields a GPU's counters to the same user's `--metrics`, `--sample` and
//! `--explain`.
//!
//! Each side listens at an abstract socket that is named after its role, its user and the GPU. A
//! recorder first opens its socket, which is its reservation. It then connects to each `top`, which
//! releases the counters and closes the connection. A `top` takes no counters while a reservation
//! exists. The kernel closes the sockets of a process that is killed, so no reservation is left over.
//!
//! Anybody can use any name, so each side checks the other's user with the kernel.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::Duration;

use cupti_safe::Device;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, UnixAddr, UnixCredentials, connect, getsockopt, socket,
    sockopt,
};

use crate::record::procfs;

/// How many processes of one role can share a GPU. Each takes the first name that is free.
const SLOTS: u32 = 64;
/// How long a recorder waits for a `top`, which may be in the middle of starting a sampler.
const YIELD_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A GPU's UUID.
pub type Uuid = [u8; 16];

#[derive(Clone, Copy, Debug)]
enum Role {
    Top,
    Recorder,
}

/// Keeps this user's `cuprof top` away from the counters, until it is dropped.
#[derive(Debug)]
pub struct Reservation {
    _sockets: Vec<UnixListener>,
}

impl Reservation {
    /// Reserves the counters of the GPUs that CUDA can see, and waits until each `top` has released
    /// them. A failure is not reported here: it shows when the counters are found busy.
    pub fn of_visible_gpus() -> Self {
        let devices = Device::all().unwrap_or_default();
        let gpus: Vec<_> = devices.iter().flat_map(Device::uuid).collect();
        let sockets = gpus.iter().flat_map(|&gpu| listen(Role::Recorder, gpu));
        let _sockets = sockets.collect();
        for top in gpus.iter().flat_map(|&gpu| connect_to_all(Role::Top, gpu)) {
            let _ = await_release(top);
        }
        Self { _sockets }
    }
}

fn await_release(mut top: UnixStream) -> io::Result<()> {
    // After Ctrl-Z a `top` cannot answer, and holds no counters.
    let pid = getsockopt(&top, sockopt::PeerCredentials)?.pid();
    if procfs::is_stopped(pid.cast_unsigned()) {
        return Ok(());
    }
    top.set_nonblocking(false)?;
    top.set_read_timeout(Some(YIELD_TIMEOUT))?;
    top.read(&mut [0]).map(drop)
}

/// Calls `release`, on a thread of its own, whenever a recorder of this user's reserves `gpu`.
pub fn on_reservation(gpu: Uuid, release: impl Fn() + Send + 'static) -> io::Result<()> {
    let listener = listen(Role::Top, gpu)?;
    let serve = move || {
        for recorder in listener.incoming() {
            match &recorder {
                Ok(recorder) if is_same_user(recorder) && is_waiting(recorder) => release(),
                Ok(_) => {}
                // cuprof may be out of descriptors.
                Err(_) => thread::sleep(ACCEPT_RETRY_DELAY),
            }
        }
    };
    thread::Builder::new().spawn(serve).map(drop)
}

/// Returns whether the recorder still waits for an answer. One that found `top` stopped has hung up.
fn is_waiting(recorder: &UnixStream) -> bool {
    recorder.set_nonblocking(true).is_ok() && is_unbroken(recorder)
}

/// Finds out whether a GPU's counters are reserved.
#[derive(Debug)]
pub struct ReservationWatch {
    gpu: Uuid,
    /// The connection to a reservation. The recorder never accepts it, and it breaks when the
    /// reservation ends.
    connection: Option<UnixStream>,
}

impl ReservationWatch {
    pub fn new(gpu: Uuid) -> Self {
        let connection = None;
        Self { gpu, connection }
    }

    pub fn is_reserved(&mut self) -> bool {
        if !self.connection.as_ref().is_some_and(is_unbroken) {
            self.connection = connect_to_all(Role::Recorder, self.gpu).next();
        }
        self.connection.is_some()
    }
}

fn is_unbroken(mut connection: &UnixStream) -> bool {
    matches!(connection.read(&mut [0]), Err(error) if error.kind() == ErrorKind::WouldBlock)
}

fn names(role: Role, gpu: Uuid) -> impl Iterator<Item = String> {
    let (user, gpu) = (UnixCredentials::new().uid(), u128::from_be_bytes(gpu));
    let role = match role {
        Role::Top => "top",
        Role::Recorder => "recorder",
    };
    (0..SLOTS).map(move |slot| format!("cuprof-{role}-{user}-{gpu:032x}-{slot}"))
}

fn listen(role: Role, gpu: Uuid) -> io::Result<UnixListener> {
    for name in names(role, gpu) {
        match UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            bound => return bound,
        }
    }
    Err(ErrorKind::AddrInUse.into())
}

/// Connects to each of this user's processes that has `role`.
fn connect_to_all(role: Role, gpu: Uuid) -> impl Iterator<Item = UnixStream> {
    let connections = names(role, gpu).flat_map(|name| connect_without_blocking(&name));
    connections.filter(is_same_user)
}

/// `UnixStream::connect_addr` would wait for as long as the listener's backlog is full.
fn connect_without_blocking(name: &str) -> nix::Result<UnixStream> {
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let socket = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    connect(
        socket.as_raw_fd(),
        &UnixAddr::new_abstract(name.as_bytes())?,
    )?;
    Ok(socket.into())
}

fn is_same_user(socket: &UnixStream) -> bool {
    let peer = getsockopt(socket, sockopt::PeerCredentials);
    peer.is_ok_and(|peer| peer.uid() == UnixCredentials::new().uid())
}
