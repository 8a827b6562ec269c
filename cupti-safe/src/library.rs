//! Which CUPTI and which driver are in use.

use std::path::Path;

use cupti_sys::{Cupti, Driver};

use crate::{Error, Origin, Result, Version};

/// The CUPTI that this process uses.
///
/// ```no_run
/// let cupti = cupti_safe::Library::load()?;
/// println!("CUPTI {} from {}", cupti.version(), cupti.path().display());
/// # Ok::<(), cupti_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Library(&'static Cupti);

impl Library {
    /// Finds and loads CUPTI, unless that has happened already. Everything that
    /// needs CUPTI does this too, so call it only to ask about the library.
    pub fn load() -> Result<Self> {
        Ok(Self(Cupti::load()?))
    }

    /// Returns the library's release.
    #[doc(alias = "cuptiGetVersion")]
    pub fn version(&self) -> Version {
        self.0.version()
    }

    /// Returns CUPTI's own number for its version, which also tells a release's updates apart: 27
    /// is 12.9, and 130001 is 13.0 Update 1.
    #[doc(alias = "CUPTI_API_VERSION")]
    pub fn api_version(&self) -> Result<u32> {
        let mut number = 0;
        // SAFETY: `number` is a place for the answer.
        unsafe { cupti!(cuptiGetVersion(&mut number)) }.map(|()| number)
    }

    /// Returns the library's file.
    pub fn path(&self) -> &'static Path {
        self.0.path()
    }

    /// Returns the step of the search that found the library.
    pub fn origin(&self) -> Origin {
        self.0.origin()
    }

    /// Fails unless this is release `needed` or later.
    pub(crate) fn require(&self, needed: Version, feature: impl FnOnce() -> String) -> Result<()> {
        if self.version() >= needed {
            return Ok(());
        }
        Err(Error::TooOld {
            feature: feature(),
            needed,
            found: self.version(),
            path: self.path().to_owned(),
        })
    }
}

/// Returns the newest CUDA that the driver supports, or `None` if there is no driver.
#[doc(alias = "cuDriverGetVersion")]
pub fn driver_version() -> Option<Version> {
    Driver::load().map(Driver::version)
}
