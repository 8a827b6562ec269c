//! Naming and creating the file. Each `cuprof record` gets a file that no other cuprof has open.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Context, Result, bail, ensure};
use cuprof_agent::process::own_rank;
use tempfile::{NamedTempFile, TempPath};

use super::saved::{Saved, is_same_file, numbered_names};
use crate::export;
use crate::misuse::Misuse;
use crate::permissions::temporary_file_like;
use crate::terminal::say;

const IN_USE: &str =
    "another cuprof is recording to it. Choose another name, or put %r or %p in it";

/// A new file, which is removed again unless it is [kept](Self::keep).
///
/// The file is locked for as long as cuprof runs, so that another cuprof does not replace it.
#[derive(Debug)]
pub struct Output {
    file: NamedTempFile,
    /// The final path. An older file there is replaced only once the program has started.
    path: PathBuf,
    is_in_place: bool,
    /// The file to be replaced, which is locked until then.
    _old: Option<File>,
}

impl Output {
    pub fn create(pattern: Option<&Path>, may_replace: bool) -> Result<Self> {
        let path = match pattern {
            Some(pattern) => expand(pattern)?,
            None => unused_name()?,
        };
        refuse_name_of_export(&path)?;
        let output = Self::create_at(&path, may_replace);
        let output = output.with_context(|| format!("cannot create {path:?}"))?;
        // Some file systems have no locks. A recording that is replaced there is saved again.
        let _ = output.file.as_file().try_lock();
        Ok(output)
    }

    fn create_at(path: &Path, may_replace: bool) -> Result<Self> {
        let Ok(old) = path.symlink_metadata() else {
            let file = File::create_new(path)?;
            return Ok(Self {
                file: NamedTempFile::from_parts(file, TempPath::try_from_path(path)?),
                path: path.into(),
                is_in_place: true,
                _old: None,
            });
        };
        ensure!(old.is_file(), "it is not a regular file");
        ensure!(
            may_replace,
            "it exists. Add --force to replace it, or put %r or %p in the name"
        );
        let (mut builder, folder) = (tempfile::Builder::new(), path.with_file_name("."));
        Ok(Self {
            _old: lock(path)?,
            file: temporary_file_like(Some(&old), &mut builder, &folder)?,
            path: path.into(),
            is_in_place: false,
        })
    }

    pub fn file(&self) -> std::io::Result<File> {
        self.file.as_file().try_clone()
    }

    pub fn keep(self) -> Saved {
        let (file, mut temporary_path) = self.file.into_parts();
        temporary_path.disable_cleanup(true);
        if !self.is_in_place
            && let Err(error) = std::fs::rename(&temporary_path, &self.path)
        {
            say(format_args!("cannot replace {:?}: {error}", self.path));
            return Saved::new(temporary_path.to_path_buf(), file);
        }
        Saved::new(self.path, file)
    }
}

fn refuse_name_of_export(path: &Path) -> Result<()> {
    let recording = path.with_extension("cuprof");
    ensure!(
        export::Format::of(path).is_none(),
        Misuse(format!(
            "{path:?} is the name of an export, and this command writes a recording\n\
             Give -o {recording:?}, and then run: cuprof export {recording:?} -o {path:?}"
        ))
    );
    Ok(())
}

/// Fails if another cuprof holds the file. Returns `None` if this user cannot open the file.
fn lock(path: &Path) -> Result<Option<File>> {
    // NFS locks only a file that is open for writing.
    let file = File::options().write(true).open(path);
    let Ok(file) = file.or_else(|_| File::open(path)) else {
        return Ok(None);
    };
    let is_held = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    ensure!(!is_held && is_same_file(&file, path), IN_USE);
    Ok(Some(file))
}

pub fn host() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Returns a default name that no file has. In containers, runs can have the same host and process
/// id.
fn unused_name() -> Result<PathBuf> {
    numbered_names(&expand(Path::new("cuprof-%h-%r-%p.cuprof"))?)
        .find(|name| name.symlink_metadata().is_err())
        .context("no name is free")
}

fn expand(pattern: &Path) -> Result<PathBuf> {
    let (mut name, mut bytes) = (Vec::new(), pattern.as_os_str().as_bytes().iter());
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            name.push(byte);
            continue;
        }
        let value = match bytes.next() {
            Some(b'h') => host().replace('/', "_"),
            Some(b'r') => own_rank().unwrap_or(0).to_string(),
            Some(b'p') => process::id().to_string(),
            Some(b'%') => "%".into(),
            _ => bail!(Misuse(format!(
                "{pattern:?} has a % that is none of %h, %r, %p and %%"
            ))),
        };
        name.extend(value.bytes());
    }
    Ok(OsString::from_vec(name).into())
}
