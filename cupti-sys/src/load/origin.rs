//! The places where CUPTI may be.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use libloading::os::unix::{Library, RTLD_LAZY};

use super::paths::{entries, mapped_files, variable};
use super::python;
use crate::functions::address_in;

/// The names by which the system loader knows CUPTI.
const SONAMES: [&str; 5] = [
    "libcupti.so.13",
    "libcupti.so.12",
    "libcupti.so.11.8",
    "libcupti.so.11.7",
    "libcupti.so",
];

/// Where toolkits, conda packages and wheels keep the library.
const LIBRARY_FOLDERS: [&str; 8] = [
    "",
    "lib",
    "lib64",
    "extras/CUPTI/lib64",
    "targets/x86_64-linux/lib",
    "targets/sbsa-linux/lib",
    "nvidia/cu13/lib",
    "nvidia/cuda_cupti/lib",
];

/// A step in the search for CUPTI. The steps are taken in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The process has a CUPTI already, as it does once it has imported PyTorch.
    AlreadyLoaded,
    /// The process is Python, and its environment has a CUPTI that it may load later, as JAX does.
    ThisPython,
    /// `$CUPTI_PATH`, which names the library or a folder.
    CuptiPath,
    /// The toolkit in `$CUDA_HOME`.
    CudaHome,
    /// The toolkit in `$CUDA_PATH`.
    CudaPath,
    /// `LD_LIBRARY_PATH` and the system's library folders.
    SystemLoader,
    /// `/usr/local/cuda`, then `/usr/local/cuda-*`, newest first.
    UsrLocal,
    /// `$VIRTUAL_ENV`, `$CONDA_PREFIX`, the environment of the `python3` in `$PATH`, the
    /// packages of `pip install --user`, and the environment that the tool is installed in.
    Python,
    /// `cupti-by-example` in `$XDG_DATA_HOME` or `~/.local/share`, which `install.sh` fills.
    UserFolder,
}

/// What one step found.
pub(super) struct Place {
    /// Where the step looked, if that is one place that the user could check.
    pub folder: Option<PathBuf>,
    pub libraries: Vec<PathBuf>,
}

impl Origin {
    pub(super) const IN_ORDER: [Self; 9] = [
        Self::AlreadyLoaded,
        Self::ThisPython,
        Self::CuptiPath,
        Self::CudaHome,
        Self::CudaPath,
        Self::SystemLoader,
        Self::UsrLocal,
        Self::Python,
        Self::UserFolder,
    ];

    /// Takes this step of the search. Returns `None` if this step depends on a variable that is not
    /// set.
    pub(super) fn look(self) -> Option<Place> {
        let folder = match self {
            Self::CuptiPath => Some(variable("CUPTI_PATH")?),
            Self::CudaHome => Some(variable("CUDA_HOME")?),
            Self::CudaPath => Some(variable("CUDA_PATH")?),
            Self::UserFolder => Some(user_folder()?),
            _ => None,
        };
        let roots = match (self, &folder) {
            (Self::UserFolder, Some(folder)) => entries(folder, "cupti-"),
            (_, Some(folder)) => vec![folder.clone()],
            (Self::AlreadyLoaded, _) => already_loaded(),
            (Self::ThisPython, _) => python::own_folders(),
            (Self::SystemLoader, _) => loader_paths(),
            (Self::UsrLocal, _) => usr_local_toolkits(),
            _ => python::active_folders(),
        };

        let mut libraries = Vec::new();
        for path in roots.iter().flat_map(|root| libraries_at(root)) {
            let path = fs::canonicalize(&path).unwrap_or(path);
            if !libraries.contains(&path) {
                libraries.push(path);
            }
        }
        Some(Place { folder, libraries })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::AlreadyLoaded => "this process",
            Self::ThisPython => "its own Python",
            Self::CuptiPath => "CUPTI_PATH",
            Self::CudaHome => "CUDA_HOME",
            Self::CudaPath => "CUDA_PATH",
            Self::SystemLoader => "the system loader",
            Self::UsrLocal => "/usr/local/cuda*",
            Self::Python => "Python or conda",
            Self::UserFolder => "install.sh's folder",
        })
    }
}

fn user_folder() -> Option<PathBuf> {
    let in_home = || Some(variable("HOME")?.join(".local/share"));
    let data = variable("XDG_DATA_HOME").or_else(in_home)?;
    Some(data.join("cupti-by-example"))
}

fn usr_local_toolkits() -> Vec<PathBuf> {
    let versioned = entries(Path::new("/usr/local"), "cuda-");
    [vec!["/usr/local/cuda".into()], versioned].concat()
}

/// Returns where the system loader would look. Asking the loader would load the file unjudged.
fn loader_paths() -> Vec<PathBuf> {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = env::split_paths(&listed).filter(|folder| folder.is_absolute());
    let mut paths: Vec<_> = folders
        .flat_map(|folder| entries(&folder, "libcupti.so"))
        .collect();

    // In every format of the loader's cache, a path is a string that ends in a zero.
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cached = cache
        .split(|&byte| byte == 0)
        .map(|text| Path::new(OsStr::from_bytes(text)));
    let is_cupti =
        |path: &&Path| path.is_absolute() && SONAMES.iter().any(|name| path.ends_with(name));
    paths.extend(cached.filter(is_cupti).map(Path::to_owned));
    paths
}

fn already_loaded() -> Vec<PathBuf> {
    let file_of = |soname: &&str| {
        // SAFETY: with this flag nothing is loaded, so no code runs.
        let library =
            unsafe { Library::open(Some(*soname), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
        let address = address_in(&library, "cuptiGetVersion")?;
        // SAFETY: `dladdr` fills in `info`, for which zeroes are valid. The name
        // lives as long as `library` does.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
                .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
        }
    };
    // Some of PyTorch's wheels bring a copy with a name such as `libcupti-ae79a72e.so.12`.
    let is_renamed = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"libcupti-")
    };
    let renamed = mapped_files().into_iter().filter(is_renamed);
    SONAMES.iter().filter_map(file_of).chain(renamed).collect()
}

/// Returns `root` itself if it is a file, or else the CUPTIs in its usual folders.
fn libraries_at(root: &Path) -> Vec<PathBuf> {
    if root.is_file() {
        return vec![root.to_owned()];
    }
    let in_folder = |folder: &&str| entries(&root.join(folder), "libcupti.so");
    LIBRARY_FOLDERS.iter().flat_map(in_folder).collect()
}
