//! Finds the process's Python, and checks that its layout is a known one.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::sync::OnceLock;
use std::sync::atomic::{self, Ordering};

use super::generations;
use super::layout::{LAYOUTS, Layout, STATE_INTERPRETER, TYPE_BASIC_SIZE};
use crate::stacks::memory::{Direct, Memory};
use crate::{Error, Result, ffi};

/// None of these functions needs the GIL, or an interpreter that has started.
type GetVersion = extern "C" fn() -> *const c_char;
type GetState = extern "C" fn() -> *mut c_void;
type IsFinalizing = extern "C" fn() -> c_int;

static FOUND: OnceLock<Result<Option<Interpreter>>> = OnceLock::new();

#[derive(Debug)]
pub struct Interpreter {
    pub version: String,
    pub layout: &'static Layout,
    /// The addresses of `PyCode_Type`, `PyUnicode_Type` and `PyBytes_Type`.
    pub code_type: usize,
    pub string_type: usize,
    pub bytes_type: usize,
    thread_state: GetState,
    main_interpreter: GetState,
    is_finalizing: IsFinalizing,
}

impl Interpreter {
    /// No thread waits while another looks. That one needs the loader's lock, which a thread in a
    /// library's constructor holds.
    #[inline]
    pub fn find() -> &'static Result<Option<Self>> {
        FOUND.get().unwrap_or_else(|| {
            let found = Self::load();
            FOUND.get_or_init(|| found)
        })
    }

    /// Returns the interpreter, if the process has one that is known.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        Self::find().as_ref().ok()?.as_ref()
    }

    #[cold]
    fn load() -> Result<Option<Self>> {
        let Some(get_version) = symbol(c"Py_GetVersion") else {
            return Ok(None);
        };
        // SAFETY: that is the function's type, and its result is a static string.
        let description = unsafe {
            let get_version = mem::transmute::<*mut c_void, GetVersion>(get_version);
            ffi::string(get_version())
        };
        let mut version = description.split(' ').next().unwrap_or_default().to_owned();
        if description.contains("free-threading") {
            version += " (free-threaded)";
        }
        match Self::of_version(&version) {
            Some(python) => Ok(Some(python)),
            None => Err(Error::UnknownPython { version }),
        }
    }

    fn of_version(version: &str) -> Option<Self> {
        let layout = layout_of(version)?;
        let address = |name| Some(symbol(name)?.expose_provenance());
        let thread_state = symbol(c"PyGILState_GetThisThreadState")?;
        let main_interpreter = symbol(c"PyInterpreterState_Main")?;
        let is_finalizing = symbol(c"Py_IsFinalizing").or(symbol(c"_Py_IsFinalizing"))?;
        // SAFETY: those are the functions' types.
        let python = unsafe {
            Self {
                version: version.into(),
                layout,
                code_type: address(c"PyCode_Type")?,
                string_type: address(c"PyUnicode_Type")?,
                bytes_type: address(c"PyBytes_Type")?,
                thread_state: mem::transmute::<*mut c_void, GetState>(thread_state),
                main_interpreter: mem::transmute::<*mut c_void, GetState>(main_interpreter),
                is_finalizing: mem::transmute::<*mut c_void, IsFinalizing>(is_finalizing),
            }
        };
        // A build with larger object headers, such as one that traces references, fails this check.
        // SAFETY: a type object is far larger than this offset.
        let basic_size = unsafe { Direct::new() }.word(python.code_type + TYPE_BASIC_SIZE)?;
        if basic_size != layout.code.basic_size {
            return None;
        }
        keep_loaded(thread_state);
        keep_loaded(Self::load as *mut c_void);
        // SAFETY: the layout has been checked, and both libraries stay loaded.
        unsafe { generations::watch(python.code_type) };
        Some(python)
    }

    #[inline]
    pub fn is_finalizing(&self) -> bool {
        (self.is_finalizing)() != 0
    }

    /// Returns the address that Python has noted for the calling thread's `PyThreadState`. If another
    /// thread has deleted that state, the address is of freed memory.
    #[inline]
    pub fn own_thread_state(&self) -> Option<usize> {
        if self.is_finalizing() {
            return None;
        }
        let state = (self.thread_state)();
        (!state.is_null()).then(|| state.expose_provenance())
    }

    /// Returns whether the result of [`own_thread_state`](Self::own_thread_state) names the main
    /// interpreter and the calling thread. This is a plausibility check. A deleted state passes while
    /// it is untouched, and then has no frames. Once its memory is reused, it almost certainly fails.
    #[inline]
    pub fn is_intact(&self, state: usize) -> bool {
        // SAFETY: the state is alive, unless another thread has deleted it. The module's limits say
        // that this read then relies on malloc having kept the memory.
        let field = |offset| unsafe { Direct::new() }.word(state + offset);
        // SAFETY: the function has no preconditions.
        let thread = unsafe { libc::pthread_self() } as usize;
        field(STATE_INTERPRETER) == Some((self.main_interpreter)().addr())
            && field(self.layout.state_thread) == Some(thread)
    }

    /// Returns the address of the innermost frame of `state`, which is the calling thread's and
    /// [is intact](Self::is_intact).
    #[inline]
    pub fn own_top_frame(&self, state: usize) -> Option<usize> {
        let mut address = state;
        // As Python shuts down, it sets its flag and then frees the states of the threads that still
        // run. It leaves their frames alone. So a pointer is good if the flag is clear after the read.
        for offset in self.layout.top_frame {
            // SAFETY: the flag was clear a moment ago. If the state has been freed since, its bytes
            // are still in the heap, and what is read from them is thrown away.
            address = unsafe { Direct::new() }.word(address + offset)?;
            // Without this fence, aarch64 may read the flag first.
            atomic::fence(Ordering::Acquire);
            if address == 0 || self.is_finalizing() {
                return None;
            }
        }
        Some(address)
    }
}

/// Returns the layout of a final release or a release candidate, such as `3.12.3` or `3.14.0rc1`.
/// An alpha or a beta may have another.
fn layout_of(version: &str) -> Option<&'static Layout> {
    let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
    let suffix = patch.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let is_release =
        matches!(suffix, "" | "+") || suffix.starts_with("rc") && !suffix.contains(' ');
    let minor: u32 = minor.parse().ok().filter(|_| is_release)?;
    LAYOUTS.iter().find(|layout| layout.minor_version == minor)
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the lookup loads nothing.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// Keeps the library that holds `function` from being unloaded. A program is never unloaded anyway.
fn keep_loaded(function: *mut c_void) {
    let mut place = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: zeroes are a valid `Dl_info`. The library is loaded already, so no constructor runs.
    unsafe {
        if libc::dladdr(function, place.as_mut_ptr()) != 0 {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            libc::dlopen(place.assume_init().dli_fname, flags);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_with_a_known_layout_are_read() {
        let minor_of = |version| layout_of(version).map(|layout| layout.minor_version);
        let known = ["3.9.0", "3.12.3+", "3.14.0rc1"].map(minor_of);
        assert_eq!(known, [Some(9), Some(12), Some(14)]);
        for version in [
            "3.8.18",
            "3.15.1",
            "3.14.0a7",
            "3.13.1 (free-threaded)",
            "3.14.0rc1 (free-threaded)",
            "2.7.18",
            "",
        ] {
            assert_eq!(minor_of(version), None, "{version}");
        }
    }
}
