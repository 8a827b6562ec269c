use anyhow::Result;
use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use fixtures::{Case, NotRun, assert_contains};

use crate::example::{Example, run, run_json};

pub const EXAMPLE: Example = Example {
    name: "cupti_query",
    cases,
    captures: &[
        ("cupti_query", &[]),
        ("cupti_query-search", &["--search", "dram__bytes"]),
        ("cupti_query-metric", &["--metric", "sm__throughput"]),
        ("cupti_query-chips", &["--chips"]),
    ],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["cupti_query":
        devices_match_the_driver,
        the_chip_is_the_one_with_that_compute_capability,
        everything_works_and_the_overview_fits_a_screen,
    ]
}

fn devices_match_the_driver() -> Result<()> {
    let report = run_json("cupti_query", &[])?;
    let devices = report["machine"]["gpus"].as_array().unwrap();
    assert_eq!(devices.len(), CudaContext::device_count()? as usize);
    for (ordinal, device) in devices.iter().enumerate() {
        let driver = CudaContext::new(ordinal)?;
        let (major, minor) = driver.compute_capability()?;
        let multiprocessors = driver.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        assert_eq!(device["name"], driver.name()?);
        assert_eq!(device["compute_capability"], format!("{major}.{minor}"));
        assert_eq!(device["multiprocessors"], multiprocessors);
        assert_eq!(device["memory_bytes"], driver.total_mem()?);
    }
    Ok(())
}

/// The driver does not name the chip, but its compute capability narrows it down.
fn the_chip_is_the_one_with_that_compute_capability() -> Result<()> {
    let report = run_json("cupti_query", &[])?;
    let start_of_name = match CudaContext::new(0)?.compute_capability()? {
        (7, 0) => "GV100",
        (7, 5) => "TU1",
        (8, 0) => "GA100",
        (8, 6) => "GA10",
        (8, 9) => "AD10",
        (9, 0) => "GH100",
        (10, _) => "GB1",
        (12, _) => "GB2",
        other => return Err(NotRun::because(format!("no chip is known for {other:?}"))),
    };
    let chip = report["machine"]["gpus"][0]["chip"].as_str().unwrap();
    assert!(chip.starts_with(start_of_name), "{chip}");
    assert_eq!(report["chip"], chip);
    Ok(())
}

fn everything_works_and_the_overview_fits_a_screen() -> Result<()> {
    let overview = run("cupti_query", &[])?;
    assert_contains(&overview, "\nTracing  yes\nCounters yes\nSampling yes\n");
    let is_about_a_gpu = |line: &&str| line.starts_with("GPU ");
    assert!(
        overview
            .lines()
            .filter(|line| !is_about_a_gpu(line))
            .count()
            < 24
    );
    Ok(())
}
