//! A captured run, as the book keeps it.

use std::fs;

use anyhow::{Context, Result};
use fixtures::workspace;

pub struct Transcript {
    /// The GPU, the CUPTI and the driver.
    pub place: String,
    /// The whole file.
    pub text: String,
}

impl Transcript {
    pub fn read(name: &str) -> Result<Self> {
        let path = workspace().join(format!("book/src/output/cupti-13/{name}.txt"));
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))?;
        let place = text.lines().next().and_then(|line| line.strip_prefix("# "));
        let place = place.with_context(|| format!("{path:?} does not say where it ran"))?;
        let place = place.to_owned();
        Ok(Self { place, text })
    }

    /// Returns what the command printed.
    pub fn output(&self) -> &str {
        self.text.splitn(3, '\n').nth(2).unwrap_or_default()
    }
}
