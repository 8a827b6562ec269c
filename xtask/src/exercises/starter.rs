//! Turns a solution into its starter.

use anyhow::{Context, Result};

use crate::new::without_anchors;

const ALLOWANCE: &str = "\n\n// Some of what is given here stays unused until you have written your part.\n\
    #![allow(dead_code, unused_imports, unused_mut, unused_variables)]\n\n";

/// Returns the solution with `todo!()` in place of the part that the reader writes.
pub fn from_solution(solution: &str) -> Result<String> {
    let (before, rest) = (solution.split_once("// ANCHOR: solution\n"))
        .context("the solution has no `ANCHOR: solution`")?;
    let (_, after) = (rest.split_once("// ANCHOR_END: solution\n"))
        .context("the solution has no `ANCHOR_END: solution`")?;
    // The first empty line follows the file's doc comment.
    let before = before.replacen("\n\n", ALLOWANCE, 1);
    without_anchors(format!("{before}todo!()\n{after}").as_bytes())
}

/// Returns whether `code` has a `todo!` outside its line comments.
pub fn has_todo(code: &str) -> bool {
    code.lines().any(|line| {
        let code = line.split_once("//").map_or(line, |(code, _)| code);
        code.contains("todo!")
    })
}
