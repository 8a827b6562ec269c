//! `--capture`: runs the programs as their chapters do, and keeps the output.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cupti_safe::Library;
use fixtures::NotRun;

use super::filter::Filter;
use super::place::Place;
use super::run_sh::run_sh;
use super::writable::check_writable;
use crate::device::gpu;
use crate::example::oldest_cupti;
use crate::{book_output, ncu, replay};

const NCU: &str = "ncu";
/// `make replay` shows the runs under this major version of CUPTI.
const REPLAYED_MAJOR: u32 = 13;

/// Captures under the CUPTI of each of `folders`, or under the usual one if there are none.
pub fn write_archive(path: &Path, folders: &[PathBuf], filter: &Filter) -> Result<()> {
    let programs = book_output::captures().map(|capture| capture.program);
    let mut names: Vec<_> = programs.chain([NCU, replay::GROUP]).collect();
    names.dedup();
    filter.check(&names)?;
    check_writable(path)?;
    let scratch = tempfile::tempdir()?;
    if folders.is_empty() {
        write_files(scratch.path(), filter)?;
    } else {
        write_files_under_each(folders, scratch.path(), filter)?;
    }
    fs::write(path, archive_of(scratch.path())?)
        .with_context(|| format!("cannot write {path:?}"))?;
    println!("Wrote {path:?}, for `cargo xtask import-captures`.");
    Ok(())
}

pub fn archive_of(folder: &Path) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("", folder)?;
    Ok(archive.into_inner()?)
}

fn write_files_under_each(cuptis: &[PathBuf], folder: &Path, filter: &Filter) -> Result<()> {
    let places = Place::of_each(cuptis)?;
    let majors = places
        .iter()
        .map(|(_, place)| place.cupti.split('.').next());
    ensure!(
        majors.collect::<HashSet<_>>().len() == places.len(),
        "the book has room for one CUPTI of each major version"
    );
    for (cupti, _) in places {
        let mut command = run_sh(Some(cupti))?;
        filter.pass_to(command.arg("--capture-into").arg(folder));
        let status = command.status()?;
        ensure!(status.success(), "cannot capture under {cupti:?}");
    }
    Ok(())
}

/// Writes `cupti-MAJOR/NAME.txt` for each capture: where it ran, the command, and its output.
/// Writes the files of `make replay` to `captures/`.
pub fn write_files(folder: &Path, filter: &Filter) -> Result<()> {
    gpu()?;
    let (place, major) = (Place::here()?, Library::load()?.version().major());
    println!("{place}");
    if major == REPLAYED_MAJOR {
        // An example that needs a newer CUPTI is captured in a run of its own, by its name.
        let is_wanted = |name: &str| {
            filter.wants(replay::GROUP) || oldest_cupti(name).is_some() && filter.wants(name)
        };
        replay::write_captures(&folder.join("captures"), is_wanted)?;
    }
    let folder = folder.join(format!("cupti-{major}"));
    fs::create_dir_all(&folder)?;

    let write = |name: &str, command: &str, output: Result<String>| {
        match output.map_err(anyhow::Error::downcast::<NotRun>) {
            Ok(output) => {
                let transcript = format!("# {place}\n$ {command}\n{output}");
                fs::write(folder.join(format!("{name}.txt")), transcript)?;
                println!("{name}: captured");
            }
            Err(reason) => println!("{name}: not captured: {}", reason?),
        }
        anyhow::Ok(())
    };
    for capture in book_output::captures().filter(|capture| filter.wants(capture.program)) {
        write(capture.name, &capture.command(), capture.run())?;
    }
    if filter.wants(NCU) {
        write(
            NCU,
            "target/gpu-bundle/run.sh --compare-ncu",
            ncu::compare(),
        )?;
    }
    Ok(())
}
