//! How a recording numbers and describes a GPU.

use cuprof_format::{Device, MAX_LABEL_BYTES, text_within};
use cupti_safe::DeviceId;
use cupti_safe::activity::DeviceInfo;

pub fn ordinal(device: DeviceId) -> u8 {
    device.get().try_into().unwrap_or(u8::MAX)
}

/// Returns `None` if the GPU's number is too high for a recording.
pub fn describe(info: DeviceInfo) -> Option<Device> {
    let capability = info.compute_capability();
    let mut device = Device::default();
    device.id = info.id().get().try_into().ok()?;
    device.name = text_within(info.name().mangled().to_bytes(), MAX_LABEL_BYTES);
    device.uuid = format!("{:032x}", u128::from_be_bytes(info.uuid()));
    device.compute_capability = [capability.major(), capability.minor()];
    device.memory_bytes = info.memory_bytes();
    device.memory_bytes_per_second = info.memory_bytes_per_second();
    device.sms = info.multiprocessor_count();
    device.warps_per_sm = info.max_warps_per_multiprocessor();
    device.blocks_per_sm = info.max_blocks_per_multiprocessor();
    device.registers_per_sm = info.registers_per_multiprocessor();
    device.shared_bytes_per_sm = info.shared_bytes_per_multiprocessor();
    Some(device)
}
