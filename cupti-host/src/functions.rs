//! CUPTI's callback ids for CUDA's functions, and their names.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use cupti_safe::sys::{self, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API};
use cupti_safe::{Api, Functions};

macro_rules! callback_ids {
    ($($constant:ident)*) => {
        const CONSTANTS: &[(&str, u32)] = &[$((stringify!($constant), sys::$constant.0)),*];
    };
}
include!("generated/functions.rs");

/// Each function's symbol, by its callback domain and its id.
static SYMBOLS: LazyLock<BTreeMap<(u32, u32), CString>> = LazyLock::new(|| {
    let entry = |&(constant, id): &(&str, u32)| {
        let (api, symbol) = constant.split_once("_TRACE_CBID_")?;
        let api = if api == "CUPTI_DRIVER" {
            Api::Driver
        } else {
            Api::Runtime
        };
        Some(((domain_of(api), id), CString::new(symbol).ok()?))
    };
    CONSTANTS.iter().filter_map(entry).collect()
});

pub fn domain_of(api: Api) -> u32 {
    match api {
        Api::Runtime => CUPTI_CB_DOMAIN_RUNTIME_API.0,
        _ => CUPTI_CB_DOMAIN_DRIVER_API.0,
    }
}

pub fn symbol(domain: u32, id: u32) -> Option<&'static CStr> {
    SYMBOLS.get(&(domain, id)).map(CString::as_c_str)
}

/// Returns the id of a function that is named as a program's source spells it.
pub fn id_of(api: Api, name: &str) -> Option<u32> {
    let (function, domain) = (Functions::named([name]), domain_of(api));
    let mut of_api = SYMBOLS.range((domain, 0)..(domain + 1, 0));
    let found = of_api.find(|(_, symbol)| function.contains(api, &symbol.to_string_lossy()));
    found.map(|(&(_, id), _)| id)
}
