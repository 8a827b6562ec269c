//! One interval of all GPUs. The fields are those of `--json`, which scripts rely on: add, but never
//! rename. `None` means unknown.

use serde::Serialize;

use super::metrics::Usage;
use super::verdict::Verdict;

#[derive(Debug, Serialize)]
pub struct Snapshot {
    /// The end of the interval.
    pub time_unix_ns: u64,
    pub host: String,
    pub gpus: Vec<Gpu>,
}

#[derive(Debug, Serialize)]
pub struct Gpu {
    #[serde(flatten)]
    pub status: Status,
    pub counters: Counters,
    #[serde(flatten)]
    pub usage: Usage,
    pub pcie_percent: Option<f64>,
    pub verdict: Option<Verdict>,
}

impl Gpu {
    pub fn new(status: Status, counters: Counters, usage: Usage) -> Self {
        let pcie_percent = pcie_percent(&status, &usage);
        Self {
            verdict: Verdict::of(status.utilization_percent, &usage, pcie_percent),
            status,
            counters,
            usage,
            pcie_percent,
        }
    }
}

/// What NVML says about a GPU.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    /// NVML's number for the GPU, which is the one that nvidia-smi shows.
    #[serde(rename = "gpu")]
    pub number: u32,
    /// The UUID, as `nvidia-smi -L` and the report write it.
    pub uuid: Option<String>,
    pub name: Option<String>,
    /// The share of the time in which any kernel ran.
    pub utilization_percent: Option<f64>,
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub power_watts: Option<f64>,
    pub power_limit_watts: Option<f64>,
    pub temperature_celsius: Option<u32>,
    pub sm_clock_mhz: Option<u32>,
    pub throttling: Option<Vec<Throttling>>,
    pub processes: Option<Vec<Process>>,
    /// What the link to the host can carry each way.
    #[serde(skip)]
    pub pcie_peak_bytes_per_second: Option<f64>,
}

/// What keeps a GPU's clock below what it could be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Throttling {
    PowerLimit,
    Temperature,
    HardwareSlowdown,
    ClockSetting,
}

#[derive(Clone, Debug, Serialize)]
pub struct Process {
    pub pid: u32,
    /// The program and its script, without the arguments.
    pub command: Option<String>,
    pub memory_bytes: Option<u64>,
}

/// Whether `top` holds a GPU's counters.
#[derive(Clone, Debug, Serialize)]
pub struct Counters {
    pub state: CounterState,
    /// The state in words, and what to do about it.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CounterState {
    Held,
    /// The user has not asked for the counters.
    Off,
    /// `top` was stopped, or is in the background.
    Released,
    Yielded,
    Busy,
    Forbidden,
    Unavailable,
}

/// Returns the traffic in PCIe's busier direction, as a share of what the link can carry.
fn pcie_percent(status: &Status, usage: &Usage) -> Option<f64> {
    let busier = (usage.pcie_received_bytes_per_second?).max(usage.pcie_sent_bytes_per_second?);
    Some(100.0 * busier / status.pcie_peak_bytes_per_second?)
}
