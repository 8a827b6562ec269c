//! The folders in which Python environments keep their packages.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::Library;

use super::paths::{entries, mapped_files, variable};
use crate::functions::address_in;

const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];

/// Returns the folders of the environments that the shell has activated, then those of
/// `pip install --user`, and last those of the environment that the tool is installed in.
pub(super) fn active_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let in_path = env::split_paths(&path).find(|folder| folder.join("python3").is_file());
    let prefixes = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        in_path.and_then(|bin| Some(bin.parent()?.to_owned())),
    ];

    let mut folders = Vec::new();
    for prefix in prefixes.into_iter().flatten() {
        folders.extend(package_folders(&prefix));
        folders.push(prefix);
    }
    let in_home = || Some(variable("HOME")?.join(".local"));
    if let Some(prefix) = variable("PYTHONUSERBASE").or_else(in_home) {
        folders.extend(package_folders(&prefix));
    }
    // pipx and uvx do not activate a tool's environment. The tool's file is in its `bin`.
    let tool = variable("CUDA_INJECTION64_PATH").or_else(|| env::current_exe().ok());
    if let Some(prefix) = tool.as_ref().and_then(|file| file.ancestors().nth(2)) {
        folders.extend(package_folders(prefix));
    }
    folders
}

/// Returns the folders of this process, if it is Python. Its environment need not be an activated
/// one.
pub(super) fn own_folders() -> Vec<PathBuf> {
    // Python exports its functions for its extensions, whatever the process calls itself.
    if address_in(&Library::this(), "Py_IsInitialized").is_none() {
        return Vec::new();
    }

    // The mapped files show where Python has loaded extensions from.
    let is_packages = |folder: &&Path| PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name));
    let packages_of = |file: &PathBuf| file.ancestors().find(is_packages).map(Path::to_owned);
    let mut folders: Vec<_> = mapped_files().iter().filter_map(packages_of).collect();
    folders.dedup();

    // A virtual environment's `bin/python` is a link, which only the command line names.
    let command = PathBuf::from(env::args_os().next().unwrap_or_default());
    let name = command.file_name().unwrap_or_default();
    if name.as_bytes().starts_with(b"python") {
        folders.extend(
            command
                .ancestors()
                .nth(2)
                .into_iter()
                .flat_map(package_folders),
        );
    }
    folders
}

fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    // Debian's own Python keeps pip's packages under /usr/local.
    let pythons = ["lib", "local/lib"].map(|lib| entries(&prefix.join(lib), "python3"));
    let inside = |python: PathBuf| PACKAGE_FOLDERS.map(|name| python.join(name));
    pythons.into_iter().flatten().flat_map(inside).collect()
}
