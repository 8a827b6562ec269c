//! Keeps the README's output the same as the book's.

use std::fs;

use anyhow::{Context, Result};
use fixtures::workspace;

use crate::generated::Generated;
use crate::transcript::Transcript;

/// How the paragraphs of cuprof's report start that the README has room for.
const OF_THE_REPORT: [&str; 4] = ["$ cuprof", "A step", "Findings", "Lines"];

pub fn with_current_output() -> Result<Generated> {
    let path = workspace().join("README.md");
    let trace = Transcript::read("activity_trace")?.text;
    let table = trace.split("\n\n").next().unwrap_or_default();
    let readme = fill_in(&fs::read_to_string(&path)?, "activity_trace", table)?;

    let report =
        fs::read_to_string(workspace().join("book/src/output/cuprof/classifier-2-graph.txt"))?;
    let is_shown = |text: &&str| OF_THE_REPORT.iter().any(|start| text.starts_with(start));
    let report = report
        .split("\n\n")
        .filter(is_shown)
        .collect::<Vec<_>>()
        .join("\n\n");
    let contents = fill_in(&readme, "cuprof", &report)?.into();
    Ok(Generated { path, contents })
}

/// Puts `output` in the block that follows the marker with this name.
fn fill_in(readme: &str, name: &str, output: &str) -> Result<String> {
    let marker = format!("<!-- cargo xtask figures: {name} -->\n```console\n");
    let (before, rest) = (readme.split_once(&marker))
        .with_context(|| format!("the README has no block that begins {marker:?}"))?;
    let (_, after) = rest.split_once("```\n").context("the block has no end")?;
    Ok(format!("{before}{marker}{output}\n```\n{after}"))
}
