//! `--matrix`: the tests under each of several CUPTIs.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::filter::Filter;
use super::junit;
use super::place::Place;
use super::results::Results;
use super::run_sh::run_sh;
use super::writable::check_writable;

/// Writes `junit_file` after each CUPTI, so that an interrupted run keeps what it has.
pub fn run(
    folders: &[PathBuf],
    filter: &Filter,
    jobs: NonZeroUsize,
    junit_file: &Path,
) -> Result<Vec<Results>> {
    let places = Place::of_each(folders)?;
    check_writable(junit_file)?;
    let mut runs = Vec::new();
    for (folder, _) in places {
        let scratch = tempfile::tempdir()?;
        let file = scratch.path().join("results.xml");
        let mut command = run_sh(Some(folder))?;
        command.arg(format!("--jobs={jobs}"));
        filter.pass_to(command.arg("--junit").arg(&file));
        let status = command.status()?;
        println!();

        let results = junit::read(&[file]);
        runs.extend(
            results.with_context(|| format!("the run under {folder:?} ended with {status}"))?,
        );
        junit::write(&runs, junit_file)?;
    }
    println!("Wrote {junit_file:?}.\n");
    Ok(runs)
}
