//! Keeps `uvx cuprof python train.py` from running the wrong Python.
//!
//! uvx installs cuprof in an environment of its own, and puts that environment first in `PATH`.
//! The Python there has none of the job's packages.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

/// Returns the user's own `PATH`, if uvx has put an environment with nothing but cuprof before it.
/// An environment with other packages, as from `uvx --with torch`, is meant for the job.
pub fn users_path(own_file: &Path) -> Option<OsString> {
    env::var_os("UV")?;
    let path = env::var_os("PATH")?;
    let mut folders = env::split_paths(&path);
    let bin = folders.next()?.canonicalize().ok()?;
    let environment = bin.parent()?;
    // `uv run` activates the project's environment, which is the user's own.
    let active = env::var_os("VIRTUAL_ENV").and_then(|folder| fs::canonicalize(folder).ok());
    let is_for_cuprof = own_file.parent() == Some(&bin)
        && active.as_deref() != Some(environment)
        && has_only_cuprof(environment)?;
    is_for_cuprof.then(|| env::join_paths(folders).ok())?
}

/// Returns `None` if `environment` is no virtual environment.
fn has_only_cuprof(environment: &Path) -> Option<bool> {
    environment.join("pyvenv.cfg").metadata().ok()?;
    let python = fs::read_dir(environment.join("lib")).ok()?.next()?.ok()?;
    let packages = fs::read_dir(python.path().join("site-packages")).ok()?;
    let mut names = packages.flatten().map(|entry| entry.file_name());
    Some(names.all(|name| {
        let name = name.to_string_lossy();
        let is_ours = name.starts_with("cuprof-") || name.starts_with("nvidia_cuda_cupti");
        is_ours || !name.ends_with(".dist-info")
    }))
}
