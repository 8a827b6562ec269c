//! How `cuprof record` and its guests find each other, and what they say.
//!
//! A guest connects to a Unix socket and sends the secret. From then on it sends
//! [blocks](crate::format::Block), and gets [orders](Order).

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::{env, io};

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::format::{ApiDetail, GraphDetail};

/// What a guest has to know. The program's processes inherit it in a variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    /// Names the socket. Every user of the machine can see it and connect.
    pub socket: u64,
    /// They cannot see this.
    pub secret: u64,
    pub clock: Clock,
    pub api: ApiDetail,
    pub graphs: GraphDetail,
    /// Whether any window will do, so that a guest may skip those that would cost more.
    pub has_duty: bool,
    /// Whether the orders may end long before the program does.
    pub has_duration: bool,
    /// Whether to trace only between `cudaProfilerStart` and `cudaProfilerStop`.
    pub profiler_api: bool,
    pub measuring: Option<Measuring>,
}

/// `--metrics`, and the flags that go with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measuring {
    pub metrics: Vec<String>,
    pub kernel: Option<String>,
    pub skip: Option<String>,
    pub launch_limit: u32,
    pub collectives: bool,
}

impl Invitation {
    pub const VARIABLE: &str = "CUPROF_INVITATION";

    pub fn inherited() -> Option<Self> {
        serde_json::from_str(&env::var(Self::VARIABLE).ok()?).ok()
    }

    /// An abstract socket has no file, so it works on a full disk and leaves nothing behind.
    pub fn address(&self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("cuprof-{:016x}", self.socket))
    }
}

/// One byte from `cuprof record`. A guest waits for the first. The end of the stream
/// means: send what you have, and stop for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Wait,
    Trace,
}

impl From<u8> for Order {
    fn from(byte: u8) -> Self {
        match byte == Self::Trace as u8 {
            true => Self::Trace,
            false => Self::Wait,
        }
    }
}
