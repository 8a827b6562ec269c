//! How `cuprof record` and its agents find each other, and what they say.
//!
//! An agent connects to a Unix socket and sends the secret. From then on it sends
//! [frames](frame), and gets [commands](AgentCommand).

pub mod frame;

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::{env, fs, io};

use cuprof_format::{ApiDetail, GraphDetail, StackDetail};
use nix::libc::SIGURG;
use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::os::signals;

/// The signal, and its value, by which an agent says that it cannot connect. A signal needs no
/// descriptor and no network, and a process ignores this one unless it has asked for it.
pub const CANNOT_CONNECT: (i32, u64) = (SIGURG, u64::from_le_bytes(*b"cuprof!\0"));

/// What an agent has to know. The program's processes inherit this in a variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    /// This number names the socket. Every user of the machine can see the name, and connect.
    pub socket: u64,
    /// An agent proves itself with this number, which other users cannot see.
    pub secret: u64,
    /// The process id of `cuprof record`.
    pub recorder: u32,
    pub clock: Clock,
    pub api: ApiDetail,
    pub graphs: GraphDetail,
    pub stacks: StackDetail,
    /// Whether the text of the user's lines goes into the recording.
    pub stores_source: bool,
    /// Whether any window will do, so that an agent may skip those that would cost more.
    pub has_duty: bool,
    /// Whether tracing may end long before the program does.
    pub has_duration: bool,
    /// Whether to trace only between `cudaProfilerStart` and `cudaProfilerStop`.
    pub profiler_api: bool,
    pub measuring: Option<Measuring>,
}

/// `--metrics` or `--explain`, and the flags that go with them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measuring {
    pub metrics: Vec<String>,
    pub explains: bool,
    pub kernel: Option<String>,
    pub skip: Option<String>,
    pub launch_limit: u32,
    pub collectives: bool,
}

impl Config {
    pub const VARIABLE: &str = "CUPROF_CONFIG";

    pub fn inherited() -> Option<Self> {
        serde_json::from_str(&env::var(Self::VARIABLE).ok()?).ok()
    }

    /// Returns the socket's address. An abstract socket has no file, so it works on a full disk and
    /// leaves nothing behind.
    pub fn address(&self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("cuprof-{:016x}", self.socket))
    }

    /// Tells `cuprof record`, if it is still running, that this process goes untraced.
    pub fn report_failure_to_connect(&self) {
        // The pid may be another process's by now, or in this process's pid namespace.
        let executable = fs::read_link(format!("/proc/{}/exe", self.recorder));
        let own_file = env::var_os("CUDA_INJECTION64_PATH");
        if executable.is_ok_and(|path| Some(path.into_os_string()) == own_file) {
            let (signal, value) = CANNOT_CONNECT;
            signals::send(self.recorder as i32, signal, Some(value));
        }
    }
}

/// One byte from `cuprof record`. An agent waits for the first command. At the end of the stream,
/// the agent sends what it has and stops for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentCommand {
    Wait,
    Trace,
}

impl From<u8> for AgentCommand {
    fn from(byte: u8) -> Self {
        if byte == Self::Trace as u8 {
            Self::Trace
        } else {
            Self::Wait
        }
    }
}
