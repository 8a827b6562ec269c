//! Which recordings the paths of a command line stand for.

use std::env;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use cuprof_analysis::{Input, has_threads};
use cuprof_format::is_recording;
use rayon::prelude::*;

use crate::os::descriptors;
use crate::terminal::say;
use crate::{import, progress};

/// So many traces are imported at once. Each takes its own memory.
const IMPORTS_AT_ONCE: usize = 4;

/// Returns the files that `paths` stand for. This imports those that are traces of `torch.profiler`.
pub fn open(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let files: Vec<_> = expand(paths)?.into_iter().map(Input::recording).collect();
    let progress = progress::bar("importing", &files);
    let open_file = |file: &Input| {
        let path = &file.path;
        let is_named_json = has_json_ending(path) && path.is_file() && !is_file_of_one(path);
        if !is_named_json && !import::is_json(path) {
            return Ok(file.clone());
        }
        let recording = import::convert(path, &progress);
        let recording = recording.with_context(|| format!("cannot read {path:?}"))?;
        Ok(Input::imported(path.clone(), recording))
    };
    // Each import keeps a temporary file open.
    descriptors::raise_limit();
    let mut inputs = Vec::new();
    for some in files.chunks(IMPORTS_AT_ONCE) {
        if some.len() > 1 && has_threads() {
            inputs.par_extend(some.par_iter().map(open_file));
        } else {
            inputs.extend(some.iter().map(open_file));
        }
        if inputs.iter().rev().take(some.len()).any(Result::is_err) {
            break;
        }
    }
    inputs.into_iter().collect()
}

/// Returns `paths`, with each folder replaced by its recordings, or else by its traces.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let mut found = in_folder(path, has_usual_ending)?;
            if found.is_empty() {
                found = traces_in(path)?;
            }
            ensure!(
                !found.is_empty(),
                "the folder {path:?} has no recording: no name in it ends in .cuprof or .cuprof.gz, and no .json or .json.gz is a trace"
            );
            files.extend(found);
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

/// Does what [`open`] does. With no path, it takes the current folder's newest recording and says so.
pub fn open_or_newest(paths: &[PathBuf]) -> Result<Vec<Input>> {
    if !paths.is_empty() {
        return open(paths);
    }
    let files = in_folder(Path::new("."), has_usual_ending)?;
    let newest = files.iter().max_by_key(|file| modified(file)).context(
        "this folder has no recording. Name one, or make one with: cuprof python train.py",
    )?;
    let newest = newest.strip_prefix(".")?;
    say(match files.len() {
        1 => format!("reading {newest:?}, the only recording in this folder"),
        count => format!("reading {newest:?}, the newest of {count} recordings in this folder"),
    });
    Ok(vec![Input::recording(newest)])
}

/// Returns whether `word` names recordings, and so no program. A folder called `python` does not.
pub fn are_named_by(word: impl AsRef<Path>) -> bool {
    let word = word.as_ref();
    if word.is_dir() {
        let path = env::var_os("PATH").unwrap_or_default();
        return !env::split_paths(&path).any(|folder| folder.join(word).is_file());
    }
    let is_trace = has_json_ending(word) || import::is_json_trace(word);
    is_trace || has_usual_ending(word) || is_file_of_one(word)
}

/// Returns whether `path` is a file that starts as a recording does. A pipe is not opened.
pub fn is_file_of_one(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(is_recording)
}

/// Returns the folder's wanted files in the order of their names.
fn in_folder(folder: &Path, is_wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let list = || -> Result<Vec<_>> {
        let entries = fs::read_dir(folder)?;
        entries.map(|entry| Ok(entry?.path())).collect()
    };
    let mut files = list().with_context(|| format!("cannot list {folder:?}"))?;
    // macOS puts a hidden file of the same ending beside each file that it copies.
    let is_hidden = |file: &Path| {
        file.file_name()
            .is_some_and(|name| name.as_bytes()[0] == b'.')
    };
    // `gzip --keep` leaves the original, and gives the copy the same time.
    let is_copy = |file: &Path| {
        file.extension() == Some("gz".as_ref())
            && modified(file).is_some_and(|time| modified(&file.with_extension("")) == Some(time))
    };
    files.retain(|file| !file.is_dir() && !is_hidden(file) && is_wanted(file) && !is_copy(file));
    files.sort();
    Ok(files)
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}

fn has_usual_ending(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    name.ends_with(b".cuprof") || name.ends_with(b".cuprof.gz")
}

fn has_json_ending(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    name.ends_with(b".json") || name.ends_with(b".json.gz")
}

/// A folder of traces can hold a job's other JSON too. Each such file is named, since it may be a
/// rank's damaged trace.
fn traces_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = in_folder(folder, has_json_ending)?.into_iter();
    let (traces, others): (Vec<_>, _) = files.partition(|file| import::is_trace(file));
    for other in others.iter().filter(|_| !traces.is_empty()) {
        say(format_args!("leaving out {other:?}, which is no trace"));
    }
    Ok(traces)
}
