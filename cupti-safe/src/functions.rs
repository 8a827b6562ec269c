//! CUDA's functions, and choosing some of them.

use std::collections::BTreeSet;
use std::ops::{BitAnd, BitOr};
use std::ptr;

use cupti_sys::{
    CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_ERROR_INVALID_PARAMETER,
    CUpti_CallbackDomain, Cupti,
};

use crate::{Error, Name, Result, spelling};

/// One of CUDA's APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Api {
    /// The `cu...` functions of libcuda, which cudarc calls.
    Driver,
    /// The `cuda...` functions, which CUDA C++ and PyTorch call, and which in turn
    /// call the driver's.
    Runtime,
}

impl Api {
    pub(crate) fn domain(self) -> CUpti_CallbackDomain {
        match self {
            Self::Driver => CUPTI_CB_DOMAIN_DRIVER_API,
            Self::Runtime => CUPTI_CB_DOMAIN_RUNTIME_API,
        }
    }

    /// Returns the function with this callback id, as a program's source spells it.
    pub(crate) fn function_name(self, callback_id: u32) -> Option<&'static str> {
        let (cupti, mut symbol) = (Cupti::load().ok()?, ptr::null());
        // SAFETY: `symbol` stays null or becomes a string in the library, which is
        // never unloaded.
        let symbol = unsafe {
            let _ = cupti.cuptiGetCallbackName(self.domain(), callback_id, &mut symbol);
            Name::from_ptr(symbol).if_any()?
        };
        symbol.mangled().to_str().ok().map(source_name)
    }

    /// Returns the id and the name of each function that the loaded CUPTI knows.
    pub(crate) fn functions(self) -> impl Iterator<Item = (u32, &'static str)> {
        // CUPTI does not say how many functions there are. 13.5 has under a thousand.
        let named = move |id| Some((id, self.function_name(id)?));
        (1..2048)
            .filter_map(named)
            .filter(|(_, name)| name.contains("cu"))
    }
}

/// Takes the result of switching one function on or off. `Fault::UnknownFunctionRefused`: in 13.5,
/// `cuptiEnableCallback` and `cuptiActivityEnableDriverApi` refuse the functions that the driver
/// lacks, which no program can call anyway.
pub(crate) fn ignore_unknown_function(switched: Result<()>) -> Result<()> {
    match switched {
        Err(error) if error.is(CUPTI_ERROR_INVALID_PARAMETER) => Ok(()),
        other => other,
    }
}

/// Returns whether a function of the driver can load a module. Under lazy loading, even reading a
/// kernel's attribute can.
pub(crate) fn can_load_module(function: &str) -> bool {
    let stems = [
        "cuModule",
        "cuLibrary",
        "cuKernel",
        "cuFunc",
        "cuOccupancy",
        "cuGraphInstantiate",
    ];
    stems.iter().any(|stem| function.starts_with(stem))
}

/// Strips the suffixes that CUDA's headers add for a function's version and for per-thread default
/// streams.
pub(crate) fn source_name(mut symbol: &str) -> &str {
    let is_version = |suffix: &str| {
        suffix
            .strip_prefix('v')
            .is_some_and(|digits| digits.parse::<u32>().is_ok())
    };
    while let Some((stem, suffix)) = symbol.rsplit_once('_')
        && (is_version(suffix) || matches!(suffix, "ptsz" | "ptds"))
    {
        symbol = stem;
    }
    symbol
}

/// Some of CUDA's functions, to trace or to be called back for. `|` joins two sets, and `&` keeps
/// the functions that both sets have.
///
/// ```
/// use cupti_safe::{Api, Functions};
///
/// let functions = Functions::launches() | Functions::named(["cuStreamSynchronize"]);
/// let runtime_copies = Functions::copies() & Functions::of(Api::Runtime);
/// assert!(runtime_copies.contains(Api::Runtime, "cudaMemcpy"));
/// assert!(!runtime_copies.contains(Api::Driver, "cuMemcpy"));
/// ```
///
/// Programs make many calls that only ask for something, so leaving those out is
/// the surest way to make profiling cheaper.
#[derive(Clone, Debug, Default)]
pub struct Functions(Vec<Rule>);

