use anyhow::Result;
use cudarc::driver::sys::CUdevice_P2PAttribute::CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
use cudarc::driver::sys::cuDeviceGetP2PAttribute;
use cupti_safe::Device;
use fixtures::{Case, NotRun};
use serde_json::Value;

use crate::device::gpu;
use crate::example::{Example, run_json};
use crate::tolerance::assert_near;

const NAME: &str = "nvlink_bandwidth";
const BYTES: u64 = 256 << 20;

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    let mut cases = fixtures::cases!["nvlink_bandwidth": copies_to_and_from_the_host_are_measured];
    cases.extend(fixtures::cases!["nvlink_between_gpus": copies_between_gpus_are_measured]);
    cases
}

fn check(copy: &Value, counter: &str) {
    let number = |value: &Value| value.as_f64().unwrap_or_else(|| panic!("{copy:#}"));
    assert_eq!(copy["bytes"], BYTES);
    assert_near(
        number(&copy["bytes_per_second"]),
        number(&copy["bytes_per_second_by_events"]),
        10.0,
    );
    // A link carries headers as well as the data.
    let carried = number(&copy["values"][counter]) / BYTES as f64;
    assert!((1.0..1.5).contains(&carried), "{copy:#}");
}

fn copies_to_and_from_the_host_are_measured() -> Result<()> {
    let report = run_json(NAME, &[])?;
    let mut links = report["links"].as_array().unwrap().iter();
    assert!(
        links.any(|link| link["kind"] == "PCIe" && link["gpu"] == 0),
        "{report:#}"
    );
    for (end, counter) in [
        ("from_gpu", "pcie__read_bytes.sum"),
        ("to_gpu", "pcie__write_bytes.sum"),
    ] {
        let copies = report["copies"].as_array().unwrap().iter();
        let copies: Vec<_> = copies.filter(|copy| copy[end].is_null()).collect();
        assert_eq!(copies.len(), Device::all()?.len());
        copies.iter().for_each(|copy| check(copy, counter));
    }
    Ok(())
}

fn copies_between_gpus_are_measured() -> Result<()> {
    gpu()?;
    // The driver does not name the link, but only NVLink has atomics between GPUs.
    let (mut has_atomics, attribute) = (0, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);
    // SAFETY: `has_atomics` is a place for the answer. With one GPU, this only fails.
    let _ = unsafe { cuDeviceGetP2PAttribute(&mut has_atomics, attribute, 0, 1) };
    if has_atomics == 0 {
        return Err(NotRun::because("needs NVLink between the first two GPUs"));
    }
    let report = run_json(NAME, &[])?;
    let copies = report["copies"].as_array().unwrap().iter();
    let copies: Vec<_> = copies
        .filter(|copy| copy["from_gpu"].is_u64() && copy["to_gpu"].is_u64())
        .collect();
    assert!(copies.len() >= 2);
    copies
        .iter()
        .for_each(|copy| check(copy, "nvltx__bytes.sum"));
    Ok(())
}
