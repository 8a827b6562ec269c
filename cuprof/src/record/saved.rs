//! A recording that has its name. A job can delete that name, as when it clears its output folder,
//! but cuprof's descriptor keeps the contents.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::{env, iter};

use anyhow::{Context, Result};

use crate::permissions::temporary_file_like;
use crate::terminal::say;

#[derive(Debug)]
pub struct Saved {
    pub path: PathBuf,
    pub file: File,
    /// The same place as `path`, even if the current folder is deleted and made again.
    absolute_path: PathBuf,
}

impl Saved {
    pub fn new(path: PathBuf, file: File) -> Self {
        Self {
            absolute_path: path::absolute(&path).unwrap_or(path.clone()),
            path,
            file,
        }
    }

    /// Makes sure that `path` leads to the recording, and tells the user if the file had been moved
    /// or deleted. Call this only once the recording is finished: the job may be about to make the
    /// folder anew.
    pub fn recover(&mut self) -> Result<()> {
        if is_same_file(&self.file, &self.path) {
            return Ok(());
        }
        let old = self.path.clone();
        if let Some(path) = self.current_name() {
            say(format_args!("{old:?} has been moved to {path:?}"));
            self.path = path;
            return Ok(());
        }
        let name = old.file_name().unwrap_or_default();
        let copy = (self.copy_near(&self.absolute_path))
            .or_else(|_| self.copy_near(Path::new(name)))
            .or_else(|_| self.copy_near(&env::temp_dir().join(name)));
        *self = copy.with_context(|| format!("{old:?} was deleted, and cannot be saved again"))?;
        say(format_args!(
            "{old:?} was deleted or replaced while the command ran, so the recording is saved again as {:?}",
            self.path
        ));
        Ok(())
    }

    fn current_name(&self) -> Option<PathBuf> {
        let path = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd())).ok()?;
        // NFS gives a deleted file such a name until it is closed.
        let is_deleted = path.file_name()?.as_encoded_bytes().starts_with(b".nfs");
        (!is_deleted && is_same_file(&self.file, &path)).then_some(path)
    }

    /// Copies the recording to `wanted`, or to the first free name like it.
    fn copy_near(&self, wanted: &Path) -> io::Result<Self> {
        let folder = wanted.with_file_name(".");
        fs::create_dir_all(wanted.parent().unwrap_or(&folder))?;
        let model = self.file.metadata()?;
        let mut copy = temporary_file_like(Some(&model), &mut tempfile::Builder::new(), &folder)?;
        let _ = copy.as_file().try_lock();
        (&self.file).rewind()?;
        io::copy(&mut &self.file, copy.as_file_mut())?;
        for path in numbered_names(wanted) {
            match copy.persist_noclobber(&path) {
                Ok(file) => return Ok(Self::new(path, file)),
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    copy = taken.file
                }
                Err(failure) => return Err(failure.error),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

pub fn is_same_file(file: &File, path: &Path) -> bool {
    let id = |metadata: Metadata| (metadata.dev(), metadata.ino());
    matches!((file.metadata().map(id), path.metadata().map(id)), (Ok(ours), Ok(named)) if ours == named)
}

/// Returns `run.cuprof`, `run-2.cuprof`, `run-3.cuprof` and so on.
pub fn numbered_names(first: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = |number: u32| {
        let mut name = first.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{number}"));
        if let Some(extension) = first.extension() {
            name.extend([".".as_ref(), extension]);
        }
        first.with_file_name(name)
    };
    iter::once(first.to_owned()).chain((2..).map(numbered))
}
