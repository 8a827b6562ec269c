//! A file that the user has named.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use cuprof_format::Recording;

/// A recording, or another tool's trace together with the recording that was made of it.
#[derive(Clone, Debug)]
pub struct Input {
    pub path: PathBuf,
    import: Option<Arc<File>>,
}

impl Input {
    pub fn recording(path: impl Into<PathBuf>) -> Self {
        let (path, import) = (path.into(), None);
        Self { path, import }
    }

    pub fn imported(path: PathBuf, recording: File) -> Self {
        let import = Some(Arc::new(recording));
        Self { path, import }
    }

    pub fn open(&self) -> Result<Recording> {
        let Some(import) = &self.import else {
            return Ok(Recording::open(&self.path)?);
        };
        let mut recording = Recording::from_file(import.try_clone()?, &self.path)?;
        recording.bytes = self.path.metadata()?.len();
        Ok(recording)
    }

    /// Returns the size of the recording, or 0 if that cannot be found.
    pub fn bytes(&self) -> u64 {
        let metadata = match &self.import {
            Some(import) => import.metadata(),
            None => self.path.metadata(),
        };
        metadata.map_or(0, |metadata| metadata.len())
    }
}
