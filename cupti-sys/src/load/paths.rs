//! Reads paths from environment variables, from folders and from the memory map.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Returns the path in a variable. An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.into())
}

/// Returns what `folder` holds whose name starts with `prefix`, highest version first.
pub(super) fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.retain(|name| name.as_bytes().starts_with(prefix.as_bytes()));
    names.sort_by_cached_key(|name| (Reverse(numbers_in(name)), name.clone()));
    names.iter().map(|name| folder.join(name)).collect()
}

/// Returns the files that this process has mapped, in the order of their addresses.
pub(super) fn mapped_files() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    // In each line, the path is what follows the numbers.
    let path_in = |line: &[u8]| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        Some(PathBuf::from(OsStr::from_bytes(&line[start..])))
    };
    let mut files: Vec<_> = maps
        .split(|&byte| byte == b'\n')
        .filter_map(path_in)
        .collect();
    files.dedup();
    files
}

fn numbers_in(name: &OsStr) -> Vec<u64> {
    let name = name.to_string_lossy();
    let runs = name.split(|c: char| !c.is_ascii_digit());
    runs.filter_map(|digits| digits.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_by_number_not_by_letter() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        for name in ["cuda-9.2", "cuda-13.10", "cuda-13.9", "bin"] {
            fs::create_dir(folder.path().join(name))?;
        }
        let expected = ["cuda-13.10", "cuda-13.9", "cuda-9.2"].map(|name| folder.path().join(name));
        assert_eq!(entries(folder.path(), "cuda-"), expected);
        Ok(())
    }
}
