//! Builds the test of the `cuda-driver-sys` feature on a machine with no CUDA.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use fixtures::{Libcuda, cargo, workspace};

const STUB: Libcuda = Libcuda::Stub(13000);

/// Makes a `cargo test` command build that test, linked against a stub.
pub fn select(cargo: &mut Command) -> Result<()> {
    // cuda-driver-sys looks in lib64 under each folder of CUDA_LIBRARY_PATH.
    let toolkit = workspace().join("target/fixtures/toolkit");
    fs::create_dir_all(toolkit.join("lib64"))?;
    fs::copy(
        STUB.folder()?.join("libcuda.so.1"),
        toolkit.join("lib64/libcuda.so"),
    )?;
    cargo.env("CUDA_LIBRARY_PATH", toolkit);
    cargo.args(["--package", "cupti-safe", "--features", "cuda-driver-sys"]);
    cargo.args(["--test", "cuda_driver_sys"]);
    Ok(())
}

/// Runs it with the stub too. The GPU bundle runs it with the real driver.
pub fn test() -> Result<()> {
    let mut cargo = cargo("test");
    select(&mut cargo)?;
    STUB.select(&mut cargo)?;
    ensure!(cargo.status()?.success(), "the test failed");
    Ok(())
}
