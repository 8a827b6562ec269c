//! Describing an example to the tests, and running it.

use std::process::Command;

use anyhow::Result;
use cupti_safe::{Library, Version};
use fixtures::Case;
use serde_json::Value;

use crate::device::{gpu, require_cupti};
use crate::{nvtx_payloads, user_defined_records};

/// What an example's module supplies.
pub struct Example {
    pub name: &'static str,
    pub cases: fn() -> Vec<Case>,
    /// The runs that its chapter shows: the file's name, and the arguments.
    pub captures: &'static [(&'static str, &'static [&'static str])],
}

/// These examples do not run under every CUPTI release that the book's other output comes from.
const OLDEST_CUPTI: [(&str, Version); 2] = [
    (nvtx_payloads::EXAMPLE.name, nvtx_payloads::OLDEST_CUPTI),
    (
        user_defined_records::EXAMPLE.name,
        user_defined_records::OLDEST_CUPTI,
    ),
];

/// Returns the oldest CUPTI that an example runs under, or `None` if it runs under every one.
pub fn oldest_cupti(example: &str) -> Option<Version> {
    let found = OLDEST_CUPTI.iter().find(|(name, _)| *name == example);
    found.map(|&(_, version)| version)
}

/// An example is not run with no GPU, or under a CUPTI that is too old for it.
pub fn require_machine_for(example: &str) -> Result<()> {
    gpu()?;
    oldest_cupti(example).map_or(Ok(()), require_cupti)
}

/// Checks the example's error if this CUPTI is too old for it. The calling test is then not run.
pub fn expect_refusal_under_older_cupti(example: &str) -> Result<()> {
    gpu()?;
    if let Some(oldest) = oldest_cupti(example)
        && Library::load()?.version() < oldest
    {
        fixtures::assert_contains(
            &error_of(example, &[])?,
            &format!("needs CUPTI {oldest}, and "),
        );
    }
    require_machine_for(example)
}

/// Runs an example on the GPU, and returns what it printed.
pub fn run(example: &str, arguments: &[&str]) -> Result<String> {
    require_machine_for(example)?;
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
