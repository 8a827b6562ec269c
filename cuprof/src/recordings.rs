//! Which recordings the paths of a command line stand for.

use std::env;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use cuprof_format::is_recording;

use crate::terminal::say;

/// Returns `paths`, with each folder replaced by its recordings.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = in_folder(path)?;
            ensure!(
                !found.is_empty(),
                "the folder {path:?} has no recording: no name in it ends in .cuprof or .cuprof.gz"
            );
            files.extend(found);
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

/// Does what [`expand`] does. With no path, it takes the current folder's newest recording and says so.
pub fn expand_or_newest(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if !paths.is_empty() {
        return expand(paths);
    }
    let files = in_folder(Path::new("."))?;
    let newest = files.iter().max_by_key(|file| modified(file)).context(
        "this folder has no recording. Name one, or make one with: cuprof python train.py",
    )?;
    let newest = newest.strip_prefix(".")?;
    say(match files.len() {
        1 => format!("reading {newest:?}, the only recording in this folder"),
        count => format!("reading {newest:?}, the newest of {count} recordings in this folder"),
    });
    Ok(vec![newest.into()])
}

/// Returns whether `word` names recordings, and so no program. A folder called `python` does not.
pub fn are_named_by(word: impl AsRef<Path>) -> bool {
    let word = word.as_ref();
    if word.is_dir() {
        let path = env::var_os("PATH").unwrap_or_default();
        return !env::split_paths(&path).any(|folder| folder.join(word).is_file());
    }
    has_usual_ending(word) || is_file_of_one(word)
}

/// Returns whether `path` is a file that starts as a recording does. A pipe is not opened.
pub fn is_file_of_one(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(is_recording)
}

/// Returns the folder's recordings in the order of their names.
fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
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
    files.retain(|file| {
        has_usual_ending(file) && !file.is_dir() && !is_hidden(file) && !is_copy(file)
    });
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
