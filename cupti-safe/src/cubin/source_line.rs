//! Where an instruction came from.

use std::path::{Path, PathBuf};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub(super) path: PathBuf,
    pub(super) number: u32,
}

impl SourceLine {
    /// Where the file was when it was compiled. It need not be there now.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Which line it is, counted from 1.
    pub fn number(&self) -> u32 {
        self.number
    }
}
