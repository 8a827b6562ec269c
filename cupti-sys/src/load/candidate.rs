//! Decides whether one file is a CUPTI that will work here.

use std::error::Error;
use std::fs;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use object::{Architecture, Object, ObjectSymbol};

use crate::{CUPTI_SUCCESS, CUptiResult, Version};

/// From this release on, `cuptiGetVersion` needs the driver: 13.2 crashes without one, and later
/// ones return an error.
const NEEDS_DRIVER: Version = Version::new(13, 2);

/// A function that each of these releases was the first to export.
const FIRST_EXPORTS: [(&str, Version); 3] = [
    ("cuptiActivityGetStructSize", NEEDS_DRIVER),
    ("cuptiSubscribe_v2", Version::new(13, 0)),
    ("cuptiProfilerHostInitialize", Version::OLDEST),
];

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

/// Judges the file by its symbol table before it is loaded or called. Some
/// releases crash when called, and some cannot be unloaded again.
pub(super) fn load_if_usable(
    path: &Path,
    driver: Option<Version>,
) -> Result<(Library, Version), Refusal> {
    check(version_at_least(path)?, driver)?;

    let library = open(path)?;
    let mut number = 0;
    // SAFETY: the library exports CUPTI's functions, so this one has this type,
    // and `check` has ruled out the case in which it crashes.
    let status = unsafe {
        type GetVersion = unsafe extern "C" fn(*mut u32) -> CUptiResult;
        library
            .get::<GetVersion>("cuptiGetVersion")
            .map_err(unloadable)?(&mut number)
    };
    let version = Version::from_cupti(number);
    let verdict = match status {
        CUPTI_SUCCESS => check(version, driver),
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
    let elf = (object::File::parse(&*bytes).ok())
        .filter(|elf| elf.architecture() == Architecture::X86_64)
        .ok_or_else(|| Refusal::Unloadable("it is not a whole x86-64 library".into()))?;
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
