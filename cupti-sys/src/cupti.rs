//! The loaded CUPTI.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use libloading::os::unix::Library;

use crate::functions::address_in;
use crate::load::{self, Found};
use crate::{LoadError, MissingFunction, Origin, Version};

/// CUPTI asks the system loader for these when counters are first used. In a
/// wheel the loader does not find them, unless they are loaded already.
const COUNTER_LIBRARIES: [&str; 2] = ["libnvperf_host.so", "libnvperf_target.so"];
/// The counter libraries take 200 MiB, so they are loaded for the first function that has none of
/// these prefixes.
const TRACING_FUNCTIONS: [&str; 16] = [
    "InitializeInjectionNvtx",
    "cuptiActivity",
    "cuptiEnableCallback",
    "cuptiEnableDomain",
    "cuptiGetCallbackName",
    "cuptiGetContextId",
    "cuptiGetDeviceId",
    "cuptiGetErrorMessage",
    "cuptiGetGraph",
    "cuptiGetResultString",
    "cuptiGetStreamId",
    "cuptiGetTimestamp",
    "cuptiGetVersion",
    "cuptiSetThreadIdType",
    "cuptiSubscribe",
    "cuptiUnsubscribe",
];

/// The process's one CUPTI. It is never unloaded: the driver keeps pointers into it.
#[derive(Debug)]
pub struct Cupti {
    library: Library,
    path: PathBuf,
    origin: Origin,
    version: Version,
    counter_libraries: Once,
    checkpoint_library: OnceLock<Option<Library>>,
    /// The addresses that `pin_function` has given.
    pinned: Mutex<BTreeMap<&'static str, usize>>,
}

impl Cupti {
    /// Loads the first usable CUPTI, looking in each [`Origin`] in turn. Later
    /// calls return the same one.
    ///
    /// A CUPTI is passed over if it is older than 11.8, if its major version is
    /// newer than the driver's, or if it is 13.2 or later and there is no driver.
    /// One before 12.6 cannot read counters, so it is taken only if the search finds no newer one,
    /// or if it is that of the running Python.
    ///
    /// A search that comes to one that is loaded already, or to a `CUPTI_PATH` that is set,
    /// ends there, with or without success.
    pub fn load() -> Result<&'static Self, LoadError> {
        static CUPTI: OnceLock<Cupti> = OnceLock::new();
        static SEARCHING: Mutex<()> = Mutex::new(());

        if let Some(cupti) = CUPTI.get() {
            return Ok(cupti);
        }
        let _searching = SEARCHING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cupti) = CUPTI.get() {
            return Ok(cupti);
        }
        let found = load::search()?;
        Ok(CUPTI.get_or_init(|| Self::new(found)))
    }

    /// Returns the library's release.
    #[doc(alias = "cuptiGetVersion")]
    pub fn version(&self) -> Version {
        self.version
    }

    /// Returns the library's file, with symbolic links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the step of the search that found the library.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Looks up one of the library's functions now, and returns its address if there is one.
    ///
    /// Functions are otherwise looked up at their first call. A tool that redirects CUPTI's
    /// symbols calls this first, so that its own calls still reach CUPTI.
    #[doc(hidden)]
    pub fn pin_function(&self, name: &'static str) -> Option<*mut c_void> {
        let address = self.find(&self.library, name)?;
        let mut pinned = self.pinned.lock().unwrap_or_else(PoisonError::into_inner);
        pinned.insert(name, address.expose_provenance());
        Some(address)
    }

    fn find(&self, library: &Library, name: &str) -> Option<*mut c_void> {
        let pinned = self.pinned.lock().unwrap_or_else(PoisonError::into_inner);
        let address = pinned.get(name).copied();
        drop(pinned);
        (address.map(std::ptr::with_exposed_provenance_mut)).or_else(|| address_in(library, name))
    }

    fn new(found: Found) -> Self {
        let cupti = Self {
            library: found.library,
            path: found.path,
            origin: found.origin,
            version: found.version,
            counter_libraries: Once::new(),
            checkpoint_library: OnceLock::new(),
            pinned: Mutex::default(),
        };
        if cupti.version > Version::NEWEST {
            // `eprintln!` would panic if stderr were closed.
            let _ = writeln!(
                std::io::stderr(),
                "warning: CUPTI {} is newer than {}, the last that this program knows; \
                 what it added will not be read",
                cupti.version,
                Version::NEWEST
            );
        }
        cupti
    }

    fn open_sibling(&self, name: &str) -> Option<Library> {
        load::open(&self.path.with_file_name(name)).ok()
    }

    pub(crate) fn address(&self, name: &'static str) -> Result<*mut c_void, MissingFunction> {
        let is_for_tracing = TRACING_FUNCTIONS
            .iter()
            .any(|prefix| name.starts_with(prefix));
        // `cuptiActivityEnableHWTrace` traces with the counters' hardware.
        if !is_for_tracing || name == "cuptiActivityEnableHWTrace" {
            // A function that needs the libraries reports their absence.
            let open = || std::mem::forget(COUNTER_LIBRARIES.map(|file| self.open_sibling(file)));
            self.counter_libraries.call_once(open);
        }
        let library = if name.starts_with("cuptiCheckpoint") {
            let open = || self.open_sibling("libcheckpoint.so");
            self.checkpoint_library.get_or_init(open).as_ref()
        } else {
            Some(&self.library)
        };
        library
            .and_then(|library| self.find(library, name))
            .ok_or_else(|| MissingFunction::new(name, &self.path, self.version))
    }
}
