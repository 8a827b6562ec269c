//! Where an export goes. A file gets its name only when it is whole, since viewers open a cut one
//! without a word.

use std::fs::{self, File, Metadata};
use std::io::{self, Stdout, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;

use crate::os::signals;
use crate::permissions::temporary_file_like;
use cuprof_analysis::Input;
use cuprof_format::is_recording;

#[derive(Debug)]
pub enum Destination {
    Stdout(Stdout),
    File {
        partial: NamedTempFile,
        path: PathBuf,
        may_replace: bool,
    },
}

impl Destination {
    pub fn open(path: &Path, may_replace: bool) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout(io::stdout()));
        }
        let old = replaced_file(path, may_replace)?;
        let (folder, name) = (
            path.with_file_name("."),
            path.as_os_str().as_encoded_bytes(),
        );
        ensure!(
            !name.ends_with(b"/"),
            "it has to name a file, and not a folder"
        );
        ensure!(folder.is_dir(), "its folder does not exist");
        let mut builder = tempfile::Builder::new();
        builder.prefix("cuprof-export-").suffix(".partial");
        let partial = temporary_file_like(old.as_ref(), &mut builder, &folder)?;
        let place = partial.path().to_owned();
        signals::before_dying(move || drop(fs::remove_file(place)))?;
        Ok(Self::File {
            partial,
            path: path.into(),
            may_replace,
        })
    }

    pub fn writer(&mut self) -> &mut (dyn Write + Send) {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::File { partial, .. } => partial.as_file_mut(),
        }
    }

    /// Gives a file its name, and returns its size.
    pub fn keep(self) -> Result<Option<u64>> {
        let Self::File {
            partial,
            path,
            may_replace,
        } = self
        else {
            return Ok(None);
        };
        let file = if may_replace {
            partial.persist(path)
        } else {
            partial.persist_noclobber(path)
        };
        Ok(Some(file.map_err(io::Error::from)?.metadata()?.len()))
    }
}

/// Returns the file that an export to `path` would replace, or an error if it must not.
pub fn replaced_file(path: &Path, may_replace: bool) -> Result<Option<Metadata>> {
    let old = path.symlink_metadata().ok();
    if let Some(old) = &old {
        ensure!(
            old.is_file(),
            "it is not a regular file. For a pipe, give -o -"
        );
        ensure!(
            !File::open(path).is_ok_and(is_recording),
            "it is a recording, which an export never replaces"
        );
        ensure!(may_replace, "it exists. Add --force to replace it");
    }
    Ok(old)
}

/// Refuses to write over one of the files that are being exported, even under `--force`.
pub fn ensure_is_no_input(path: &Path, inputs: &[Input]) -> Result<()> {
    let Ok(place) = path.canonicalize() else {
        return Ok(());
    };
    let is_there = |input: &Input| input.path.canonicalize().is_ok_and(|other| other == place);
    ensure!(
        !inputs.iter().any(is_there),
        "cannot create {path:?}: it is a recording or a trace that is being exported"
    );
    Ok(())
}
