//! Checking an output file before a run, which takes minutes.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

/// Fails if `path` cannot be written. The file system is left as it was.
pub fn check_writable(path: &Path) -> Result<()> {
    let attempt = if path.exists() {
        File::options().append(true).open(path).map(drop)
    } else {
        File::create_new(path).and_then(|_| fs::remove_file(path))
    };
    attempt.with_context(|| format!("cannot write {path:?}"))
}
