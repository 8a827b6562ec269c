//! Turns C declarations into methods that look their function up at run time.

use std::ffi::c_void;
use std::path::{Path, PathBuf};

use libloading::os::unix::Library;

use crate::Version;

/// The loaded library lacks a function, usually because it is too old.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{} (version {version}) has no function {function}", library.display())]
pub struct MissingFunction {
    function: &'static str,
    library: PathBuf,
    version: Version,
}

impl MissingFunction {
    pub(crate) fn new(function: &'static str, library: &Path, version: Version) -> Self {
        let library = library.to_owned();
        Self {
            function,
            library,
            version,
        }
    }

    /// Returns the function's C name.
    pub fn function(&self) -> &'static str {
        self.function
    }
}

/// Returns the address of the symbol `name`, or `None` if there is no such symbol.
pub(crate) fn address_in(library: &Library, name: &str) -> Option<*mut c_void> {
    // SAFETY: the symbol is only taken as an address.
    let symbol = unsafe { library.get::<*mut c_void>(name) }.ok()?;
    Some(symbol.into_raw()).filter(|address| !address.is_null())
}

/// The library type has to have one value per process, never unloaded, with a
/// method `address(name)`: each address is cached in a static.
macro_rules! functions {
    (
        impl $library:ident;
        $(pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $status:ty;)*
    ) => {
        /// The C functions. Each is as unsafe as its C original, and returns that
        /// function's status, or an error if this library lacks it.
        impl $library {$(
            #[inline]
            pub unsafe fn $name(
                &self,
                $($argument: $type),*
            ) -> Result<$status, $crate::MissingFunction> {
                use ::std::sync::atomic::{AtomicPtr, Ordering};
                type Function = unsafe extern "C" fn($($type),*) -> $status;
                static ADDRESS: AtomicPtr<::std::ffi::c_void> =
                    AtomicPtr::new(::std::ptr::null_mut());

                let mut address = ADDRESS.load(Ordering::Acquire);
                if address.is_null() {
                    address = self.address(stringify!($name))?;
                    ADDRESS.store(address, Ordering::Release);
                }
                // SAFETY: the header gives the symbol this type, the library
                // stays loaded, and the caller answers for the arguments.
                Ok(unsafe { ::std::mem::transmute::<_, Function>(address)($($argument),*) })
            }
        )*}
    };
}
