//! Imports the JSON traces of `torch.profiler`, whose library is called Kineto.
//!
//! ```text
//! JSON -> events -> spans -> sorted by time -> a temporary recording
//! ```
//!
//! Everything else in cuprof then reads that recording. Each step streams, and the sort spills to
//! disk, so a trace of any length takes about the same memory.

mod converter;
mod event;
mod header;
mod json;
mod libraries;
mod python;
mod read_ahead;
mod recording;
mod scanner;
mod sorter;
mod span;
mod threads;
mod trace;

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result};
use cuprof_analysis::Progress;

pub use json::{is_json, is_json_trace, is_trace};
use trace::Trace;

const TEMPORARY_FILE_ERROR: &str = "cannot write to the temporary folder, which TMPDIR chooses";

/// Converts the trace at `path`, and returns a temporary recording that has no name.
pub fn convert(path: &Path, progress: Progress) -> Result<File> {
    let trace = Trace::read(path, progress)?;
    let recording = tempfile::tempfile().context(TEMPORARY_FILE_ERROR)?;
    recording::write(trace, BufWriter::new(&recording)).context(TEMPORARY_FILE_ERROR)?;
    Ok(recording)
}
