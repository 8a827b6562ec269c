//! Decides whether one file is a CUPTI that will work here.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use object::{Architecture, Object, ObjectSymbol};

use crate::{CUPTI_SUCCESS, CUptiResult, Version};

/// From this release on, `cuptiGetVersion` needs the driver: 13.2 crashes without one, and later
/// ones return an error.
const NEEDS_DRIVER: Version = Version::new(13, 2);

/// A symbol that each of these releases was the first to export. The last two are the names of
/// symbol versions, which stay even where a package has renamed the file.
const FIRST_EXPORTS: [(&str, Version); 6] = [
    ("cuptiActivityGetStructSize", NEEDS_DRIVER),
    ("cuptiSubscribe_v2", Version::new(13, 0)),
    ("cuptiProfilerHostInitialize", Version::OLDEST_WITH_COUNTERS),
    ("cuptiGetGlobalCallbackState", Version::new(12, 1)),
    ("libcupti.so.12", Version::new(12, 0)),
    ("libcupti.so.11.8", Version::OLDEST),
];

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: (Architecture, &str) = (Architecture::X86_64, "x86-64");
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: (Architecture, &str) = (Architecture::Aarch64, "aarch64");

/// Why a file was passed over.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("cannot be loaded: {0}")]
    Unloadable(String),
    #[error("is not CUPTI")]
    NotCupti,
    #[error(
        "is older than CUPTI {}, the oldest that is supported",
        Version::OLDEST
    )]
    TooOld,
    #[error("is CUPTI {major}, which is too new for a driver for CUDA {driver}")]
    NewerThanDriver { major: u32, driver: Version },
    #[error("is CUPTI {NEEDS_DRIVER} or later, which needs an NVIDIA driver, and there is none")]
    NeedsDriver,
    #[error("does not tell its version (cuptiGetVersion returned {0})")]
    NoVersion(u32),
}

/// A file whose symbol table shows a CUPTI that suits the driver.
pub(super) struct Candidate {
    pub path: PathBuf,
    /// The symbols show that the file is this release or a later one.
    at_least: Version,
    driver: Option<Version>,
}

impl Candidate {
    /// Judges the file by its symbol table, without loading it. Some releases crash when called,
    /// and some cannot be unloaded again.
    pub fn inspect(path: &Path, driver: Option<Version>) -> Result<Self, Refusal> {
        let at_least = version_at_least(path)?;
        check(at_least, driver)?;
        Ok(Self {
            path: path.to_owned(),
            at_least,
            driver,
        })
    }

    pub fn has_counters(&self) -> bool {
        self.at_least >= Version::OLDEST_WITH_COUNTERS
    }

    pub fn load(&self) -> Result<(Library, Version), Refusal> {
        let library = open(&self.path)?;
        let mut number = 0;
        // SAFETY: the library exports CUPTI's functions, so this one has this type,
        // and `inspect` has ruled out the case in which it crashes.
        let status = unsafe {
            type GetVersion = unsafe extern "C" fn(*mut u32) -> CUptiResult;
            library
                .get::<GetVersion>("cuptiGetVersion")
                .map_err(unloadable)?(&mut number)
        };
        let version = match Version::from_cupti(number) {
            // Only their symbols tell 12.0 and 12.1 from 11.8.
            Version::OLDEST => self.at_least,
            reported => reported,
        };
        let verdict = match status {
            CUPTI_SUCCESS => check(version, self.driver),
            _ => Err(Refusal::NoVersion(status.0)),
        };
        match verdict {
            Ok(()) => Ok((library, version)),
            Err(refusal) => {
                // The library has been called, so it may have hooked itself into the driver.
                std::mem::forget(library);
                Err(refusal)
            }
        }
    }
}

fn check(cupti: Version, driver: Option<Version>) -> Result<(), Refusal> {
    let major = cupti.major();
    match driver {
        _ if cupti < Version::OLDEST => Err(Refusal::TooOld),
        Some(driver) if major > driver.major() => Err(Refusal::NewerThanDriver { major, driver }),
        None if cupti >= NEEDS_DRIVER => Err(Refusal::NeedsDriver),
        _ => Ok(()),
    }
}

fn version_at_least(path: &Path) -> Result<Version, Refusal> {
    let bytes = fs::read(path).map_err(unloadable)?;
    let (architecture, name) = ARCHITECTURE;
    let elf = (object::File::parse(&*bytes).ok())
        .filter(|elf| elf.architecture() == architecture)
        .ok_or_else(|| Refusal::Unloadable(format!("it is not a whole {name} library")))?;
    let exports = |name: &str| {
        let mut symbols = elf.dynamic_symbols();
        symbols.any(|symbol| !symbol.is_undefined() && symbol.name() == Ok(name))
    };

    if !exports("cuptiGetVersion") {
        return Err(Refusal::NotCupti);
    }
    let first_export = FIRST_EXPORTS.iter().find(|(name, _)| exports(name));
    first_export
        .map(|(_, version)| *version)
        .ok_or(Refusal::TooOld)
}

/// Opens CUPTI or a library that comes with it.
pub(crate) fn open(path: &Path) -> Result<Library, Refusal> {
    // SAFETY: loading runs the library's constructors. The user's environment
    // names this file as part of CUPTI, and is trusted as LD_LIBRARY_PATH is.
    unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL) }.map_err(unloadable)
}

fn unloadable(error: impl Error) -> Refusal {
    // libloading keeps the loader's own words in the source.
    Refusal::Unloadable(error.source().unwrap_or(&error).to_string())
}
