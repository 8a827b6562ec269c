//! `cuprof top`, on the GPUs of the fake CUPTI and the fake NVML.

mod figures;
mod following;
mod prometheus;
mod sharing;
mod terminal;

use std::process::Command;

use anyhow::Result;
use fixtures::{FakeMachine, stdout_of};
use serde_json::Value;

fn first_line(top: &mut Command) -> Result<Value> {
    let line = stdout_of(top.args(["--json", "--count", "1"]))?;
    Ok(serde_json::from_str(&line)?)
}

/// Returns lines of `--json` that have a value for every field between them.
pub fn lines_with_every_field() -> Result<[Value; 2]> {
    let machine = FakeMachine::new()?;
    let of_gpus = first_line(
        machine
            .top("")?
            .env("FAKE_NVML_PID", std::process::id().to_string()),
    )?;
    Ok([of_gpus, following::line_of_unfinished_loop()?])
}
