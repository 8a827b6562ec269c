//! What cargo says about the workspace's packages.

use anyhow::Result;
use fixtures::{cargo, stdout_of};
use serde_json::Value;

/// Returns the members of the workspace, as `cargo metadata` describes them.
pub fn members() -> Result<Vec<Value>> {
    let json = stdout_of(cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
    let mut metadata: Value = serde_json::from_str(&json)?;
    Ok(serde_json::from_value(metadata["packages"].take())?)
}
