//! Identifies the file that a module was loaded from.
//!
//! Names are looked up long after a stack was taken. By then the program may have changed its
//! directory, or a plugin may have been built again.

use std::fs;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ModuleFile {
    pub path: Arc<str>,
    /// The file's length and the time of its last change, from while the module was loaded.
    version: Option<(u64, SystemTime)>,
}

impl ModuleFile {
    /// Returns the file that is mapped at `address`. `maps` is the text of `/proc/self/maps`, which
    /// has absolute paths, and adds a remark to that of a file which has been replaced.
    pub fn mapped_at(address: u64, maps: &str) -> Option<Self> {
        let path = maps.lines().find_map(|line| {
            let (start, rest) = line.split_once('-')?;
            let (end, rest) = rest.split_once(' ')?;
            let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).ok());
            let is_wanted = (start?..end?).contains(&address);
            is_wanted.then(|| rest.splitn(5, ' ').nth(4))?
        })?;
        Some(Self::new(path.trim_start()))
    }

    pub fn new(path: &str) -> Self {
        Self {
            path: path.into(),
            version: version_of(path),
        }
    }

    pub fn is_unchanged(&self) -> bool {
        self.version.is_some() && self.version == version_of(&self.path)
    }
}

fn version_of(path: &str) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_written_again_is_another() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("my plugin.so");
        fs::write(&path, "first").unwrap();
        let maps = format!(
            "1000-2000 r--p 0 00:00 0\n2000-3000 r--p 0 08:01 7    {}",
            path.display()
        );
        let file = ModuleFile::mapped_at(0x2040, &maps).unwrap();
        assert!(file.is_unchanged());
        fs::write(&path, "the second").unwrap();
        assert!(!file.is_unchanged());
        assert_ne!(ModuleFile::mapped_at(0x2000, &maps), Some(file));
    }
}
