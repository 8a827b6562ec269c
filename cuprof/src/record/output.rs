//! Naming and creating the file. Each `cuprof record` gets one that no other has open.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Context, Result, bail, ensure};
use tempfile::{NamedTempFile, TempPath};

use crate::misuse::Misuse;
use crate::process::own_rank;
use crate::terminal::say;

/// A new file, which is removed again unless it is [kept](Self::keep).
#[derive(Debug)]
pub struct Output {
    file: NamedTempFile,
    /// Where it is to be. The file of that name is replaced only once the program has started.
    path: PathBuf,
    is_in_place: bool,
}

impl Output {
    pub fn create(pattern: Option<&Path>, may_replace: bool) -> Result<Self> {
        let path = match pattern {
            Some(pattern) => expand(pattern)?,
            None => unused_name()?,
        };
        let create = || match path.symlink_metadata() {
            Err(_) => {
                let file = File::create_new(&path)?;
                Ok((
                    NamedTempFile::from_parts(file, TempPath::try_from_path(&path)?),
                    true,
                ))
            }
            Ok(old) => {
                ensure!(old.is_file(), "it is not a regular file");
                ensure!(
                    may_replace,
                    "it exists. Add --force to replace it, or put %r or %p in the name"
                );
                let mut builder = tempfile::Builder::new();
                builder.permissions(Permissions::from_mode(0o666));
                Ok((builder.tempfile_in(path.with_file_name("."))?, false))
            }
        };
        let (file, is_in_place) = create().with_context(|| format!("cannot create {path:?}"))?;
        Ok(Self {
            file,
            path,
            is_in_place,
        })
    }

    pub fn file(&self) -> std::io::Result<File> {
        self.file.as_file().try_clone()
    }

    pub fn keep(self) -> (PathBuf, File) {
        let (file, mut place) = self.file.into_parts();
        place.disable_cleanup(true);
        if !self.is_in_place
            && let Err(error) = std::fs::rename(&place, &self.path)
        {
            say(format_args!("cannot replace {:?}: {error}", self.path));
            return (place.to_path_buf(), file);
        }
        (self.path, file)
    }
}

pub fn host() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// In containers, runs can have the same host and process id.
fn unused_name() -> Result<PathBuf> {
    let stem = expand(Path::new("cuprof-%h-%r-%p"))?;
    let mut names = (1..).map(|attempt| match attempt {
        1 => PathBuf::from(format!("{}.cuprof", stem.display())),
        _ => PathBuf::from(format!("{}-{attempt}.cuprof", stem.display())),
    });
    names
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
