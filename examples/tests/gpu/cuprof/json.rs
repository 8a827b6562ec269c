//! Reading the values of cuprof's JSON.

use anyhow::{Context, Result};
use serde_json::Value;

pub fn number(value: &Value) -> Result<f64> {
    value
        .as_f64()
        .with_context(|| format!("{value} is no number"))
}
