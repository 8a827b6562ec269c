//! What a trace says besides its events.

use cuprof_format::Device;
use serde_json::Value;

use super::event::whole_number;

const THREADS_PER_WARP: u32 = 32;

#[derive(Debug, Default)]
pub struct Header {
    /// When the events' clock read 0, in nanoseconds since 1970. Before PyTorch 2.4, that is 0.
    pub base_time: u64,
    pub host: String,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub devices: Vec<Device>,
    /// Whether Kineto's log says that it ran out of buffers.
    pub has_overflowed: bool,
}

impl Header {
    pub const KEYS: [&str; 6] = [
        "baseTimeNanoseconds",
        "host_name",
        "distributedInfo",
        "deviceProperties",
        "WARNING",
        "ERROR",
    ];

    /// Takes the value of one of [`Self::KEYS`].
    pub fn set(&mut self, key: &str, value: &Value) {
        match key {
            "baseTimeNanoseconds" => self.base_time = whole_number(value).unwrap_or(0),
            "host_name" => self.host = value.as_str().unwrap_or_default().into(),
            "distributedInfo" => {
                self.rank = small_number(&value["rank"]);
                self.world_size = small_number(&value["world_size"]);
            }
            "deviceProperties" => {
                let properties = value.as_array().into_iter().flatten();
                self.devices = properties.filter_map(device).collect();
            }
            _ => self.has_overflowed |= value.to_string().contains("Exceeded max GPU buffer"),
        }
    }
}

fn small_number(value: &Value) -> Option<u32> {
    whole_number(value)?.try_into().ok()
}

/// A limit that the trace lacks is 0, and the report then has no occupancy.
fn device(properties: &Value) -> Option<Device> {
    let number = |key| small_number(&properties[key]).unwrap_or(0);
    let mut device = Device::default();
    device.id = small_number(&properties["id"])?.try_into().ok()?;
    device.name = properties["name"].as_str()?.into();
    device.compute_capability = ["computeMajor", "computeMinor"].map(number);
    device.memory_bytes = whole_number(&properties["totalGlobalMem"]).unwrap_or(0);
    device.sms = number("numSms");
    device.warps_per_sm = number("maxThreadsPerMultiprocessor") / THREADS_PER_WARP;
    device.blocks_per_sm = blocks_per_sm(device.compute_capability);
    device.registers_per_sm = number("regsPerMultiprocessor");
    device.shared_bytes_per_sm = number("sharedMemPerMultiprocessor");
    Some(device)
}

/// No trace has this limit. The numbers are those of CUDA's occupancy calculator.
fn blocks_per_sm(compute_capability: [u32; 2]) -> u32 {
    match compute_capability {
        [7, 5] | [8, 6 | 7] => 16,
        [8, 9] | [10, 1] | [11, 0] | [12, _] => 24,
        [5..=7 | 9, _] | [8, 0] | [10, 0 | 3] => 32,
        _ => 0,
    }
}
