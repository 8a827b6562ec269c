//! Where a capture comes from.

use std::path::PathBuf;
use std::{env, fmt};

use serde::{Deserialize, Serialize};

use crate::{Device, Library};

/// The program and the machine that saved a capture. It prints as a phrase, such as
/// `first_trace on NVIDIA H100 80GB HBM3, with CUPTI 13.0`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    program: String,
    gpus: Vec<String>,
    cupti: Option<String>,
}

impl Provenance {
    /// Describes this process. Records that were made up may be saved where there is no GPU.
    pub(super) fn here() -> Self {
        let path = PathBuf::from(env::args_os().next().unwrap_or_default());
        let gpus = Device::all().unwrap_or_default();
        Self {
            program: (path.file_name().unwrap_or_default().to_string_lossy()).into_owned(),
            gpus: gpus.iter().map(|gpu| gpu.name().to_owned()).collect(),
            cupti: (Library::load().ok()).map(|cupti| cupti.version().to_string()),
        }
    }

    /// Returns the name of the program's file, without its folder.
    pub fn program(&self) -> &str {
        &self.program
    }

    /// Returns the names of the GPUs that the program could see, in CUDA's order.
    pub fn gpus(&self) -> &[String] {
        &self.gpus
    }

    /// Returns the release of CUPTI, such as `13.0`, or `None` if the machine had none.
    pub fn cupti(&self) -> Option<&str> {
        self.cupti.as_deref()
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match &self.gpus[..] {
            [] => format!("{} on a machine with no GPU", self.program),
            gpus => format!("{} on {}", self.program, gpus.join(" and ")),
        };
        if let Some(cupti) = &self.cupti {
            text += &format!(", with CUPTI {cupti}");
        }
        // The text comes from a file, and must not steer the terminal.
        f.pad(&text.replace(char::is_control, " "))
    }
}
