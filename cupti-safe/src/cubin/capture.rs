//! Keeps the cubins that a program loads.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::{Address, Cubin, SourceLine};
use crate::callback::{Module, ModuleChange, ModuleWatch};
use crate::{Error, Result, ffi};

/// Copies each module's cubin as the driver loads it. For PTX, that is the only
/// way to get at the machine code.
///
/// Start the capture before the program loads its modules. CUPTI cannot list those that are there
/// already.
#[derive(Debug)]
#[must_use = "dropping it stops the capture"]
#[doc(alias = "CUPTI_CBID_RESOURCE_MODULE_LOADED")]
pub struct ModuleCapture {
    watch: ModuleWatch,
    found: Arc<Mutex<Cubins>>,
}

impl ModuleCapture {
    /// Starts copying, in every context.
    pub fn start() -> Result<Self> {
        Self::start_where(|_| true)
    }

    /// Starts copying only the cubins that have line information. Those of cuBLAS and PyTorch have
    /// none, and are large.
    pub fn start_with_line_info() -> Result<Self> {
        Self::start_where(|module| module.has_line_info())
    }

    fn start_where(is_wanted: fn(&Module) -> bool) -> Result<Self> {
        let found = Arc::new(Mutex::new(Cubins {
            cubins: Vec::new(),
            failures: Vec::new(),
        }));
        let shared = found.clone();
        let watch = ModuleWatch::changes(move |change, module| {
            if change == ModuleChange::Loaded && is_wanted(&module) {
                let cubin = Cubin::new(module.cubin());
                ffi::lock(&shared).add(cubin);
            }
        })?;
        Ok(Self { watch, found })
    }

    /// Returns the cubins so far, also those that have been unloaded since.
    pub fn cubins(&self) -> Cubins {
        ffi::lock(&self.found).clone()
    }

    /// Stops copying, and returns the cubins.
    pub fn finish(self) -> Result<Cubins> {
        self.watch.finish()?;
        Ok(ffi::lock(&self.found).clone())
    }
}

/// The cubins that a program loaded. A cubin that was loaded twice is here once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SavedCubins", from = "SavedCubins")]
pub struct Cubins {
    cubins: Vec<Cubin>,
    failures: Vec<Error>,
}

impl Cubins {
    fn add(&mut self, cubin: Result<Cubin>) {
        match cubin {
            Ok(cubin) if self.iter().any(|other| other.bytes() == cubin.bytes()) => {}
            Ok(cubin) => self.cubins.push(cubin),
            Err(error) => self.failures.push(error),
        }
    }

    /// Returns the cubins, in the order in which they were loaded.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Cubin> {
        self.cubins.iter()
    }

    /// Returns why other cubins could not be kept, one error for each.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// Returns the cubin that an instruction is in. It is an error if two could be meant: builds of
    /// one kernel that hardly differ can have the same CRC.
    pub fn get(&self, address: &Address) -> Result<&Cubin> {
        let could_be_meant = |cubin: &&Cubin| {
            let mut functions = cubin.functions().iter();
            cubin.crc() == address.cubin
                && functions.any(|function| function.name() == address.function)
        };
        let function = || address.function.clone();
        match self.iter().filter(could_be_meant).collect::<Vec<_>>()[..] {
            [cubin] => Ok(cubin),
            [] => Err(Error::CubinNotCaptured {
                function: function(),
            }),
            _ => Err(Error::CubinAmbiguous {
                function: function(),
            }),
        }
    }

    /// Finds the instruction's cubin, and [its line](Cubin::source_line) in that cubin.
    pub fn source_line(&self, address: &Address) -> Result<Option<SourceLine>> {
        self.get(address)?
            .source_line(&address.function, address.offset)
    }
}

/// Cubins in a capture. Each failure is saved as text, and loads as an [`Error::BadCubin`].
#[derive(Serialize, Deserialize)]
struct SavedCubins {
    cubins: Vec<Cubin>,
    failures: Vec<String>,
}

impl From<Cubins> for SavedCubins {
    fn from(Cubins { cubins, failures }: Cubins) -> Self {
        let reason = |failure| match failure {
            Error::BadCubin { reason } => reason,
            other => other.to_string(),
        };
        let failures = failures.into_iter().map(reason).collect();
        Self { cubins, failures }
    }
}

impl From<SavedCubins> for Cubins {
    fn from(SavedCubins { cubins, failures }: SavedCubins) -> Self {
        let failure = |reason| Error::BadCubin { reason };
        let failures = failures.into_iter().map(failure).collect();
        Self { cubins, failures }
    }
}
