//! Where a test ran, or some output was captured.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cupti_safe::{Device, Error, Library};
use serde::{Deserialize, Serialize};

use super::run_sh::run_sh;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub gpu: String,
    pub cupti: String,
    pub driver: String,
}

impl Place {
    pub fn here() -> Result<Self> {
        let cupti = match env::var_os("CUPTI_PATH") {
            // This CUPTI cannot be asked for its version, so its folder's name has to do.
            Some(path) if is_too_new() => {
                let name = Path::new(&path).file_name().unwrap_or(&path);
                name.to_string_lossy().replace("cupti-", "")
            }
            _ => Library::load()?.version().to_string(),
        };
        let gpu = match Device::get(0) {
            Err(Error::NoDriver | Error::NoGpu) => "no GPU".to_owned(),
            gpu => gpu?.name().to_owned(),
        };
        let driver =
            cupti_safe::driver_version().map_or("none".into(), |version| version.to_string());
        Ok(Self { gpu, cupti, driver })
    }

    /// Tries every folder before any is used, so that a typing error costs no run.
    pub fn of_each(folders: &[PathBuf]) -> Result<Vec<(&Path, Self)>> {
        let mut places = Vec::new();
        for folder in folders {
            // An empty CUPTI_PATH would count as none, and find another CUPTI.
            ensure!(folder.exists(), "{folder:?} does not exist");
            let output = run_sh(Some(folder))?.arg("--place").output()?;
            let error = String::from_utf8_lossy(&output.stderr);
            let error = error.trim_start_matches("Error: ").trim_end();
            ensure!(
                output.status.success(),
                "cannot run under {folder:?}: {error}"
            );
            places.push((&**folder, serde_json::from_slice(&output.stdout)?));
        }
        Ok(places)
    }
}

/// Returns whether the CUPTI that was chosen needs a newer driver.
pub fn is_too_new() -> bool {
    Library::load().is_err_and(|error| error.to_string().contains("too new for a driver"))
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { gpu, cupti, driver } = self;
        write!(f, "{gpu}, CUPTI {cupti}, driver for CUDA {driver}")
    }
}
