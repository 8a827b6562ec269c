//! Folded stacks, which `flamegraph.pl` and speedscope read. Each line has a stack's frames from the
//! outermost, with semicolons between them, and then its nanoseconds.

use std::io::Write;

use anyhow::Result;
use cuprof_analysis::Input;
use cuprof_analysis::model::Report;
use cuprof_format::Frame;

use super::{Time, for_each_sample};
use crate::terminal::escaped;

/// Returns the number of stacks.
pub fn write(files: &[Input], report: &Report, time: Time, mut out: impl Write) -> Result<u64> {
    let mut count = 0;
    for_each_sample(files, report, |sample| {
        if sample.time == time {
            let names: Vec<String> = sample
                .frames
                .iter()
                .rev()
                .map(|frame| name_of(frame))
                .collect();
            writeln!(out, "{} {}", names.join(";"), sample.nanoseconds)?;
            count += 1;
        }
        Ok(())
    })?;
    Ok(count)
}

fn name_of(frame: &Frame) -> String {
    let name = match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{} ({file}:{line})", frame.function),
        _ => frame.function.to_string(),
    };
    escaped(&name).replace(';', r"\u{3b}")
}
