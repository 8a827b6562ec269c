//! A comparison as a page. `diff.js` shows it.

use std::path::Path;

use anyhow::{Result, ensure};
use cuprof_analysis::diff::Comparison;
use cuprof_analysis::model::Report;
use serde_json::json;

use super::text;
use crate::export::Destination;
use crate::export::page::{self, PageStep};
use crate::terminal::say;

/// Returns the steps of the report's first loop, from the first that is compared to the last.
pub fn steps_of(report: &Report) -> Vec<PageStep> {
    let Some(chosen) = report.steps.first() else {
        return Vec::new();
    };
    let steps = page::steps(&report.processes[chosen.process].steps);
    let compared = steps.take(chosen.last as usize + 1);
    compared.skip(chosen.first as usize).collect()
}

/// `steps` has those before the change, and those after it.
pub fn save(
    comparison: &Comparison,
    steps: &[Vec<PageStep>; 2],
    path: &Path,
    may_replace: bool,
) -> Result<()> {
    ensure!(path != Path::new("-"), "stdout has the comparison's text");
    let summary = json!({
        "heading": text::heading(comparison),
        "warnings": comparison.warnings,
        "verdict": text::verdict(comparison),
        "fails": comparison.fails,
        "steps": steps,
        "tables": page::tables(text::tables(comparison)),
    });
    let mut destination = Destination::open(path, may_replace)?;
    page::DIFF.write_start(destination.writer(), &summary)?;
    page::DIFF.write_end(destination.writer())?;
    destination.keep()?;
    say(format_args!("wrote {path:?}"));
    Ok(())
}