#[derive(Clone, Debug)]
enum Rule {
    Of(Api),
    Named(String),
    Where(fn(&str) -> bool),
    Both(Functions, Functions),
}

impl Rule {
    fn matches(&self, api: Api, name: &str) -> bool {
        match self {
            Self::Of(wanted) => api == *wanted,
            Self::Named(wanted) => name == wanted,
            Self::Where(test) => test(name),
            Self::Both(left, right) => left.contains(api, name) && right.contains(api, name),
        }
    }
}

impl Functions {
    /// Returns every function of both APIs.
    pub fn all() -> Self {
        Self::of(Api::Driver) | Self::of(Api::Runtime)
    }

    /// Returns every function of one API.
    pub fn of(api: Api) -> Self {
        Self(vec![Rule::Of(api)])
    }

    /// Returns every version of the functions with these names, such as `cuMemAlloc` or
    /// `cudaLaunchKernel`. An unknown name is an error when the session starts.
    pub fn named(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let rule = |name: &str| Rule::Named(source_name(name.trim()).to_owned());
        Self(names.into_iter().map(|name| rule(name.as_ref())).collect())
    }

    /// Returns the functions that launch a kernel or a graph.
    pub fn launches() -> Self {
        Self(vec![Rule::Where(|name| {
            name.contains("Launch") && name.contains("Kernel") || name.ends_with("GraphLaunch")
        })])
    }

    /// Returns the driver's functions that launch one kernel. The runtime's launches call them too,
    /// so a handler sees each launch once, and always gets
    /// [`Arguments::Launch`](crate::callback::Arguments::Launch).
    ///
    /// For the launches of graphs as well, use `Functions::launches() & Functions::of(Api::Driver)`.
    pub fn driver_launches() -> Self {
        Self::named([
            "cuLaunchKernel",
            "cuLaunchKernelEx",
            "cuLaunchCooperativeKernel",
        ])
    }

    /// Returns the functions that copy memory.
    pub fn copies() -> Self {
        Self(vec![Rule::Where(|name| starts_with_any(name, &["Memcpy"]))])
    }

    /// Returns the functions that fill memory.
    pub fn memsets() -> Self {
        Self(vec![Rule::Where(|name| starts_with_any(name, &["Memset"]))])
    }

    /// Returns the functions that allocate or free memory, on a GPU or pinned on the host. Those
    /// that map memory, pin it, or trim a pool are among them.
    pub fn allocations() -> Self {
        let rule = |name: &str| {
            let stems = [
                "MemAlloc",
                "MemHostAlloc",
                "MemFree",
                "Malloc",
                "HostAlloc",
                "Free",
                "HostRegister",
                "HostUnregister",
                "MemHostRegister",
                "MemHostUnregister",
                "MemPoolCreate",
                "MemPoolDestroy",
                "MemPoolTrimTo",
                "DeviceGraphMemTrim",
                "IpcOpenMemHandle",
                "IpcCloseMemHandle",
            ];
            let others = [
                "cuMemCreate",
                "cuMemRelease",
                "cuMemMap",
                "cuMemUnmap",
                "cuMemSetAccess",
                "cuMemAddressReserve",
                "cuMemAddressFree",
                "cuArrayCreate",
                "cuArray3DCreate",
                "cuArrayDestroy",
                "cuMipmappedArrayCreate",
                "cuMipmappedArrayDestroy",
            ];
            starts_with_any(name, &stems) || others.contains(&name)
        };
        Self(vec![Rule::Where(rule)])
    }

    /// Returns the functions with which the host waits for a GPU.
    pub fn waits() -> Self {
        Self(vec![Rule::Where(|name| name.ends_with("Synchronize"))])
    }

