//! Where an instruction came from.

use std::path::{Path, PathBuf};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub(super) path: PathBuf,
    pub(super) number: u32,
}

/// A path with one of these parts is a header of CUDA's or of the system's, or an installed package's file.
const LIBRARY_PATHS: [&str; 6] = [
    "-linux/include/",
    "/cuda/include/",
    "/usr/include/",
    "/site-packages/",
    "/dist-packages/",
    "__nv_nvrtc_builtin",
];

impl SourceLine {
    pub(super) fn is_in_library(&self) -> bool {
        let path = self.path.to_string_lossy();
        LIBRARY_PATHS.iter().any(|part| path.contains(part))
    }

    /// Returns where the file was when it was compiled. The file need not be there now.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the line's number, counted from 1.
    pub fn number(&self) -> u32 {
        self.number
    }
}
