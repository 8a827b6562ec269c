//! Describing an example to the tests, and running it.

use std::process::Command;

use anyhow::Result;
use fixtures::Case;
use serde_json::Value;

use crate::device::gpu;

/// What an example's module supplies.
pub struct Example {
    pub name: &'static str,
    pub cases: fn() -> Vec<Case>,
    /// The runs that its chapter shows: the file's name, and the arguments.
    pub captures: &'static [(&'static str, &'static [&'static str])],
}

/// Runs an example on the GPU, and returns what it printed.
pub fn run(example: &str, arguments: &[&str]) -> Result<String> {
    gpu()?;
    fixtures::stdout_of(Command::new(fixtures::example(example)?).args(arguments))
}

/// Runs an example that has to fail, and returns its error.
pub fn error_of(example: &str, arguments: &[&str]) -> Result<String> {
    gpu()?;
    let mut command = Command::new(fixtures::example(example)?);
    fixtures::error_of(command.args(arguments).env("RUST_BACKTRACE", "0"))
}

pub fn run_json(example: &str, arguments: &[&str]) -> Result<Value> {
    let output = run(example, &[arguments, &["--json"]].concat())?;
    Ok(serde_json::from_str(&output)?)
}