    /// Returns the functions that prepare for work, and can take milliseconds to do so. They load
    /// modules, instantiate, upload and update graphs, prefetch managed memory, and create and
    /// destroy contexts.
    pub fn preparations() -> Self {
        let rule = |name: &str| {
            let stems = [
                "ModuleLoad",
                "ModuleUnload",
                "LibraryLoad",
                "LibraryUnload",
                "LinkAdd",
                "LinkComplete",
                "GraphInstantiate",
                "GraphUpload",
                "GraphExecUpdate",
                "GraphExecDestroy",
                "MemPrefetch",
                "MemDiscard",
                "MemAdvise",
                "CtxCreate",
                "CtxDestroy",
                "DevicePrimaryCtxRetain",
                "DevicePrimaryCtxReset",
                "DeviceReset",
            ];
            starts_with_any(name, &stems)
        };
        Self(vec![Rule::Where(rule)])
    }

    /// Returns the functions that have a stream or a graph run a function on the host.
    pub fn host_functions() -> Self {
        let stems = |name: &str| {
            starts_with_any(
                name,
                &["LaunchHostFunc", "StreamAddCallback", "GraphAddHostNode"],
            )
        };
        Self(vec![Rule::Where(stems)])
    }

    /// Returns whether the set has the function of this name, with or without a suffix such as
    /// `_v2`.
    ///
    /// ```
    /// # use cupti_safe::{Api, Functions};
    /// assert!(Functions::waits().contains(Api::Runtime, "cudaStreamSynchronize"));
    /// assert!(Functions::waits().contains(Api::Driver, "cuStreamSynchronize_ptsz"));
    /// assert!(!Functions::waits().contains(Api::Driver, "cuLaunchKernel"));
    /// ```
    pub fn contains(&self, api: Api, name: &str) -> bool {
        (self.0.iter()).any(|rule| rule.matches(api, source_name(name)))
    }

    /// Returns the API and the callback id of each function.
    pub(crate) fn resolve(&self) -> Result<BTreeSet<(Api, u32)>> {
        if self.0.is_empty() {
            return Ok(BTreeSet::new());
        }
        Cupti::load()?;
        let with_api = |api: Api| api.functions().map(move |(id, name)| (api, id, name));
        let known: Vec<_> = [Api::Driver, Api::Runtime]
            .into_iter()
            .flat_map(with_api)
            .collect();

        let known_names = || known.iter().map(|&(_, _, name)| name);
        for name in self.names() {
            if !known_names().any(|known| known == name) {
                let nearest = spelling::nearest(name, known_names());
                let name = name.to_owned();
                return Err(Error::UnknownFunction { name, nearest });
            }
        }
        let chosen = known
            .iter()
            .filter(|(api, _, name)| self.contains(*api, name));
        Ok(chosen.map(|&(api, id, _)| (api, id)).collect())
    }

    /// Returns the functions that were given by name, also on either side of a `&`.
    fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for rule in &self.0 {
            match rule {
                Rule::Named(name) => names.push(name.as_str()),
                Rule::Both(left, right) => names.extend([left.names(), right.names()].concat()),
                Rule::Of(_) | Rule::Where(_) => {}
            }
        }
        names
    }
}

impl BitAnd for Functions {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(vec![Rule::Both(self, other)])
    }
}

impl BitOr for Functions {
    type Output = Self;

    fn bitor(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

/// Returns whether what follows `cu` or `cuda` starts with one of `stems`.
fn starts_with_any(name: &str, stems: &[&str]) -> bool {
    let rest = name.trim_start_matches(|c: char| c.is_ascii_lowercase());
    stems.iter().any(|stem| rest.starts_with(stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_the_suffixes_that_the_headers_add() {
        for (symbol, name) in [
            ("cuInit", "cuInit"),
            ("cuMemAlloc_v2", "cuMemAlloc"),
            ("cuMemcpyHtoD_v2_ptds", "cuMemcpyHtoD"),
            ("cudaLaunchKernel_ptsz_v7000", "cudaLaunchKernel"),
            ("__cudaRegisterVar_v3020", "__cudaRegisterVar"),
        ] {
            assert_eq!(source_name(symbol), name);
        }
    }
}
