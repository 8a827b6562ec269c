//! Finding the profilers to compare.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cupti_safe::{Device, Library};
use tempfile::TempDir;

use crate::setup::Setup;

/// Nsight Compute brings an nsys that can record, and keeps it off the `PATH`.
pub const NSIGHT_COMPUTE: &str = "/opt/nvidia/nsight-compute";

#[derive(Debug)]
pub struct Kit {
    pub cuprof: PathBuf,
    pub other_cuprof: Option<PathBuf>,
    pub count_only: PathBuf,
    /// The library that the count-only client opens, where the program has none.
    pub cupti: &'static Path,
    pub nsys: Option<PathBuf>,
    pub setup: Setup,
    pub gpu_mib: u64,
    scratch: TempDir,
}

impl Kit {
    pub fn find(cores: Option<String>, other: Option<PathBuf>, shorten: u32) -> Result<Self> {
        let cuprof = beside_us("cuprof")?;
        let count_only = beside_us("examples/libcount_only.so")?;
        // Each run has a folder of its own, where a relative path would lead nowhere.
        let whole = |path| fs::canonicalize(&path).with_context(|| format!("cannot find {path:?}"));
        let other_cuprof = other.map(whole).transpose()?;
        let (us, nsys) = (env::current_exe()?, find_nsys());
        let builds = [&us, &cuprof, &count_only].into_iter().chain(&other_cuprof);
        Ok(Self {
            setup: Setup::here(cores, builds, nsys.as_deref(), shorten)?,
            gpu_mib: Device::get(0)?.memory_bytes() >> 20,
            cupti: Library::load()?.path(),
            nsys,
            scratch: tempfile::tempdir()?,
            cuprof,
            other_cuprof,
            count_only,
        })
    }

    /// Returns the folder for programs and traces, which is removed at the end.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }
}

fn beside_us(name: &str) -> Result<PathBuf> {
    let path = env::current_exe()?.with_file_name(name);
    ensure!(
        path.is_file(),
        "{path:?} is missing: run the overhead that `make gpu-bundle` builds"
    );
    Ok(path)
}

fn find_nsys() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let releases = fs::read_dir(NSIGHT_COMPUTE).into_iter().flatten().flatten();
    let newest = releases.map(|release| release.path().join("host/target-linux-x64"));
    let folders = env::split_paths(&path).chain(newest.max());
    let nsys = folders
        .map(|folder| folder.join("nsys"))
        .find(|file| file.is_file())?;
    std::path::absolute(nsys).ok()
}
