//! Opening CUPTI, and calling it.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::{env, ptr};

use anyhow::{Context, Result, ensure};
use cupti_safe::{Api, Functions};
use cupti_sys::*;
use libloading::os::unix::{Library, RTLD_LAZY};
use nix::libc::RTLD_NOLOAD;

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Looks up a function of CUPTI's, which has to have these parameters. Each use looks it up once.
macro_rules! find {
    ($name:ident($($parameter:ty),* $(,)?)) => {{
        type Function = unsafe extern "C" fn($($parameter),*) -> CUptiResult;
        static FOUND: std::sync::OnceLock<Function> = std::sync::OnceLock::new();
        match FOUND.get() {
            Some(&function) => function,
            None => {
                let function = *$crate::cupti::library()?.get::<Function>(stringify!($name))?;
                *FOUND.get_or_init(|| function)
            }
        }
    }};
}

/// Opens the CUPTI that the program has loaded, as cuprof would, or else `CUPTI_PATH`.
pub fn open() -> Result<()> {
    // SAFETY: with this flag nothing is loaded.
    let loaded = |name| unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD) };
    let library = match loaded("libcupti.so.13").or_else(|_| loaded("libcupti.so.12")) {
        Ok(library) => library,
        Err(_) => {
            let path = env::var_os("CUPTI_PATH").context("CUPTI_PATH is not set")?;
            // SAFETY: `overhead` names the CUPTI that it has loaded itself.
            unsafe { Library::new(path) }?
        }
    };
    LIBRARY.get_or_init(|| library);
    Ok(())
}

pub fn library() -> Result<&'static Library> {
    LIBRARY.get().context("CUPTI is not open")
}

#[track_caller]
pub fn check(status: CUptiResult) -> Result<()> {
    let place = std::panic::Location::caller();
    ensure!(status == CUPTI_SUCCESS, "{status:?} at {place}");
    Ok(())
}

/// Checks a switch of one function. A CUPTI that is newer than the driver refuses the functions that
/// the driver lacks, which is no error.
#[track_caller]
pub fn check_function_switch(status: CUptiResult) -> Result<()> {
    match status {
        CUPTI_ERROR_INVALID_PARAMETER => Ok(()),
        status => check(status),
    }
}

pub fn flush(flags: u32) -> Result<()> {
    // SAFETY: the parameter is as in the bindings.
    check(unsafe { find!(cuptiActivityFlushAll(u32))(flags) })
}

pub fn domain_of(api: Api) -> CUpti_CallbackDomain {
    match api {
        Api::Driver => CUPTI_CB_DOMAIN_DRIVER_API,
        _ => CUPTI_CB_DOMAIN_RUNTIME_API,
    }
}

/// Returns the ids of the functions that cuprof records by default.
pub fn wanted_functions(api: Api) -> Result<Vec<CUpti_CallbackId>> {
    let wanted = Functions::launches()
        | Functions::copies()
        | Functions::memsets()
        | Functions::allocations()
        | Functions::waits()
        | Functions::preparations()
        | Functions::host_functions();
    let domain = domain_of(api);
    let mut ids = Vec::new();
    // SAFETY: the parameters are as in the bindings. A name is a string of CUPTI's, which is never
    // unloaded.
    unsafe {
        let get_name = find!(cuptiGetCallbackName(CUpti_CallbackDomain, u32, *mut *const c_char));
        for id in 1..2048 {
            let mut name = ptr::null();
            if get_name(domain, id, &mut name) == CUPTI_SUCCESS
                && !name.is_null()
                && wanted.contains(api, CStr::from_ptr(name).to_str()?)
            {
                ids.push(id);
            }
        }
    }
    Ok(ids)
}

/// A subscriber has to have a callback, even if it wants no calls.
pub extern "C" fn ignore(
    _: *mut c_void,
    _: CUpti_CallbackDomain,
    _: CUpti_CallbackId,
    _: *const c_void,
) {
}

/// Sets one of the attributes that are on or off.
pub fn switch(attribute: CUpti_ActivityAttribute, is_on: bool) -> Result<()> {
    // The value has the room of CUPTI's largest attribute, though a switch takes one byte.
    let (mut size, mut value) = (1, usize::from(is_on));
    // SAFETY: the parameters are as in the bindings.
    unsafe {
        let set = find!(cuptiActivitySetAttribute(CUpti_ActivityAttribute, *mut usize, *mut usize));
        check(set(attribute, &mut size, &mut value))
    }
}
