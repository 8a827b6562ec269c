//! The CUDA driver's library.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::os::unix::Library;

use crate::functions::address_in;
use crate::{CUDA_SUCCESS, CUresult, MissingFunction, Version};

const FILE_NAME: &str = "libcuda.so.1";

/// The CUDA driver, with the few functions that a profiler needs for itself.
#[derive(Debug)]
pub struct Driver {
    library: Library,
    version: Version,
}

impl Driver {
    /// Returns the driver, or `None` if this machine has none. This does not initialize CUDA, so a
    /// driver is no promise of a GPU.
    pub fn load() -> Option<&'static Self> {
        static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Self::open).as_ref()
    }

    /// Returns the newest CUDA that the driver supports.
    #[doc(alias = "cuDriverGetVersion")]
    pub fn version(&self) -> Version {
        self.version
    }

    fn open() -> Option<Self> {
        type GetVersion = unsafe extern "C" fn(*mut c_int) -> CUresult;
        let mut number = 0;
        // SAFETY: the system's libcuda is trusted to be NVIDIA's, in which this
        // function has this type and needs no `cuInit`.
        let (library, status) = unsafe {
            let library = Library::new(FILE_NAME).ok()?;
            let status = library.get::<GetVersion>("cuDriverGetVersion").ok()?(&mut number);
            (library, status)
        };
        // The toolkit's link-time stub loads too, and fails every call.
        let version = Version::from_driver(number.try_into().ok()?);
        (status == CUDA_SUCCESS).then_some(Self { library, version })
    }

    pub(crate) fn address(&self, name: &'static str) -> Result<*mut c_void, MissingFunction> {
        address_in(&self.library, name)
            .ok_or_else(|| MissingFunction::new(name, Path::new(FILE_NAME), self.version))
    }
}
