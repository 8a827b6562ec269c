//! Builds the test of the `cuda-driver-sys` feature on a machine with no CUDA.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use fixtures::{Libcuda, cargo, workspace};

const STUB: Libcuda = Libcuda::Stub(13000);

/// Makes a cargo command build the test, linked against a stub. The command has to select
/// `cupti-safe` among its packages.
pub fn select(cargo: &mut Command) -> Result<()> {
    // cuda-driver-sys looks in lib64 under each folder of CUDA_LIBRARY_PATH.
    let toolkit = workspace().join("target/fixtures/toolkit");
    fs::create_dir_all(toolkit.join("lib64"))?;
    fs::copy(
        STUB.folder()?.join("libcuda.so.1"),
        toolkit.join("lib64/libcuda.so"),
    )?;
    cargo.env("CUDA_LIBRARY_PATH", toolkit);
    cargo.args([
        "--features=cupti-safe/cuda-driver-sys",
        "--test=cuda_driver_sys",
    ]);
    Ok(())
}

/// Runs the test with the stub. The GPU bundle runs it with the real driver.
pub fn test() -> Result<()> {
    let mut cargo = cargo("test");
    // With the packages of `make test`, the dependencies have the same features, and are reused.
    select(cargo.arg("--workspace"))?;
    STUB.select(&mut cargo)?;
    ensure!(cargo.status()?.success(), "the test failed");
    Ok(())
}
