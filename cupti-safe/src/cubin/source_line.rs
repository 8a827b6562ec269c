//! Where an instruction came from.

use std::path::{Path, PathBuf};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub(super) path: PathBuf,
    pub(super) number: u32,
}

impl SourceLine {
    /// Returns where the file was when it was compiled. The file need not be there now.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the line's number, counted from 1.
    pub fn number(&self) -> u32 {
        self.number
    }
}
