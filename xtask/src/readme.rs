//! Keeps the README's output the same as the book's.

use std::fs;

use anyhow::{Context, Result};
use fixtures::workspace;

use crate::generated::Generated;
use crate::transcript::Transcript;

const CAPTURE: &str = "activity_trace";

/// The README, with the captured run's table in the block that follows its marker.
pub fn with_current_output() -> Result<Generated> {
    let path = workspace().join("README.md");
    let readme = fs::read_to_string(&path)?;
    let marker = format!("<!-- cargo xtask figures: {CAPTURE} -->\n```console\n");
    let (before, rest) = (readme.split_once(&marker))
        .with_context(|| format!("the README has no block that begins {marker:?}"))?;
    let (_, after) = rest.split_once("```\n").context("the block has no end")?;

    let transcript = Transcript::read(CAPTURE)?.text;
    let table = transcript.split("\n\n").next().unwrap_or_default();
    let contents = format!("{before}{marker}{table}\n```\n{after}").into();
    Ok(Generated { path, contents })
}
