use anyhow::Result;
use cupti_safe::Device;
use fixtures::{Case, NotRun};

use crate::device::gpu;
use crate::example::{Example, run_json};

const NAME: &str = "event_multi_gpu";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    let mut cases = fixtures::cases!["event_multi_gpu": each_gpu_counts_its_own_work];
    cases.extend(fixtures::cases!["two_gpus": both_count_their_own_work]);
    cases
}

fn each_gpu_counts_its_own_work() -> Result<()> {
    let report = run_json(NAME, &[])?;
    let gpus = report["gpus"].as_array().unwrap();
    assert_eq!(gpus.len(), Device::all()?.len());
    for (at, gpu) in gpus.iter().enumerate() {
        let blocks = 1000.0 * (at + 1) as f64;
        assert_eq!(gpu["values"]["sm_cta_launched"], blocks);
        assert_eq!(gpu["values"]["warps_launched"], blocks * 8.0);
    }
    Ok(())
}

/// This test has a verdict of its own, so that a pass with one GPU is not taken for a pass
/// with two.
fn both_count_their_own_work() -> Result<()> {
    gpu()?;
    if Device::all()?.len() < 2 {
        return Err(NotRun::because("needs two GPUs"));
    }
    each_gpu_counts_its_own_work()
}
