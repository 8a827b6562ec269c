//! The `cuda-driver-sys` feature.

use std::process::Command;

use anyhow::Result;
use fixtures::{Case, NotRun, assert_contains, stdout_of};

use crate::device::gpu;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuda_driver_sys": #[shared] its_handles_are_taken]
}

/// The tests are a program of their own, which cannot start without libcuda.
fn its_handles_are_taken() -> Result<()> {
    gpu()?;
    let program = std::env::current_exe()?.with_file_name("cuda_driver_sys");
    if !program.is_file() {
        return Err(NotRun::because("is built only for the GPU bundle"));
    }
    let output = stdout_of(&mut Command::new(program))?;
    assert_contains(&output, "2 passed; 0 failed; 0 ignored");
    Ok(())
}
