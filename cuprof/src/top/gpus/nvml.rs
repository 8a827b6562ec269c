//! What NVML, the library behind nvidia-smi, says about each GPU.
//!
//! Only quick queries are made. NVML's PCIe throughput, for one, blocks for 20 ms each way.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, anyhow, ensure};
use cuprof_agent::command_line::{command_line, without_arguments};
use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;

use super::snapshot::{Process, Status, Throttling};
use crate::counter_sharing::Uuid;

/// What one lane of each generation of PCIe carries each way, in GB/s.
const PCIE_LANE_SPEEDS: [f64; 6] = [0.25, 0.5, 0.985, 1.969, 3.938, 7.563];

const THROTTLING: [(Throttling, ThrottleReasons); 4] = [
    (Throttling::PowerLimit, ThrottleReasons::SW_POWER_CAP),
    (
        Throttling::Temperature,
        ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN),
    ),
    (
        Throttling::HardwareSlowdown,
        ThrottleReasons::HW_SLOWDOWN.union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN),
    ),
    (
        Throttling::ClockSetting,
        ThrottleReasons::APPLICATIONS_CLOCKS_SETTING,
    ),
];

#[derive(Debug)]
pub struct Nvml {
    library: nvml_wrapper::Nvml,
    /// Each GPU's facts that never change.
    gpus: Vec<Status>,
}

impl Nvml {
    pub fn open() -> Result<Self> {
        let library = nvml_wrapper::Nvml::init().map_err(|error| {
            // The loader's own message, which names the missing file, is the root cause.
            anyhow!(
                "cannot start NVML, which comes with NVIDIA's driver: {}\n\
                 See whether nvidia-smi works. `cuprof top FILE` follows a recording without NVML.",
                anyhow!(error).root_cause()
            )
        })?;
        let count = library
            .device_count()
            .context("NVML cannot count the GPUs")?;
        ensure!(count > 0, "NVML finds no GPU");
        let gpus = (0..count)
            .map(|number| identify(&library, number))
            .collect();
        Ok(Self { library, gpus })
    }

    pub fn uuids(&self) -> impl Iterator<Item = Option<Uuid>> {
        (self.gpus.iter()).map(|gpu| parse_uuid(gpu.uuid.as_ref()?))
    }

    /// Returns each GPU's status. Whatever NVML refuses to say is unknown, as for a GPU that has
    /// fallen off the bus.
    pub fn read(&self) -> impl Iterator<Item = Status> {
        let gpus = self.gpus.iter().cloned();
        gpus.map(|gpu| match self.library.device_by_index(gpu.number) {
            Ok(device) => status_now(&device, gpu),
            Err(_) => gpu,
        })
    }
}

fn parse_uuid(text: &str) -> Option<Uuid> {
    let digits = text.strip_prefix("GPU-")?.replace('-', "");
    Some(u128::from_str_radix(&digits, 16).ok()?.to_be_bytes())
}

fn identify(library: &nvml_wrapper::Nvml, number: u32) -> Status {
    let mut status = Status {
        number,
        ..Status::default()
    };
    if let Ok(device) = library.device_by_index(number) {
        status.uuid = device.uuid().ok();
        status.name = device.name().ok();
        status.pcie_peak_bytes_per_second = pcie_peak(&device);
    }
    status
}

/// An idle link drops to an older generation, so this takes the newest that the link can run.
fn pcie_peak(device: &Device) -> Option<f64> {
    let generation = device.max_pcie_link_gen().ok()? as usize;
    let lanes = device
        .max_pcie_link_width()
        .ok()
        .filter(|&lanes| lanes > 0)?;
    Some(1e9 * PCIE_LANE_SPEEDS.get(generation.checked_sub(1)?)? * f64::from(lanes))
}

fn status_now(device: &Device, identity: Status) -> Status {
    let memory = device.memory_info().ok();
    let watts = |milliwatts: u32| f64::from(milliwatts) / 1e3;
    Status {
        utilization_percent: device
            .utilization_rates()
            .ok()
            .map(|rates| rates.gpu.into()),
        memory_used_bytes: memory.as_ref().map(|memory| memory.used),
        memory_total_bytes: memory.as_ref().map(|memory| memory.total),
        power_watts: device.power_usage().ok().map(watts),
        power_limit_watts: device.enforced_power_limit().ok().map(watts),
        temperature_celsius: device.temperature(TemperatureSensor::Gpu).ok(),
        sm_clock_mhz: device.clock_info(Clock::SM).ok(),
        throttling: device.current_throttle_reasons().ok().map(throttling),
        processes: processes(device).ok(),
        ..identity
    }
}

fn throttling(reasons: ThrottleReasons) -> Vec<Throttling> {
    let found = THROTTLING.into_iter();
    let found = found.filter_map(|(kind, bits)| reasons.intersects(bits).then_some(kind));
    found.collect()
}

/// Returns the GPU's processes, from the one with the most memory.
fn processes(device: &Device) -> Result<Vec<Process>, NvmlError> {
    let computing = device.running_compute_processes()?;
    let mut drawing = device.running_graphics_processes().unwrap_or_default();
    drawing.retain(|process| computing.iter().all(|other| other.pid != process.pid));

    // A pid is listed several times if its process uses several parts of a MIG GPU.
    let mut memory_by_pid = BTreeMap::new();
    for process in computing.into_iter().chain(drawing) {
        let total = memory_by_pid.entry(process.pid).or_insert(Some(0));
        *total = match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => total.map(|total| bytes.saturating_add(total)),
            UsedGpuMemory::Unavailable => None,
        };
    }
    let processes = memory_by_pid
        .into_iter()
        .map(|(pid, memory_bytes)| Process {
            pid,
            command: command_of(pid),
            memory_bytes,
        });
    let mut processes: Vec<_> = processes.collect();
    processes.sort_by_key(|process| std::cmp::Reverse(process.memory_bytes));
    Ok(processes)
}

/// Returns a process's program and script. Its arguments can hold secrets, and are left out.
fn command_of(pid: u32) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let words = bytes
        .split(|&byte| byte == 0)
        .filter(|word| !word.is_empty());
    let command = without_arguments(&command_line(words.map(OsStr::from_bytes)));
    (!command.is_empty()).then_some(command)
}
