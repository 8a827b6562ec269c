//! Where a test ran, or some output was captured.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use cupti_safe::{Device, Error, Library};
use serde::{Deserialize, Serialize};

use super::run_sh;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub gpu: String,
    pub cupti: String,
    pub driver: String,
}

impl Place {
    pub fn here() -> Result<Self> {
        let cupti = Library::load()?.version().to_string();
        let gpu = match Device::get(0) {
            Err(Error::NoDriver | Error::NoGpu) => "no GPU".to_owned(),
            gpu => gpu?.name().to_owned(),
        };
        let driver = cupti_safe::driver_version().map_or("none".into(), |it| it.to_string());
        Ok(Self { gpu, cupti, driver })
    }

    /// Tries every folder before any is used, so that a typing error costs no run. It
    /// leaves out those that the driver is too old for.
    pub fn of_each(folders: &[PathBuf]) -> Result<Vec<(&Path, Self)>> {
        let mut places = Vec::new();
        for folder in folders {
            // An empty CUPTI_PATH would count as none, and find another CUPTI.
            ensure!(folder.exists(), "{folder:?} does not exist");
            let output = run_sh(Some(folder))?.arg("--place").output()?;
            let error = String::from_utf8_lossy(&output.stderr);
            if output.status.success() {
                places.push((&**folder, serde_json::from_slice(&output.stdout)?));
            } else if error.contains("which is too new for a driver") {
                println!("Leaving out {folder:?}: it needs a newer driver.");
            } else {
                let error = error.trim_start_matches("Error: ").trim_end();
                bail!("cannot run under {folder:?}: {error}");
            }
        }
        ensure!(!places.is_empty(), "the driver takes none of these CUPTIs");
        Ok(places)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { gpu, cupti, driver } = self;
        write!(f, "{gpu}, CUPTI {cupti}, driver for CUDA {driver}")
    }
}
