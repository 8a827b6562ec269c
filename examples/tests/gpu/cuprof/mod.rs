//! `cuprof`, around the unchanged programs of `cuprof/tests/programs/` and `cuprof/samples/`.

mod absences;
mod counters;
mod diff;
mod memory;
mod nvcc;
mod own_profiler;
mod python;
mod signals;
mod unusual;
mod windows;

use anyhow::{Context, Result};
use fixtures::Case;
use serde_json::Value;

pub fn cases() -> Vec<Case> {
    [
        nvcc::cases(),
        absences::cases(),
        memory::cases(),
        unusual::cases(),
        own_profiler::cases(),
        windows::cases(),
        python::cases(),
        signals::cases(),
        counters::cases(),
        diff::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn number(value: &Value) -> Result<f64> {
    value
        .as_f64()
        .with_context(|| format!("{value} is no number"))
}
